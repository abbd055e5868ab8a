#include "passes/gpu/Kernel.h"

#include "dialects/kernel/KernelOps.h"
#include "passes/codegen/Views.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace qopt::simt {

Bounded::Bounded(Int position, const Size &size, const Size &limit)
    : clamped(limit != size ? position.atMost(size - 1) : position),
      isInside(limit != size ? position < size : nullptr) {}

int64_t getElementBytes(Value buffer) {
  return llvm::divideCeil(getElementTypeOrSelf(buffer).getIntOrFloatBitWidth(),
                          8);
}

int64_t chooseRun(const Size &size, int64_t elementBytes) {
  int64_t run = kVectorBytes / elementBytes;
  while (!size.divideExactly(run))
    run /= 2;
  return run;
}

static gpu::GPUModuleOp addGpuModule(SymbolTable &symbols, StringRef chip) {
  Operation *module = symbols.getOp();
  OpBuilder b(module->getContext());
  module->setAttr(gpu::GPUDialect::getContainerModuleAttrName(),
                  b.getUnitAttr());
  auto gpuModule = gpu::GPUModuleOp::create(
      b, module->getLoc(), "kernels",
      ArrayRef<Attribute>(NVVM::NVVMTargetAttr::get(
          b.getContext(), /*optLevel=*/2, "nvptx64-nvidia-cuda", chip)));
  symbols.insert(gpuModule);
  return gpuModule;
}

KernelSet::KernelSet(ModuleOp module, const Architecture &architecture)
    : KernelModule(module), architecture(architecture),
      kernels(addGpuModule(symbols, architecture.name)) {}

gpu::GPUFuncOp KernelSet::add(OwningOpRef<gpu::GPUFuncOp> function) {
  return cast<gpu::GPUFuncOp>(
      keepOnce(function.release().getOperation(), kernels));
}

Kernel::Kernel(KernelSet &set, Operation *anchor, const Twine &kind,
               const Size &blocks, int64_t threads)
    : KernelBuilder(anchor->getLoc()), set(set), host(anchor->getLoc(), anchor),
      function(
          gpu::GPUFuncOp::create(*this, kind.str(), getFunctionType({}, {}))),
      blocks(blocks), threads(threads) {
  (*function)->setAttr(gpu::GPUDialect::getKernelFuncAttrName(), getUnitAttr());
  function->setKnownBlockSize({{static_cast<int32_t>(threads), 1, 1}});
  setInsertionPointToStart(&function->front());
}

Values Kernel::addSizeParameters() {
  Values operands;
  DenseMap<Attribute, Value> parameters;
  function->walk([&](kernel::SizeOp size) {
    if (!size->use_empty()) {
      Value &parameter = parameters[size.getFormulaAttr()];
      if (!parameter) {
        parameter = function->front().addArgument(getIndexType(), getLoc());
        operands.push_back(host.clone(*size)->getResult(0));
      }
      size.getResult().replaceAllUsesWith(parameter);
    }
    size.erase();
  });
  return operands;
}

void Kernel::launch() {
  gpu::ReturnOp::create(*this);
  Values sizes = addSizeParameters();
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
  operands.append(sizes);
  auto line = [&](const Size &size) {
    Value one = host.create<arith::ConstantIndexOp>(1);
    return gpu::KernelDim3{kernel::buildSize(host, size), one, one};
  };
  gpu::KernelDim3 grid = line(blocks), block = line(threads);
  gpu::LaunchFuncOp::create(host, set.add(std::move(function)), grid, block,
                            Int{&host, nullptr}.lift(sharedBytes).value,
                            operands);
}

Int Kernel::number(const Size &value) { return Int{this, nullptr}.lift(value); }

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
        MemRefType::get({type.hasStaticShape() ? type.getNumElements() : 0},
                        type.getElementType()),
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

Value Kernel::addTable(ElementsAttr elements) {
  return getInput(set.addConstant(host, elements));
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

Values Kernel::loop(const Size &begin, const Size &end, int64_t maxUnrolled,
                    Values carried, function_ref<Values(Int, Values)> body) {
  if (Size count = end - begin;
      count.isFixed() && count.get() <= std::max<int64_t>(maxUnrolled, 1)) {
    for (int64_t i = 0; i < count.get(); ++i)
      carried = body(number(begin + i), carried);
    return carried;
  }
  Int first = number(begin), last = number(end), step = number(1);
  return buildLoop(first, last, step, /*mayUnroll=*/maxUnrolled != 0, carried,
                   body);
}

} // namespace qopt::simt
