// What the parts of qopt-raise-linalg share.

#ifndef QOPT_PASSES_RAISE_RAISING_H
#define QOPT_PASSES_RAISE_RAISING_H

#include "dialects/qnn/Builders.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/IR/ImplicitLocOpBuilder.h"

namespace qopt::raising {

using Builder = mlir::ImplicitLocOpBuilder;
/// Positions in a linalg op's list of loops.
using Loops = llvm::SmallVector<int64_t, 4>;
/// The loop of an axis of size 1 that is indexed by 0.
constexpr int64_t kNoLoop = -1;

// Operands.cpp

/// Whether qnn has this element type with the same meaning.
bool isRaisableElement(mlir::Type type);
/// Why qnn cannot hold tensors of these types, or nothing.
llvm::StringRef findTypeObstacle(mlir::TypeRange types);

/// The one value of a constant scalar, or of a tensor that is filled with one.
mlir::TypedAttr getSplat(mlir::Value value);
std::optional<float> getFloatSplat(mlir::Value value);

/// What `value` broadcasts, of the same rank, or else `value`.
mlir::Value stripBroadcast(mlir::Value value);
/// The same, but a splat becomes a tensor of rank 0.
mlir::Value narrow(Builder &b, mlir::Value value);
mlir::Value broadcastTo(Builder &b, mlir::Value value,
                        llvm::ArrayRef<int64_t> shape);

/// The loop that indexes each axis of `operand`, if that is so simple.
std::optional<Loops> getAxisLoops(mlir::linalg::LinalgOp op,
                                  mlir::OpOperand &operand);
/// Each loop in a group of its own.
llvm::SmallVector<Loops> ungrouped(llvm::ArrayRef<int64_t> loops);
/// Gives `value`, whose axes belong to `loops`, one axis for each of `groups`.
mlir::Value regroup(Builder &b, mlir::Value value,
                    llvm::ArrayRef<int64_t> loops,
                    llvm::ArrayRef<Loops> groups);

// ScalarRules.cpp

/// Takes tensors that broadcast against each other.
using ScalarRule =
    std::function<mlir::Value(Builder &, llvm::ArrayRef<mlir::Value>)>;
/// What does the work of a scalar op on whole tensors, or null.
ScalarRule findScalarRule(mlir::Operation *op);

enum class Combiner : uint8_t { Sum, Max, Min };
struct Accumulation {
  Combiner combiner;
  /// The scalar that each step brings.
  mlir::Value term;
};
/// How result `index` of `op` accumulates floats, if it does.
std::optional<Accumulation> matchAccumulation(mlir::linalg::LinalgOp op,
                                              unsigned index);
/// Whether `value` is so small, or so large, that combining it changes nothing.
bool isNeutral(Combiner combiner, float value);
/// Combines `result` with the tensor that its accumulation started from.
mlir::Value addInitialValue(Builder &b, Combiner combiner, mlir::Value result,
                            mlir::Value init);

// These replace `op`, or tell the rewriter why not.

/// An op whose operands are all indexed by single loops.
mlir::LogicalResult raiseElementwise(mlir::linalg::LinalgOp op,
                                     mlir::PatternRewriter &rewriter);
/// Whether `op` is a convolution, a matrix product or a pool.
bool isLayer(mlir::linalg::LinalgOp op);
mlir::LogicalResult raiseLayer(mlir::linalg::LinalgOp op,
                               mlir::PatternRewriter &rewriter);

void populateTensorOpPatterns(mlir::RewritePatternSet &patterns);

} // namespace qopt::raising

#endif // QOPT_PASSES_RAISE_RAISING_H
