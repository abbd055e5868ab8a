#include "passes/integer/Tables.h"

#include "dialects/qnn/Builders.h"
#include "dialects/qnn/Graph.h"
#include "passes/prepare/Passes.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace qopt::integer {

using qnn::getTensorType;

static bool isScalarConstant(Value value) {
  return qnn::getConstant(value) && getTensorType(value).getNumElements() == 1;
}

bool UnaryFunctions::add(Operation *op) {
  Value result = op->getResult(0), source;
  if (!isa<qnn::ElementwiseOpInterface>(op) || !qnn::isFloatTensor(result))
    return false;
  for (Value operand : op->getOperands()) {
    if (isScalarConstant(operand))
      continue;
    if (operand.getType() != result.getType() ||
        (source && source != getSource(operand)))
      return false;
    source = getSource(operand);
  }
  if (source)
    sources[result] = source;
  return source != nullptr;
}

FailureOr<std::vector<float>>
UnaryFunctions::evaluate(Value value, const qnn::QuantParams &domain) const {
  Value source = getSource(value);
  llvm::SetVector<Operation *> found;
  found.insert(value.getDefiningOp());
  for (size_t i = 0; i < found.size(); ++i)
    for (Value operand : found[i]->getOperands())
      if (operand != source && !isScalarConstant(operand))
        found.insert(operand.getDefiningOp());
  auto ops = found.takeVector();
  llvm::sort(ops,
             [](Operation *a, Operation *b) { return a->isBeforeInBlock(b); });

  std::vector<float> entries;
  for (int64_t stored : llvm::seq_inclusive(domain.min, domain.max))
    entries.push_back(
        static_cast<float>(static_cast<double>(stored - domain.getZeroPoint()) *
                           domain.getScale()));
  ImplicitLocOpBuilder b(value.getLoc(), value.getContext());
  auto type = RankedTensorType::get(static_cast<int64_t>(entries.size()),
                                    b.getF32Type());
  OwningOpRef<func::FuncOp> function =
      func::FuncOp::create(b.getLoc(), "table", b.getFunctionType({}, type));
  b.setInsertionPointToEnd(function->addEntryBlock());
  IRMapping mapping;
  mapping.map(source, qnn::createConstant(b, b.getLoc(),
                                          qnn::makeElements(type, entries)));
  for (Operation *op : ops) {
    for (Value operand : op->getOperands())
      if (!mapping.contains(operand))
        mapping.map(operand,
                    qnn::createConstant(
                        b, b.getLoc(),
                        qnn::retypeElements(qnn::getConstant(operand),
                                            getTensorType(operand).clone(
                                                ArrayRef<int64_t>()))));
    b.clone(*op, mapping)->getResult(0).setType(type);
  }
  auto end = func::ReturnOp::create(b, mapping.lookup(value));
  if (failed(fuseConstants(*function)))
    return failure();
  qnn::ElementsView<float> results(qnn::getConstant(end.getOperand(0)));
  for (auto [index, entry] : llvm::enumerate(entries))
    entry = results[static_cast<int64_t>(index)];
  return entries;
}

} // namespace qopt::integer
