#include "passes/lower/OwnLoops.h"

#include "dialects/kernel/KernelOps.h"
#include "dialects/qnn/OpenSizes.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;

namespace qopt::lower {

Number FlatBuffer::operator[](Number index) const {
  return {index.b, memref::LoadOp::create(*index.b, buffer, index.value)};
}

void FlatBuffer::set(Number index, Number element) const {
  memref::StoreOp::create(*index.b, element.value, buffer, index.value);
}

OwnLoops::OwnLoops(lower::Builder &outer, ValueRange inputs, Value init)
    : lower::Builder(outer.getLoc(), outer.getContext()), outer(outer),
      operands(inputs) {
  operands.push_back(init);
  Block &block = body.emplaceBlock();
  for (Value operand : operands)
    block.addArgument(MemRefType::get(0, getElementTypeOrSelf(operand)),
                      getLoc());
  block.addArgument(getIndexType(), getLoc());
  setInsertionPointToEnd(&block);
}

FlatBuffer OwnLoops::addScratch(Type element, const Size &count) {
  scratch.push_back(count);
  return {body.insertArgument(body.getNumArguments() - 1,
                              MemRefType::get(0, element), getLoc())};
}

Numbers OwnLoops::wrap(ValueRange values) {
  return llvm::map_to_vector(values,
                             [&](Value value) { return Number{this, value}; });
}

static SmallVector<Value> unwrap(const Numbers &numbers) {
  return llvm::map_to_vector(numbers, std::mem_fn(&Number::value));
}

Numbers OwnLoops::loop(Number count, const Numbers &carried,
                       function_ref<Numbers(Number, Numbers)> step) {
  Value zero = number(0).value;
  auto op = scf::ForOp::create(*this, zero, count.value, number(1).value,
                               unwrap(carried));
  InsertionGuard guard(*this);
  setInsertionPointToStart(op.getBody());
  Numbers next =
      step({this, op.getInductionVar()}, wrap(op.getRegionIterArgs()));
  if (!next.empty())
    scf::YieldOp::create(*this, unwrap(next));
  return wrap(op.getResults());
}

void OwnLoops::loop(Number count, function_ref<void(Number)> step) {
  loop(count, {}, [&](Number index, const Numbers &) {
    step(index);
    return Numbers();
  });
}

Numbers OwnLoops::loopWhile(const Numbers &carried,
                            function_ref<Number(Numbers)> holds,
                            function_ref<Numbers(Numbers)> step) {
  SmallVector<Value> first = unwrap(carried);
  TypeRange types = ValueRange(first);
  SmallVector<Location> locations(first.size(), getLoc());
  auto op = scf::WhileOp::create(*this, types, first);
  InsertionGuard guard(*this);
  Block *test = createBlock(&op.getBefore(), {}, types, locations);
  scf::ConditionOp::create(*this, holds(wrap(test->getArguments())).value,
                           test->getArguments());
  Block *pass = createBlock(&op.getAfter(), {}, types, locations);
  scf::YieldOp::create(*this, unwrap(step(wrap(pass->getArguments()))));
  return wrap(op.getResults());
}

void OwnLoops::when(Number condition, function_ref<void()> then) {
  auto op = scf::IfOp::create(*this, condition.value, /*withElseRegion=*/false);
  InsertionGuard guard(*this);
  setInsertionPointToStart(op.thenBlock());
  then();
}

Value OwnLoops::finish(StringRef title, const Size &jobs, bool updates) {
  auto op = kernel::LoopsOp::create(
      outer, operands.back().getType(), ValueRange(operands).drop_back(),
      operands.back(), title, jobs.str(),
      qnn::writeSizes(getContext(), scratch), updates);
  op.getBody().takeBody(body);
  return op.getResult();
}

} // namespace qopt::lower
