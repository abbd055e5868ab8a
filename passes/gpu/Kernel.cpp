#include "passes/gpu/Kernel.h"

#include "dialects/qnn/Elements.h"
#include "passes/codegen/Unrolling.h"
#include "passes/codegen/Views.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

#include <numeric>

using namespace mlir;

namespace qopt::simt {

Bounded::Bounded(Int position, int64_t size, int64_t limit)
    : clamped(limit > size ? position.atMost(size - 1) : position),
      isInside(limit > size ? position < size : nullptr) {}

int64_t getElementBytes(Value buffer) {
  return llvm::divideCeil(getElementTypeOrSelf(buffer).getIntOrFloatBitWidth(),
                          8);
}

int64_t chooseRun(int64_t size, int64_t elementBytes) {
  return std::gcd(size, kVectorBytes / elementBytes);
}

KernelSet::KernelSet(ModuleOp module, const Architecture &architecture)
    : architecture(architecture), symbols(module) {
  OpBuilder b(module.getContext());
  module->setAttr(gpu::GPUDialect::getContainerModuleAttrName(),
                  b.getUnitAttr());
  gpuModule =
      gpu::GPUModuleOp::create(b, module.getLoc(), "kernels",
                               ArrayRef<Attribute>(NVVM::NVVMTargetAttr::get(
                                   b.getContext(), /*optLevel=*/2,
                                   "nvptx64-nvidia-cuda", architecture.name)));
  symbols.insert(gpuModule);
}

gpu::GPUFuncOp KernelSet::add(OwningOpRef<gpu::GPUFuncOp> function) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  function->print(stream, OpPrintingFlags().assumeVerified());
  gpu::GPUFuncOp &kept = kernelsByText[text];
  if (!kept) {
    kept = function.release();
    kept.setName((kept.getName() + "_" + Twine(kernelsByText.size())).str());
    gpuModule.getBody()->push_back(kept);
  }
  return kept;
}

StringAttr KernelSet::addConstant(ElementsAttr elements) {
  OpBuilder b(elements.getContext());
  return symbols.insert(memref::GlobalOp::create(
      b, gpuModule.getLoc(), "table_" + std::to_string(numConstants++),
      b.getStringAttr("private"),
      MemRefType::get(elements.getShapedType().getShape(),
                      elements.getElementType()),
      elements, /*constant=*/true, /*alignment=*/nullptr));
}

Kernel::Kernel(KernelSet &set, Operation *anchor, const Twine &kind,
               int64_t blocks, int64_t threads)
    : ImplicitLocOpBuilder(anchor->getLoc(), anchor->getContext()), set(set),
      host(anchor->getLoc(), anchor),
      function(
          gpu::GPUFuncOp::create(*this, kind.str(), getFunctionType({}, {}))),
      blocks(blocks), threads(threads) {
  (*function)->setAttr(gpu::GPUDialect::getKernelFuncAttrName(), getUnitAttr());
  function->setKnownBlockSize({{static_cast<int32_t>(threads), 1, 1}});
  setInsertionPointToStart(&function->front());
}

void Kernel::launch() {
  gpu::ReturnOp::create(*this);
  function->setFunctionType(
      getFunctionType(function->front().getArgumentTypes(), {}));
  Values operands;
  for (auto &[root, argument] : arguments) {
    unsigned index = argument.value.getArgNumber();
    function->setArgAttr(index, LLVM::LLVMDialect::getNoAliasAttrName(),
                         getUnitAttr());
    if (!argument.isWritten)
      function->setArgAttr(index, LLVM::LLVMDialect::getReadonlyAttrName(),
                           getUnitAttr());
    auto flat = cast<MemRefType>(argument.value.getType());
    operands.push_back(root.getType() == flat
                           ? root
                           : memref::ReinterpretCastOp::create(
                                 host, flat, root, /*offset=*/0,
                                 flat.getShape(), /*strides=*/{1}));
  }
  auto line = [&](int64_t size) {
    Value one = host.create<arith::ConstantIndexOp>(1);
    return gpu::KernelDim3{host.create<arith::ConstantIndexOp>(size), one, one};
  };
  gpu::KernelDim3 grid = line(blocks), block = line(threads);
  gpu::LaunchFuncOp::create(host, set.add(std::move(function)), grid, block,
                            Int{&host, nullptr}.lift(sharedBytes).value,
                            operands);
}

Int Kernel::number(int64_t value) { return Int{this, nullptr}.lift(value); }

Value Kernel::real(float value) {
  return arith::ConstantOp::create(*this, getF32FloatAttr(value));
}

Int Kernel::getThread() {
  Value index = gpu::ThreadIdOp::create(*this, gpu::Dimension::x);
  return {this, arith::IndexCastUIOp::create(*this, getI32Type(), index)};
}

Int Kernel::getBlockIndex() {
  Value index = gpu::BlockIdOp::create(*this, gpu::Dimension::x);
  return {this, arith::IndexCastUIOp::create(*this, getI32Type(), index)};
}

Kernel::Argument &Kernel::getArgument(Value view) {
  Value root = getRootBuffer(view);
  Argument &argument = arguments[root];
  if (!argument.value) {
    auto type = cast<MemRefType>(root.getType());
    argument.value = function->front().addArgument(
        MemRefType::get({type.getNumElements()}, type.getElementType()),
        getLoc());
  }
  return argument;
}

Value Kernel::getInput(Value view) { return getArgument(view).value; }

Value Kernel::getOutput(Value view) {
  Argument &argument = getArgument(view);
  argument.isWritten = true;
  return argument.value;
}

Value Kernel::addTable(Type element, ArrayRef<char> bytes) {
  auto count =
      static_cast<int64_t>(bytes.size() * 8 / element.getIntOrFloatBitWidth());
  return addTable(
      qnn::makeElements(RankedTensorType::get({count}, element), bytes));
}

Value Kernel::addTable(ElementsAttr elements) {
  return getInput(memref::GetGlobalOp::create(
      host, MemRefType::get({elements.size()}, elements.getElementType()),
      set.addConstant(elements).getValue()));
}

Value Kernel::allocateShared(Type element, int64_t count) {
  auto space =
      gpu::AddressSpaceAttr::get(getContext(), gpu::AddressSpace::Workgroup);
  auto typeOf = [&](int64_t size, Type type) {
    return MemRefType::get({size}, type, AffineMap(), space);
  };
  Value all = gpu::DynamicSharedMemoryOp::create(
      *this, typeOf(ShapedType::kDynamic, getI8Type()));
  Value view = memref::ViewOp::create(
      *this, typeOf(count, element), all,
      create<arith::ConstantIndexOp>(sharedBytes), ValueRange());
  sharedBytes += static_cast<int64_t>(
      llvm::alignTo(count * getElementBytes(view), kVectorBytes));
  return view;
}

/// A vector of booleans would be one of bits.
static int64_t getAccessLength(Value buffer, int64_t count) {
  return getElementTypeOrSelf(buffer).isInteger(1)
             ? 1
             : chooseRun(count, getElementBytes(buffer));
}

Values Kernel::load(Value buffer, Int offset, int64_t count) {
  int64_t length = getAccessLength(buffer, count);
  Values values;
  for (int64_t first = 0; first < count; first += length) {
    Value index = offset.toIndex(first);
    if (length == 1) {
      values.push_back(memref::LoadOp::create(*this, buffer, index));
      continue;
    }
    Value run = vector::LoadOp::create(
        *this, VectorType::get(length, getElementTypeOrSelf(buffer)), buffer,
        index);
    for (int64_t i : llvm::seq(length))
      values.push_back(vector::ExtractOp::create(*this, run, i));
  }
  return values;
}

void Kernel::store(Value buffer, Int offset, ValueRange values) {
  auto count = static_cast<int64_t>(values.size());
  int64_t length = getAccessLength(buffer, count);
  for (int64_t first = 0; first < count; first += length) {
    Value index = offset.toIndex(first);
    if (length == 1) {
      memref::StoreOp::create(*this, values[first], buffer, index);
      continue;
    }
    Value run = vector::FromElementsOp::create(
        *this, VectorType::get(length, getElementTypeOrSelf(buffer)),
        values.slice(first, length));
    vector::StoreOp::create(*this, run, buffer, index);
  }
}

Value Kernel::both(Value first, Value second) {
  if (!first || !second)
    return first ? first : second;
  return createOrFold<arith::AndIOp>(first, second);
}

Value Kernel::choose(Value condition, Value yes, Value no) {
  return condition ? createOrFold<arith::SelectOp>(condition, yes, no) : yes;
}

Int Kernel::choose(Value condition, Int yes, Int no) {
  return {this, choose(condition, yes.value, no.value)};
}

void Kernel::when(Value condition, function_ref<void()> body) {
  if (!condition)
    return body();
  auto branch = scf::IfOp::create(*this, condition, /*withElseRegion=*/false);
  InsertionGuard guard(*this);
  setInsertionPointToStart(branch.thenBlock());
  body();
}

Values Kernel::loop(int64_t begin, int64_t end, int64_t maxUnrolled,
                    Values carried, function_ref<Values(Int, Values)> body) {
  if (end - begin <= std::max<int64_t>(maxUnrolled, 1)) {
    for (int64_t i = begin; i < end; ++i)
      carried = body(number(i), carried);
    return carried;
  }
  Int first = number(begin), last = number(end), step = number(1);
  auto op =
      scf::ForOp::create(*this, first.value, last.value, step.value, carried);
  if (maxUnrolled == 0)
    forbidUnrolling(op);
  InsertionGuard guard(*this);
  setInsertionPointToStart(op.getBody());
  Values next =
      body({this, op.getInductionVar()}, ValueRange(op.getRegionIterArgs()));
  scf::YieldOp::create(*this, next);
  return op.getResults();
}

} // namespace qopt::simt
