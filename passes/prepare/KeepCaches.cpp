#include "dialects/qnn/Builders.h"
#include "dialects/qnn/Caches.h"
#include "dialects/qnn/Graph.h"
#include "lib/runtime/Caches.h"
#include "passes/prepare/Passes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;

namespace qopt {
#define GEN_PASS_DEF_KEEPCACHESPASS
#include "passes/prepare/Passes.h.inc"

namespace {
/// Adds the new argument and result, and leaves the old argument unused.
LogicalResult addState(func::FuncOp function, const qnn::Cache &cache) {
  Operation *end = function.front().getTerminator();
  auto concat = end->getOperand(cache.result).getDefiningOp<qnn::ConcatOp>();
  BlockArgument past = cache.past;
  RankedTensorType type = qnn::getTensorType(past);
  auto order = llvm::to_vector(llvm::seq(type.getRank()));
  std::rotate(order.begin(), &order[concat.getAxis()],
              &order[concat.getAxis()] + 1);
  auto b = OpBuilder::atBlockBegin(&function.front());
  DictionaryAttr name = b.getDictionaryAttr(b.getNamedAttr(
      qnn::kNameAttr, b.getStringAttr(Twine(runtime::kStatePrefix) +
                                      qnn::getTensorName(past).getValue())));
  if (failed(function.insertArgument(function.getNumArguments(),
                                     qnn::permuteType(type, order), name,
                                     past.getLoc())))
    return failure();
  Location loc = concat.getLoc();
  SmallVector<Value> parts = {function.getArguments().back()};
  SmallVector<int64_t> back = invertPermutationVector(order);
  past.replaceAllUsesWith(qnn::createTranspose(b, loc, parts[0], back));
  b.setInsertionPoint(concat);
  for (Value added : concat.getInputs().drop_front())
    parts.push_back(qnn::createTranspose(b, loc, added, order));
  Value present = qnn::createConcat(b, loc, parts, 0);
  concat.replaceAllUsesWith(qnn::createTranspose(b, loc, present, back));
  end->insertOperands(end->getNumOperands(), present);
  return function.insertResult(function.getNumResults(), present.getType(),
                               name);
}

LogicalResult moveCaches(func::FuncOp function) {
  Operation *end = function.front().getTerminator();
  BitVector pasts(function.getNumArguments()), presents(end->getNumOperands());
  for (const qnn::Cache &cache : qnn::findCaches(function)) {
    pasts.set(cache.past.getArgNumber());
    presents.set(cache.result);
    if (failed(addState(function, cache)))
      return failure();
  }
  if (pasts.none())
    return emitError(
        UnknownLoc::get(function.getContext()),
        "the model has no key/value cache for a state: no output is a float32 "
        "input with new entries appended, along an axis whose size is open");
  pasts.resize(function.getNumArguments());
  presents.resize(end->getNumOperands());
  end->eraseOperands(presents);
  qnn::eraseDeadOps(function.front());
  return success(succeeded(function.eraseResults(presents)) &&
                 succeeded(function.eraseArguments(pasts)));
}

struct KeepCachesPass final : impl::KeepCachesPassBase<KeepCachesPass> {
  void runOnOperation() override {
    if (failed(qnn::forEachGraph(getOperation(), moveCaches)))
      signalPassFailure();
  }
};
} // namespace
} // namespace qopt
