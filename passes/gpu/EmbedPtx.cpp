#include "dialects/kernel/KernelOps.h"
#include "dialects/qnn/Elements.h"
#include "lib/runtime/Abi.h"
#include "passes/codegen/SizeProgram.h"
#include "passes/codegen/Views.h"
#include "passes/gpu/Kernel.h"
#include "passes/gpu/Passes.h"
#include "passes/gpu/Ptx.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;

namespace qopt {
#define GEN_PASS_DEF_EMBEDPTXPASS
#include "passes/gpu/Passes.h.inc"

namespace {
/// Reads a function's launches and assertions into the terms of kernel.graph.
class GraphReader {
public:
  explicit GraphReader(func::FuncOp function)
      : function(function), b(function.getContext()),
        openBytes(dyn_cast_if_present<DenseI64ArrayAttr>(
            function->removeAttr(kBufferBytesAttr))),
        numPorts(function.getNumArguments() - (openBytes ? 2 : 1)),
        firstOutput(numPorts) {}

  LogicalResult read(Operation *op) {
    if (auto launch = dyn_cast<gpu::LaunchFuncOp>(op))
      return readLaunch(launch);
    if (auto check = dyn_cast<cf::AssertOp>(op)) {
      auto flag = check.getArg().getDefiningOp<memref::LoadOp>();
      messages.push_back(check.getMsgAttr());
      return success(flag && flag.getIndices().empty() &&
                     succeeded(addAddress(flag.getMemRef(), flags)));
    }
    return success(isa<memref::LoadOp>(op) || isMemoryEffectFree(op));
  }

  /// Leaves the function without its arena, which is now the graph's.
  LogicalResult replaceBody(StringRef ptx, int capability) {
    Block &body = function.front();
    while (&body.front() != body.getTerminator())
      body.getTerminator()->getPrevNode()->erase();
    int64_t arenaBytes =
        cast<MemRefType>(body.getArguments().back().getType()).getNumElements();
    SmallVector<int64_t> portBytes;
    if (openBytes) {
      portBytes = llvm::map_to_vector(openBytes.asArrayRef(), referTo);
      arenaBytes = portBytes.pop_back_val();
    }
    ValueRange ports = body.getArguments().take_front(numPorts);
    b.setInsertionPointToStart(&body);
    kernel::GraphOp::create(
        b, function.getLoc(), ports.take_front(firstOutput),
        ports.drop_front(firstOutput),
        openBytes ? body.getArgument(numPorts) : Value(), ptx, capability,
        arenaBytes, b.getArrayAttr(constants), b.getArrayAttr(kernels),
        b.getArrayAttr(launches), b.getArrayAttr(messages), flags,
        openBytes ? b.getDenseI64ArrayAttr(portBytes) : nullptr,
        b.getArrayAttr(details));
    return function.eraseArgument(function.getNumArguments() - 1);
  }

private:
  static int64_t referTo(int64_t position) { return -1 - position; }

  /// A constant, or a reference to the list of sizes.
  std::optional<int64_t> readNumber(Value number) {
    auto cast = number.getDefiningOp<arith::IndexCastOp>();
    auto entry = cast ? cast.getIn().getDefiningOp<memref::LoadOp>() : nullptr;
    if (!entry || !openBytes ||
        entry.getMemRef() != function.getArgument(numPorts))
      return getConstantIntValue(number);
    return llvm::transformOptional(getConstantIntValue(entry.getIndices()[0]),
                                   referTo);
  }

  LogicalResult readLaunch(gpu::LaunchFuncOp launch) {
    auto callee = symbols.lookupNearestSymbolFrom<LLVM::LLVMFuncOp>(
        launch, launch.getKernel());
    Value sharedBytes = launch.getDynamicSharedMemorySize();
    if (!callee || !sharedBytes)
      return failure();
    std::optional<int64_t> blocks = readNumber(launch.getGridSizeX());
    std::optional<SmallVector<int64_t>> numbers =
        getConstantIntValues({launch.getBlockSizeX(), sharedBytes});
    if (!blocks || !numbers ||
        !llvm::all_of(ValueRange{launch.getGridSizeY(), launch.getGridSizeZ(),
                                 launch.getBlockSizeY(),
                                 launch.getBlockSizeZ()},
                      isOneInteger))
      return failure();
    numbers->insert(numbers->begin(), *blocks);
    for (auto [index, operand] : llvm::enumerate(launch.getKernelOperands())) {
      if (failed(addAddress(operand, *numbers)))
        return failure();
      auto port = dyn_cast<BlockArgument>(getRootBuffer(operand));
      if (port &&
          !callee.getArgAttr(index, LLVM::LLVMDialect::getReadonlyAttrName()))
        firstOutput = std::min(firstOutput, port.getArgNumber());
    }
    kernels.push_back(launch.getKernelName());
    launches.push_back(b.getDenseI64ArrayAttr(*numbers));
    return readDetails(launch);
  }

  LogicalResult readDetails(gpu::LaunchFuncOp launch) {
    NamedAttrList given(
        launch->getAttrOfType<DictionaryAttr>(simt::kDetailsAttr));
    if (auto map = dyn_cast_if_present<DenseI64ArrayAttr>(
            given.get(kernel::GraphOp::kTensorMap))) {
      constexpr size_t kFirstFixed =
          offsetof(runtime::TensorMapDescriptor, steps) / sizeof(int64_t);
      SmallVector<int64_t> numbers(map.asArrayRef());
      for (int64_t &number : MutableArrayRef(numbers).take_front(kFirstFixed)) {
        if (number >= 0)
          continue;
        std::optional<int64_t> size =
            -number <= launch.getNumKernelOperands()
                ? readNumber(launch.getKernelOperand(-1 - number))
                : std::nullopt;
        if (!size)
          return failure();
        number = *size;
      }
      given.set(kernel::GraphOp::kTensorMap, b.getDenseI64ArrayAttr(numbers));
    }
    details.push_back(given.getDictionary(b.getContext()));
    return success();
  }

  /// Appends the number of the buffer that `view` is in, and its offset there.
  LogicalResult addAddress(Value view, SmallVectorImpl<int64_t> &numbers) {
    if (!isa<MemRefType>(view.getType())) {
      std::optional<int64_t> size = readNumber(view);
      numbers.append({-1, size.value_or(0)});
      return success(openBytes && size);
    }
    std::optional<Layout> layout = findLayout(view);
    if (!layout || layout->offset != 0 || !layout->strides.areFixed())
      return failure();
    std::optional<int64_t> offset = 0;
    while (auto op = view.getDefiningOp<ViewLikeOpInterface>()) {
      if (auto inArena = dyn_cast<memref::ViewOp>(*op))
        offset = readNumber(inArena.getByteShift());
      view = op.getViewSource();
    }
    std::optional<int64_t> buffer = findBuffer(view);
    if (!buffer || !offset)
      return failure();
    numbers.append({*buffer, *offset});
    return success();
  }

  std::optional<int64_t> findBuffer(Value root) {
    if (auto argument = dyn_cast<BlockArgument>(root))
      return std::min(argument.getArgNumber(), numPorts);
    auto use = root.getDefiningOp<memref::GetGlobalOp>();
    if (!use)
      return std::nullopt;
    Attribute elements =
        symbols
            .lookupNearestSymbolFrom<memref::GlobalOp>(use, use.getNameAttr())
            .getConstantInitValue();
    if (!elements)
      return std::nullopt;
    auto [entry, isNew] =
        constantNumbers.try_emplace(elements, numPorts + 1 + constants.size());
    if (isNew)
      constants.push_back(elements);
    return entry->second;
  }

  func::FuncOp function;
  OpBuilder b;
  SymbolTableCollection symbols;
  /// Null unless shapes are open. The list of sizes then follows the ports.
  DenseI64ArrayAttr openBytes;
  unsigned numPorts, firstOutput;
  SmallVector<Attribute> constants, kernels, launches, messages, details;
  SmallVector<int64_t> flags;
  DenseMap<Attribute, int64_t> constantNumbers;
};

const simt::Architecture *findTarget(gpu::GPUModuleOp kernels) {
  ArrayAttr targets = kernels.getTargetsAttr();
  auto target = targets ? dyn_cast<NVVM::NVVMTargetAttr>(targets[0]) : nullptr;
  return target ? simt::findArchitecture(target.getChip()) : nullptr;
}

bool hasArena(func::FuncOp function) {
  auto isStaticBuffer = [](Type type) {
    return isa<MemRefType>(type) && cast<MemRefType>(type).hasStaticShape();
  };
  ArrayRef<Type> types = function.getArgumentTypes();
  return function.isPublic() && function.getBody().hasOneBlock() &&
         function.getNumResults() == 0 && !types.empty() &&
         llvm::all_of(types, isStaticBuffer) &&
         cast<MemRefType>(types.back()).getElementType().isInteger(8);
}

LogicalResult embedPtx(ModuleOp module) {
  auto gpuModules = llvm::to_vector(module.getOps<gpu::GPUModuleOp>());
  const simt::Architecture *architecture =
      gpuModules.size() == 1 ? findTarget(gpuModules.front()) : nullptr;
  if (!architecture)
    return emitError(module.getLoc())
           << "expected one gpu.module with a target; run qopt-to-nvvm";
  FailureOr<std::string> ptx =
      simt::translateToPtx(gpuModules.front(), *architecture);
  if (failed(ptx))
    return failure();

  for (auto function : module.getOps<func::FuncOp>()) {
    if (!hasArena(function))
      return function.emitOpError("has no arena; run qopt-plan-memory");
    GraphReader reader(function);
    for (Operation &op : function.front())
      if (failed(reader.read(&op)))
        return op.emitOpError("cannot be part of a kernel.graph");
    if (failed(reader.replaceBody(*ptx, architecture->capability)))
      return failure();
  }
  for (Operation &op : llvm::make_early_inc_range(*module.getBody()))
    if (isa<gpu::GPUModuleOp, memref::GlobalOp>(op))
      op.erase();
  module->removeAttr(gpu::GPUDialect::getContainerModuleAttrName());
  return success();
}

struct EmbedPtxPass final : impl::EmbedPtxPassBase<EmbedPtxPass> {
  void getDependentDialects(DialectRegistry &registry) const override {
    registry.insert<kernel::KernelDialect>();
    simt::registerPtxTranslations(registry);
  }

  void runOnOperation() override {
    if (failed(embedPtx(getOperation())))
      signalPassFailure();
  }
};
} // namespace
} // namespace qopt
