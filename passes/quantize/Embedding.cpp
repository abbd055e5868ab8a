#include "passes/quantize/Embedding.h"

#include "dialects/qnn/Annotations.h"
#include "dialects/qnn/Builders.h"
#include "dialects/qnn/Recipe.h"
#include "passes/quantize/Filter.h"
#include "passes/quantize/Plan.h"

#include <cfloat>
#include <cmath>

using namespace mlir;

namespace qopt {

bool isEmbedding(qnn::GatherOp op) {
  constexpr int64_t kMinRows = 16, kMinColumns = 16;
  RankedTensorType table = op.getInput().getType();
  return op.getAxis() == 0 && table.getRank() == 2 &&
         qnn::isFloatTensor(op.getInput()) && table.getDimSize(0) >= kMinRows &&
         table.getDimSize(1) >= kMinColumns && isFiniteConstant(op.getInput());
}

/// Each brings an outlying column down to the size of the median one.
static std::vector<float> findColumnFactors(qnn::ElementsView<float> values,
                                            int64_t rows, int64_t columns) {
  // Less would not set the scale of a row, whose peak is about as large.
  constexpr double kOutlying = 4;
  std::vector<double> powers(columns);
  for (int64_t row : llvm::seq(rows))
    for (auto [column, power] : llvm::enumerate(powers))
      power +=
          std::pow(values[row * columns + static_cast<int64_t>(column)], 2);
  std::vector<double> sorted = powers;
  llvm::sort(sorted);
  std::vector<float> factors;
  for (double power : powers) {
    auto ratio = static_cast<float>(std::sqrt(power / sorted[columns / 2]));
    factors.push_back(ratio > kOutlying && std::isfinite(ratio) ? ratio : 1);
  }
  return factors;
}

void quantizeEmbedding(ArrayRef<qnn::GatherOp> readers) {
  Value table = qnn::GatherOp(readers.front()).getInput();
  RankedTensorType type = qnn::getTensorType(table);
  qnn::ElementsView<float> values(qnn::getConstant(table));
  int64_t rows = type.getDimSize(0), columns = type.getDimSize(1);
  std::vector<int8_t> stored(rows * columns);
  std::vector<float> scales(rows, FLT_MIN);
  std::vector<float> ofColumns = findColumnFactors(values, rows, columns);
  std::vector<float> evened(columns);
  for (int64_t row : llvm::seq(rows)) {
    for (int64_t i : llvm::seq(columns)) {
      evened[i] = values[row * columns + i] / ofColumns[i];
      scales[row] = std::max(scales[row], std::abs(evened[i]) / kMaxWeight);
    }
    for (int64_t i : llvm::seq(columns))
      stored[row * columns + i] =
          static_cast<int8_t>(std::lrint(evened[i] / scales[row]));
  }

  OpBuilder b(table.getDefiningOp());
  Value bytes = qnn::createConstant(
      b, table.getLoc(), qnn::makeElements(type.clone(b.getI8Type()), stored));
  Value factors = qnn::createConstant(
      b, table.getLoc(), qnn::makeElements(type.clone({rows, 1}), scales));
  for (qnn::GatherOp op : readers) {
    b.setInsertionPoint(op);
    auto gather = [&](Value source) {
      return qnn::create<qnn::GatherOp>(b, op.getLoc(), source, op.getIndices(),
                                        0);
    };
    Value steps =
        qnn::CastOp::create(b, op.getLoc(), op.getType(), gather(bytes));
    Value result = qnn::MulOp::create(b, op.getLoc(), op.getType(), steps,
                                      gather(factors));
    if (*llvm::max_element(ofColumns) > 1)
      result = qnn::MulOp::create(
          b, op.getLoc(), op.getType(), result,
          qnn::createConstant(
              b, op.getLoc(),
              qnn::makeElements(type.clone({columns}), ofColumns)));
    qnn::moveIdentity(op, result);
    op.replaceAllUsesWith(result);
  }
}

void quantizeEmbeddings(Block &body, const QuantizationPlan &plan) {
  for (qnn::ConstantOp table :
       llvm::to_vector(body.getOps<qnn::ConstantOp>())) {
    auto readers = llvm::map_to_vector(table->getUsers(), [](Operation *user) {
      return dyn_cast<qnn::GatherOp>(user);
    });
    if (llvm::all_of(readers, [&](qnn::GatherOp op) {
          return op && plan.getDemand(op).reachesLayer && isEmbedding(op) &&
                 !qnn::Recipe::of(op).restore && !qnn::Recipe::of(op).fallback;
        }))
      quantizeEmbedding(readers);
  }
}

} // namespace qopt
