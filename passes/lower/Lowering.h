// The conversion patterns from qnn to linalg, one file per family of ops.

#ifndef QOPT_PASSES_LOWER_LOWERING_H
#define QOPT_PASSES_LOWER_LOWERING_H

#include "dialects/qnn/OpenSizes.h"
#include "dialects/qnn/QnnOps.h"
#include "passes/lower/LinalgBuilders.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/Pass/AnalysisManager.h"
#include "mlir/Transforms/DialectConversion.h"

namespace qopt::lower {

/// Builds the replacement of an op's result from its operands' storage tensors.
/// For an op with several results, `Result` is a vector of values.
template <typename Op, typename Result>
using Lowering = Result (*)(Builder &, Op, mlir::ValueRange);

/// Applies a lowering. `Op` is an op class or an op interface.
template <typename Op, typename Result>
class LoweringPattern final : public mlir::ConversionPattern {
public:
  LoweringPattern(const mlir::TypeConverter &converter,
                  mlir::MLIRContext *context, Lowering<Op, Result> lowering)
      : ConversionPattern(converter, MatchAnyOpTypeTag(), 1, context),
        lowering(lowering) {}

  using ConversionPattern::matchAndRewrite;
  mlir::LogicalResult
  matchAndRewrite(mlir::Operation *op, llvm::ArrayRef<mlir::Value> operands,
                  mlir::ConversionPatternRewriter &rewriter) const override {
    if (!llvm::isa<Op>(op))
      return mlir::failure();
    Builder b(op->getLoc(), rewriter);
    auto types = llvm::map_to_vector(op->getResults(), qnn::getTensorType);
    if (!llvm::all_of(op->getResults(), kernel::isEmpty))
      rewriter.replaceOp(op, lowering(b, llvm::cast<Op>(op), operands));
    else
      rewriter.replaceOp(
          op, llvm::map_to_vector(types, [&](mlir::RankedTensorType type) {
            return buildEmpty(b, type.getShape(), qnn::getStorageType(type));
          }));
    return mlir::success();
  }

private:
  Lowering<Op, Result> lowering;
};

template <typename... Ops, typename... Results>
void addLowerings(const mlir::TypeConverter &converter,
                  mlir::RewritePatternSet &patterns,
                  Lowering<Ops, Results>... lowerings) {
  (patterns.add<LoweringPattern<Ops, Results>>(converter, patterns.getContext(),
                                               lowerings),
   ...);
}

void populateAttentionPatterns(const mlir::TypeConverter &converter,
                               mlir::RewritePatternSet &patterns);
void populateBlockPatterns(const mlir::TypeConverter &converter,
                           mlir::RewritePatternSet &patterns);
void populateElementwisePatterns(const mlir::TypeConverter &converter,
                                 mlir::RewritePatternSet &patterns);
void populateFixedPointPatterns(const mlir::TypeConverter &converter,
                                mlir::RewritePatternSet &patterns);
void populateNormalizationPatterns(const mlir::TypeConverter &converter,
                                   mlir::RewritePatternSet &patterns);
void populateMovementPatterns(const mlir::TypeConverter &converter,
                              mlir::RewritePatternSet &patterns);
void populateContractionPatterns(const mlir::TypeConverter &converter,
                                 mlir::RewritePatternSet &patterns);
void populatePoolPatterns(const mlir::TypeConverter &converter,
                          mlir::RewritePatternSet &patterns);
void populateGatherPatterns(const mlir::TypeConverter &converter,
                            mlir::RewritePatternSet &patterns);
void populateReductionPatterns(const mlir::TypeConverter &converter,
                               mlir::RewritePatternSet &patterns);
void populateResizePatterns(const mlir::TypeConverter &converter,
                            mlir::RewritePatternSet &patterns);
void populateRandomPatterns(const mlir::TypeConverter &converter,
                            mlir::RewritePatternSet &patterns);
void populateRecurrentPatterns(const mlir::TypeConverter &converter,
                               mlir::RewritePatternSet &patterns);
void populateSamplingPatterns(const mlir::TypeConverter &converter,
                              mlir::RewritePatternSet &patterns);
void populateScatterPatterns(const mlir::TypeConverter &converter,
                             mlir::RewritePatternSet &patterns);
void populateSearchPatterns(const mlir::TypeConverter &converter,
                            mlir::RewritePatternSet &patterns);
void populateSortPatterns(const mlir::TypeConverter &converter,
                          mlir::RewritePatternSet &patterns);

/// Notes on each rescale how large its input can be, which lets its pattern
/// choose cheaper arithmetic.
void annotateRescales(mlir::ModuleOp module, mlir::AnalysisManager analyses);

/// What qopt-open-shapes has found for an op that is not static.
inline std::optional<Sizes> findAmounts(mlir::Operation *op) {
  return qnn::readSizes(op->getDiscardableAttr(qnn::kAmountsAttr));
}

/// An elementwise generic with the shape and storage of `op`'s result.
inline mlir::Value buildLike(Builder &b, mlir::Operation *op,
                             mlir::ValueRange operands, ScalarBody body) {
  mlir::RankedTensorType type = qnn::getTensorType(op->getResult(0));
  return buildElementwise(b, getSizes(op->getResult(0)),
                          qnn::getStorageType(type), operands, body);
}

/// Transposes a window op's operand, if it is channels-first.
inline mlir::Value toChannelsLast(Builder &b, const qnn::Window &window,
                                  mlir::Value operand) {
  if (!window.channelsFirst)
    return operand;
  return buildTranspose(b, operand,
                        qnn::getChannelsLastPermutation(window.getRank() + 2));
}

/// Transposes a channels-last result to the layout of its window op.
inline mlir::Value fromChannelsLast(Builder &b, const qnn::Window &window,
                                    mlir::Value result) {
  if (!window.channelsFirst)
    return result;
  return buildTranspose(
      b, result,
      mlir::invertPermutationVector(
          qnn::getChannelsLastPermutation(window.getRank() + 2)));
}

/// The shape of a window op's result, channels-last.
inline Sizes getChannelsLastShape(qnn::WindowOpInterface op) {
  Sizes shape = getSizes(op->getResult(0));
  if (op.getGeometry().channelsFirst)
    std::rotate(shape.begin() + 1, shape.begin() + 2, shape.end());
  return shape;
}

/// A parameter with one value per index of `axis`, or one for all, shaped to
/// broadcast over a tensor of `rank`.
template <typename T, typename Values>
mlir::Value buildChannelParameter(Builder &b, const Values &values,
                                  std::optional<int64_t> axis, int64_t rank) {
  qnn::Shape shape(axis ? rank - *axis : 1, 1);
  shape[0] = static_cast<int64_t>(values.size());
  return buildParameter(b, llvm::to_vector_of<T>(values), shape);
}

} // namespace qopt::lower

#endif // QOPT_PASSES_LOWER_LOWERING_H
