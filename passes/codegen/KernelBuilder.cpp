#include "passes/codegen/KernelBuilder.h"

#include "lib/runtime/Abi.h"
#include "passes/codegen/Unrolling.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;

namespace qopt {

Value KernelBuilder::both(Value first, Value second) {
  if (!first || !second)
    return first ? first : second;
  return createOrFold<arith::AndIOp>(first, second);
}

Value KernelBuilder::choose(Value condition, Value yes, Value no) {
  return condition ? createOrFold<arith::SelectOp>(condition, yes, no) : yes;
}

Int KernelBuilder::choose(Value condition, Int yes, Int no) {
  return {this, choose(condition, yes.value, no.value)};
}

void KernelBuilder::when(Value condition, function_ref<void()> body) {
  if (!condition)
    return body();
  auto branch = scf::IfOp::create(*this, condition, /*withElseRegion=*/false);
  InsertionGuard guard(*this);
  setInsertionPointToStart(branch.thenBlock());
  body();
}

Values KernelBuilder::buildLoop(Int begin, Int end, Int step, bool mayUnroll,
                                const Values &carried,
                                function_ref<Values(Int, Values)> body) {
  auto loop =
      scf::ForOp::create(*this, begin.value, end.value, step.value, carried);
  if (!mayUnroll)
    forbidUnrolling(loop);
  InsertionGuard guard(*this);
  setInsertionPointToStart(loop.getBody());
  Values next =
      body({this, loop.getInductionVar()}, Values(loop.getRegionIterArgs()));
  if (!next.empty())
    scf::YieldOp::create(*this, next);
  return Values(loop.getResults());
}

Value KernelModule::addConstant(ImplicitLocOpBuilder &host,
                                ElementsAttr elements) {
  ImplicitLocOpBuilder detached(host.getLoc(), host.getContext());
  auto type = MemRefType::get(elements.getShapedType().getShape(),
                              elements.getElementType());
  StringAttr name = symbols.insert(memref::GlobalOp::create(
      detached, "table_" + std::to_string(numConstants++),
      host.getStringAttr("private"), type, elements, /*constant=*/true,
      host.getI64IntegerAttr(runtime::kAlignment)));
  return memref::GetGlobalOp::create(host, type, name);
}

Operation *KernelModule::keepOnce(OwningOpRef<Operation *> kernel,
                                  SymbolTable &parent) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  kernel.get()->print(stream,
                      OpPrintingFlags().assumeVerified().printGenericOpForm());
  Operation *&kept = kernelsByText[text];
  if (!kept) {
    kept = kernel.release();
    SymbolTable::setSymbolName(kept,
                               (SymbolTable::getSymbolName(kept).getValue() +
                                "_" + Twine(kernelsByText.size()))
                                   .str());
    parent.insert(kept);
  }
  return kept;
}

} // namespace qopt
