#include "passes/gpu/Kernel.h"

#include "dialects/kernel/KernelOps.h"
#include "lib/runtime/Abi.h"
#include "passes/codegen/LayerName.h"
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

bool isConstantBuffer(Value view) {
  return getRootBuffer(view).getDefiningOp<memref::GetGlobalOp>() != nullptr;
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

KernelSet::KernelSet(ModuleOp module, const Architecture &architecture,
                     TileChoices &choices)
    : KernelModule(module), architecture(architecture), choices(choices),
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

void Kernel::describeNumber(StringRef key, const Size &number) {
  if (number.isFixed())
    details.set(key, getI64IntegerAttr(number.get()));
}

void Kernel::describeTile(StringRef problem, StringRef tile) {
  details.set(kernel::GraphOp::kChoice, getStringAttr(problem + " " + tile));
}

void Kernel::describeWork(const Size &multiplyAdds) {
  describeNumber(kernel::GraphOp::kMultiplyAdds, multiplyAdds);
}

void Kernel::describeTeam(int64_t team) {
  describeNumber(kernel::GraphOp::kTeam, team);
}

/// Its open sizes become parameters that only the runtime reads.
void Kernel::describeTensorMap(Values &operands) {
  int64_t argument = llvm::find_if(arguments, std::mem_fn(&Argument::isMapped))
                         ->value.getArgNumber();
  auto refer = [&](const Size &size) {
    if (size.isFixed())
      return size.get();
    function->front().addArgument(getIndexType(), getLoc());
    operands.push_back(kernel::buildSize(host, size));
    return -static_cast<int64_t>(operands.size());
  };
  runtime::TensorMapDescriptor map = {};
  map.argument = argument;
  map.rank = static_cast<int64_t>(tensorMap->sizes.size());
  map.elementBytes = tensorMap->elementBytes;
  map.boxBytes = tensorMap->boxBytes;
  map.boxRows = tensorMap->boxRows;
  llvm::transform(tensorMap->sizes, map.sizes, refer);
  llvm::transform(tensorMap->strides, map.strides, refer);
  llvm::copy(tensorMap->steps, map.steps);
  llvm::copy(tensorMap->lower, map.lower);
  llvm::copy(tensorMap->upper, map.upper);
  details.set(
      kernel::GraphOp::kTensorMap,
      getDenseI64ArrayAttr(
          llvm::bit_cast<std::array<int64_t, sizeof(map) / sizeof(int64_t)>>(
              map)));
  (*function)->setAttr(kTensorMapAttr, getI64IntegerAttr(argument));
}

void Kernel::awaitEarlierKernels() {
  awaits = true;
  if (set.architecture.overlapsLaunches())
    NVVM::GriddepcontrolWaitOp::create(*this);
}

void Kernel::takeAllRegisters() {
  (*function)->setAttr(NVVM::NVVMDialect::getMinctasmAttrName(),
                       getI32IntegerAttr(1));
}

void Kernel::launch() {
  gpu::ReturnOp::create(*this);
  bool overlaps = set.architecture.overlapsLaunches();
  if (overlaps) {
    setInsertionPointToStart(&function->front());
    NVVM::GriddepcontrolLaunchDependentsOp::create(*this);
    if (!awaits)
      awaitEarlierKernels();
    details.set(kernel::GraphOp::kOverlaps, getUnitAttr());
  }

  Values operands;
  Size bytes;
  for (const Argument &argument : arguments) {
    Value root = argument.root;
    auto flat = cast<MemRefType>(argument.value.getType());
    operands.push_back(root.getType() == flat
                           ? root
                           : memref::ReinterpretCastOp::create(
                                 host, flat, root, /*offset=*/0,
                                 flat.getShape(), /*strides=*/{1}));
    Size count = kernel::getCount(root);
    if (maxAccesses && maxAccesses->estimate() < count.estimate())
      count = *maxAccesses;
    bytes += count * getElementBytes(root) *
             (argument.isRead && argument.isWritten ? 2 : 1);
  }
  operands.append(addSizeParameters());
  if (tensorMap)
    describeTensorMap(operands);
  describeNumber(kernel::GraphOp::kBytes, bytes);
  details.set(kernel::GraphOp::kLayer, getStringAttr(findLayerName(getLoc())));

  function->setFunctionType(
      getFunctionType(function->front().getArgumentTypes(), {}));
  for (const Argument &argument : arguments) {
    unsigned index = argument.value.getArgNumber();
    // A buffer changes while a kernel waits for the one before it.
    if (!overlaps || isConstantBuffer(argument.root))
      function->setArgAttr(index, LLVM::LLVMDialect::getNoAliasAttrName(),
                           getUnitAttr());
    if (!argument.isWritten)
      function->setArgAttr(index, LLVM::LLVMDialect::getReadonlyAttrName(),
                           getUnitAttr());
  }
  auto line = [&](const Size &size) {
    Value one = host.create<arith::ConstantIndexOp>(1);
    return gpu::KernelDim3{kernel::buildSize(host, size), one, one};
  };
  gpu::KernelDim3 grid = line(blocks), block = line(threads);
  gpu::LaunchFuncOp::create(host, set.add(std::move(function)), grid, block,
                            Int{&host, nullptr}.lift(sharedBytes).value,
                            operands)
      ->setAttr(kDetailsAttr, details.getDictionary(getContext()));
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

Int Kernel::getNumBlocks() {
  Value index = gpu::GridDimOp::create(*this, gpu::Dimension::x);
  return {this, arith::IndexCastUIOp::create(*this, getI32Type(), index)};
}

Kernel::Argument &Kernel::addArgument(Value root) {
  auto type = cast<MemRefType>(root.getType());
  auto flat =
      MemRefType::get({type.hasStaticShape() ? type.getNumElements() : 0},
                      type.getElementType());
  arguments.push_back({root, function->front().addArgument(flat, getLoc())});
  return arguments.back();
}

Kernel::Argument &Kernel::getArgument(Value view) {
  Value root = getRootBuffer(view);
  auto *found = llvm::find_if(arguments, [&](const Argument &argument) {
    return argument.root == root && !argument.isMapped;
  });
  return found != arguments.end() ? *found : addArgument(root);
}

Value Kernel::getInput(Value view) {
  Argument &argument = getArgument(view);
  argument.isRead = true;
  return argument.value;
}

Value Kernel::getOutput(Value view) {
  Argument &argument = getArgument(view);
  argument.isWritten = true;
  set.writtenBackwards.erase(argument.root);
  return argument.value;
}

Value Kernel::addTable(ElementsAttr elements) {
  return getInput(set.addConstant(host, elements));
}

Value Kernel::addTensorMap(Value view, const TensorMap &map) {
  tensorMap = map;
  Argument &argument = addArgument(getRootBuffer(view));
  argument.isMapped = true;
  return getPointer(argument.value);
}

Value Kernel::getPointer(Value buffer) {
  auto type = cast<MemRefType>(buffer.getType());
  auto pointer = LLVM::LLVMPointerType::get(
      getContext(), type.getMemorySpace() ? NVVM::kSharedMemorySpace : 0);
  // This is how the buffer will be lowered, so the cast then cancels.
  auto sizes = LLVM::LLVMArrayType::get(getI64Type(), 1);
  auto descriptor = LLVM::LLVMStructType::getLiteral(
      getContext(), {pointer, pointer, getI64Type(), sizes, sizes});
  Value lowered = UnrealizedConversionCastOp::create(*this, descriptor, buffer)
                      .getResult(0);
  return LLVM::ExtractValueOp::create(*this, lowered, 1);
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

Values Kernel::load(Value buffer, Int offset, int64_t count, Value exists,
                    Value fill) {
  if (exists)
    offset = choose(exists, offset, offset.lift(0));
  int64_t length = getAccessLength(buffer, count);
  Values values;
  for (int64_t first = 0; first < count; first += length) {
    Value index = offset.toIndex(first);
    if (length == 1) {
      values.push_back(
          choose(exists, memref::LoadOp::create(*this, buffer, index), fill));
      continue;
    }
    Value run = vector::LoadOp::create(
        *this, VectorType::get(length, getElementTypeOrSelf(buffer)), buffer,
        index);
    if (exists)
      run = choose(exists, run,
                   vector::BroadcastOp::create(*this, run.getType(), fill));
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

static constexpr int64_t kWordBytes = 4;

Values Kernel::loadWords(Value buffer, Int offset, int64_t count) {
  int64_t length = getAccessLength(buffer, count);
  int64_t numWords = length * getElementBytes(buffer) / kWordBytes;
  Values words;
  for (int64_t first = 0; first < count; first += length) {
    Value run = vector::LoadOp::create(
        *this, VectorType::get(length, getElementTypeOrSelf(buffer)), buffer,
        offset.toIndex(first));
    run = LLVM::BitcastOp::create(*this,
                                  VectorType::get(numWords, getI32Type()), run);
    for (int64_t i : llvm::seq(numWords))
      words.push_back(vector::ExtractOp::create(*this, run, i));
  }
  return words;
}

void Kernel::storeWords(Value buffer, Int offset, ValueRange words) {
  auto count = static_cast<int64_t>(words.size());
  Value run = vector::FromElementsOp::create(
      *this, VectorType::get(count, getI32Type()), words);
  auto type = VectorType::get(count * kWordBytes / getElementBytes(buffer),
                              getElementTypeOrSelf(buffer));
  vector::StoreOp::create(*this, LLVM::BitcastOp::create(*this, type, run),
                          buffer, offset.toIndex());
}

Value Kernel::unpack(ValueRange words, Type element, int64_t index) {
  int64_t bits = element.getIntOrFloatBitWidth(), perWord = 32 / bits;
  Int word{this, words[index / perWord]};
  if (perWord == 1)
    return createOrFold<arith::BitcastOp>(element, word.value);
  return arith::TruncIOp::create(
      *this, element,
      word.apply<arith::ShRUIOp>(number(index % perWord * bits)).value);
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
