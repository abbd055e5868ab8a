#include "passes/codegen/RuntimeCalls.h"

#include "dialects/kernel/KernelOps.h"
#include "dialects/qnn/Elements.h"
#include "passes/codegen/Descriptors.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "llvm/ADT/TypeSwitch.h"

#include <cstddef>

using namespace mlir;

namespace qopt {
namespace {
using Builder = ImplicitLocOpBuilder;
using runtime::Host;

/// An entry of the host's table, and the name of the function that calls it.
struct Service {
  StringLiteral name;
  size_t offset;
};
constexpr Service kCreateConv{"qopt_create_conv", offsetof(Host, createConv)};
constexpr Service kCreateExtendedConv{"qopt_create_extended_conv",
                                      offsetof(Host, createExtendedConv)};
constexpr Service kCreateMatMul{"qopt_create_matmul",
                                offsetof(Host, createMatMul)};
constexpr Service kRunKernel{"qopt_run_kernel", offsetof(Host, runKernel)};
constexpr Service kRunOpenKernel{"qopt_run_open_kernel",
                                 offsetof(Host, runOpenKernel)};
constexpr Service kRunParallel{"qopt_run_parallel",
                               offsetof(Host, runParallel)};
constexpr Service kCheck{"qopt_check", offsetof(Host, check)};
constexpr Service kObserve{"qopt_observe", offsetof(Host, observe)};
constexpr Service kAddDeviceBuffer{"qopt_add_device_buffer",
                                   offsetof(Host, addDeviceBuffer)};
constexpr Service kAddLaunch{"qopt_add_launch", offsetof(Host, addLaunch)};
constexpr Service kDescribeLaunch{"qopt_describe_launch",
                                  offsetof(Host, describeLaunch)};
constexpr Service kAddDeviceCheck{"qopt_add_device_check",
                                  offsetof(Host, addDeviceCheck)};
constexpr Service kCreateGraph{"qopt_create_graph",
                               offsetof(Host, createGraph)};

class RuntimeCallEmitter {
public:
  RuntimeCallEmitter(func::FuncOp entry, SymbolTable &symbols)
      : entry(entry), symbols(symbols), run(entry.getLoc(), entry.getContext()),
        load(run), pointer(LLVM::LLVMPointerType::get(entry.getContext())) {}

  LogicalResult emit() {
    auto arena = entry.getNumArguments() > 0
                     ? dyn_cast<MemRefType>(entry.getArgumentTypes().back())
                     : nullptr;
    if (!arena || !arena.hasStaticShape())
      return entry.emitOpError("has no arena; run qopt-plan-memory");
    for (auto product : entry.getOps<kernel::MatMulOp>())
      if (product.getRhsTransposed())
        return product.emitOpError("has no CPU kernel with rhs_transposed");
    for (auto op : entry.getOps<kernel::LayerOpInterface>())
      if (op.getGenerated() || !op.getEpilogue().empty())
        return op.emitOpError("is left; run qopt-generate-cpu-kernels");
    std::string sizeName = (entry.getName() + runtime::kArenaSuffix).str();
    std::string loadName = (entry.getName() + runtime::kLoadSuffix).str();
    std::string runName = (entry.getName() + runtime::kRunSuffix).str();
    for (const std::string &name : {sizeName, loadName, runName})
      if (symbols.lookup(name))
        return entry.emitOpError() << "needs the symbol '" << name << "'";
    if (failed(entry.insertArgument(entry.getNumArguments(), pointer, {},
                                    entry.getLoc())))
      return failure();

    Builder detached(entry.getLoc(), entry.getContext());
    symbols.insert(LLVM::GlobalOp::create(
        detached, detached.getI64Type(), /*isConstant=*/true,
        LLVM::Linkage::External, sizeName,
        detached.getI64IntegerAttr(arena.getNumElements())));
    Block *loadBody =
        addFunction(loadName, {pointer}, LLVM::Linkage::External, load);
    loadHost = loadBody->getArgument(0);
    runHost = entry.getArguments().back();
    addUniformEntry(runName);
    reserveBufferList();

    entry.walk([&](Operation *op) {
      run.setInsertionPoint(op);
      llvm::TypeSwitch<Operation *>(op)
          .Case<kernel::ConvOp, kernel::MatMulOp, kernel::GraphOp,
                kernel::LaunchOp, kernel::MarkOp, kernel::ObserveOp,
                cf::AssertOp>([&](auto kernel) {
            lower(kernel);
            kernel.erase();
          });
    });
    return success();
  }

private:
  static Value buildI64(Builder &b, int64_t value) {
    return LLVM::ConstantOp::create(b, b.getI64Type(), value);
  }

  LLVM::LLVMFunctionType getVoidFunctionType(ArrayRef<Type> arguments) {
    return LLVM::LLVMFunctionType::get(
        LLVM::LLVMVoidType::get(entry.getContext()), arguments);
  }

  /// Leaves `b` before the new function's return.
  Block *addFunction(StringRef name, ArrayRef<Type> arguments,
                     LLVM::Linkage linkage, Builder &b) {
    b.clearInsertionPoint();
    auto function = LLVM::LLVMFuncOp::create(
        b, name, getVoidFunctionType(arguments), linkage);
    symbols.insert(function);
    Block *body = function.addEntryBlock(b);
    b.setInsertionPointToStart(body);
    b.setInsertionPoint(LLVM::ReturnOp::create(b, ValueRange()));
    return body;
  }

  void call(Builder &b, StringRef name, ValueRange arguments) {
    LLVM::CallOp::create(
        b, getVoidFunctionType(llvm::to_vector(arguments.getTypes())), name,
        arguments);
  }

  /// The first argument is the host.
  void call(Builder &caller, Service service, ValueRange arguments) {
    if (!symbols.lookup(service.name)) {
      Builder b(entry.getLoc(), entry.getContext());
      SmallVector<Type> types(arguments.getTypes());
      Block *body =
          addFunction(service.name, types, LLVM::Linkage::Internal, b);
      SmallVector<Value> operands = {
          loadSlot(b, body->getArgument(0), service.offset / sizeof(void *))};
      llvm::append_range(operands, body->getArguments());
      LLVM::CallOp::create(b, getVoidFunctionType(types), operands);
    }
    call(caller, service.name, arguments);
  }

  /// Adds a function that takes the buffers as a list, so that the runtime can
  /// call every model in one way.
  void addUniformEntry(StringRef name) {
    Builder b(entry.getLoc(), entry.getContext());
    Block *body = addFunction(name, {pointer, pointer, pointer},
                              LLVM::Linkage::External, b);
    ArrayRef<BlockArgument> rest = body->getArguments().drop_front();
    SmallVector<Value> arguments;
    for (size_t index : llvm::seq(entry.getNumArguments() - rest.size()))
      arguments.push_back(loadSlot(b, body->getArgument(0), index));
    llvm::append_range(arguments, rest);
    call(b, entry.getName(), arguments);
  }

  /// The address of a new constant.
  Value addConstant(Builder &b, ElementsAttr elements) {
    auto flat = RankedTensorType::get({elements.getNumElements()},
                                      elements.getElementType());
    Builder detached(b.getLoc(), b.getContext());
    auto global = LLVM::GlobalOp::create(
        detached,
        LLVM::LLVMArrayType::get(flat.getElementType(), flat.getNumElements()),
        /*isConstant=*/true, LLVM::Linkage::Private,
        (entry.getName() + "_constant_" + Twine(numConstants++)).str(),
        qnn::retypeElements(elements, flat), alignof(runtime::ConvDescriptor));
    symbols.insert(global);
    return LLVM::AddressOfOp::create(b, global);
  }

  /// Copies `values` byte for byte.
  template <typename T>
  Value addBytes(Builder &b, ArrayRef<T> values) {
    ArrayRef<char> bytes(reinterpret_cast<const char *>(values.data()),
                         values.size() * sizeof(T));
    auto type = RankedTensorType::get({static_cast<int64_t>(bytes.size())},
                                      b.getI8Type());
    return addConstant(b, DenseElementsAttr::getFromRawBuffer(type, bytes));
  }

  Value addText(Builder &b, StringRef text) {
    return addBytes(b, ArrayRef(text.str().c_str(), text.size() + 1));
  }

  /// One stack array serves every call.
  void reserveBufferList() {
    unsigned longest = 1;
    entry.walk([&](Operation *op) {
      if (isa_and_present<kernel::KernelDialect>(op->getDialect()))
        longest = std::max(longest, op->getNumOperands());
    });
    run.setInsertionPointToStart(&entry.front());
    bufferList =
        LLVM::AllocaOp::create(run, pointer, pointer, buildI64(run, longest));
  }

  Value getSlot(Builder &b, Value list, size_t index) {
    return LLVM::GEPOp::create(
        b, pointer, pointer, list,
        ArrayRef<LLVM::GEPArg>{static_cast<int32_t>(index)});
  }

  Value loadSlot(Builder &b, Value list, size_t index) {
    return LLVM::LoadOp::create(b, pointer, getSlot(b, list, index));
  }

  /// Buffers are contiguous here, so they start at their aligned pointer.
  Value getAddress(Value buffer) {
    Value index = memref::ExtractAlignedPointerAsIndexOp::create(run, buffer);
    return LLVM::IntToPtrOp::create(
        run, pointer, arith::IndexCastOp::create(run, run.getI64Type(), index),
        /*dereferenceable=*/nullptr);
  }

  Value listBuffers(ValueRange buffers) {
    for (auto [index, buffer] : llvm::enumerate(buffers))
      LLVM::StoreOp::create(run, getAddress(buffer),
                            getSlot(run, bufferList, index));
    return bufferList;
  }

  void runNextKernel(ValueRange buffers) {
    call(run, kRunKernel,
         {runHost, buildI64(run, numKernels++), listBuffers(buffers)});
  }

  void lower(kernel::ConvOp op) {
    Value null = LLVM::ZeroOp::create(load, pointer);
    SmallVector<Value> arguments = {
        loadHost, addBytes<runtime::ConvDescriptor>(load, describe(op)),
        addConstant(load, op.getWeights()),
        op.getScales() ? addBytes(load, *op.getScales()) : null,
        op.getBias() ? addBytes(load, *op.getBias()) : null};
    bool isExtended = op.getActivation() || op.getFinish();
    if (isExtended) {
      // The kernel adds two buffers to those of its epilogue.
      arguments.append(
          {addBytes<runtime::ConvExtension>(load, describeExtension(op)),
           op.getFinish()
               ? getThunk(load, *op.getFinish(), op.getExtras().size() + 2)
               : null});
    }
    call(load, isExtended ? kCreateExtendedConv : kCreateConv, arguments);
    if (!runtime::isOpen(describe(op)))
      return runNextKernel(op.getOperands());
    call(run, kRunOpenKernel,
         {runHost, buildI64(run, numKernels++), listBuffers(op.getOperands()),
          listShapes({op.getInput(), op.getInit()})});
  }

  Value listShapes(ValueRange buffers) {
    Type i64 = run.getI64Type();
    if (!shapeList) {
      Builder b(entry.getLoc(), bufferList.getDefiningOp());
      constexpr size_t kMostSizes =
          2 * std::extent_v<decltype(runtime::ConvDescriptor::inputShape)>;
      shapeList =
          LLVM::AllocaOp::create(b, pointer, i64, buildI64(b, kMostSizes));
    }
    int32_t next = 0;
    for (Value buffer : buffers)
      for (int64_t axis :
           llvm::seq(cast<ShapedType>(buffer.getType()).getRank())) {
        Value size = arith::IndexCastOp::create(
            run, i64, run.createOrFold<memref::DimOp>(buffer, axis));
        LLVM::StoreOp::create(
            run, size,
            LLVM::GEPOp::create(run, pointer, i64, shapeList,
                                ArrayRef<LLVM::GEPArg>{next++}));
      }
    return shapeList;
  }

  void lower(kernel::MatMulOp op) {
    call(load, kCreateMatMul,
         {loadHost, addBytes<runtime::MatMulDescriptor>(load, describe(op))});
    runNextKernel(op.getOperands());
  }

  void describeLaunch(DictionaryAttr given) {
    using Op = kernel::GraphOp;
    auto getNumber = [&](StringRef key) {
      auto number = given.getAs<IntegerAttr>(key);
      return number ? number.getValue().getSExtValue() : 0;
    };
    auto getText = [&](StringRef key) {
      auto text = given.getAs<StringAttr>(key);
      return addText(load, text ? text.getValue() : "");
    };
    SmallVector<int64_t> details = {
        getNumber(Op::kMultiplyAdds), getNumber(Op::kBytes),
        given.contains(Op::kOverlaps), getNumber(Op::kTeam)};
    if (auto map = given.getAs<DenseI64ArrayAttr>(Op::kTensorMap))
      llvm::append_range(details, map.asArrayRef());
    details.resize(sizeof(runtime::LaunchDetails) / sizeof(int64_t));
    call(load, kDescribeLaunch,
         {loadHost, getText(Op::kLayer), getText(Op::kChoice),
          addBytes(load, ArrayRef(details))});
  }

  void lower(kernel::GraphOp op) {
    using runtime::DeviceRole;
    auto number = [&](auto value) {
      return buildI64(load, static_cast<int64_t>(value));
    };
    auto addBuffer = [&](DeviceRole role, auto bytes,
                         ElementsAttr constant = nullptr) {
      call(load, kAddDeviceBuffer,
           {loadHost, number(role), number(bytes),
            constant ? addConstant(load, constant)
                     : LLVM::ZeroOp::create(load, pointer)});
    };
    for (size_t index :
         llvm::seq(op.getInputs().size() + op.getOutputs().size()))
      addBuffer(index < op.getInputs().size() ? DeviceRole::Input
                                              : DeviceRole::Output,
                op.getPortBytes() ? (*op.getPortBytes())[index]
                                  : qnn::getByteSize(cast<ShapedType>(
                                        op->getOperand(index).getType())));
    addBuffer(DeviceRole::Arena, op.getArenaBytes());
    for (auto constant : op.getConstants().getAsRange<ElementsAttr>())
      addBuffer(DeviceRole::Constant,
                qnn::getByteSize(constant.getShapedType()), constant);

    for (auto [index, name, launch] :
         llvm::enumerate(op.getKernels().getAsValueRange<StringAttr>(),
                         op.getLaunches().getAsRange<DenseI64ArrayAttr>())) {
      ArrayRef<int64_t> addresses =
          launch.asArrayRef().drop_front(kernel::GraphOp::kLaunchSizes);
      call(load, kAddLaunch,
           {loadHost, addText(load, name), number(launch[0]), number(launch[1]),
            number(launch[2]), addBytes(load, addresses),
            number(addresses.size() / 2)});
      if (op.getDetails())
        describeLaunch(cast<DictionaryAttr>((*op.getDetails())[index]));
    }
    for (auto [index, message] :
         llvm::enumerate(op.getMessages().getAsValueRange<StringAttr>()))
      call(load, kAddDeviceCheck,
           {loadHost, number(op.getFlags()[2 * index]),
            number(op.getFlags()[2 * index + 1]), addText(load, message)});
    call(load, kCreateGraph,
         {loadHost, addText(load, op.getPtx()), number(op.getCapability())});
    runNextKernel(op.getOperands());
  }

  void lower(cf::AssertOp op) {
    call(run, kCheck,
         {runHost, arith::ExtUIOp::create(run, run.getI64Type(), op.getArg()),
          addText(run, op.getMsg())});
  }

  Value multiply(Value number, Value index) {
    return run.createOrFold<arith::MulIOp>(
        number, run.createOrFold<arith::IndexCastOp>(run.getI64Type(), index));
  }

  void lower(kernel::ObserveOp op) {
    ShapedType type = op.getInput().getType();
    Value count =
        buildI64(run, type.hasStaticShape() ? type.getNumElements() : 1);
    for (int64_t axis : llvm::seq(type.hasStaticShape() ? 0 : type.getRank()))
      count = multiply(count, memref::DimOp::create(run, op.getInput(), axis));
    call(run, kObserve,
         {runHost, buildI64(run, op.getIndexAttr().getInt()),
          getAddress(op.getInput()), count});
  }

  void lower(kernel::MarkOp op) {
    call(run, kObserve,
         {runHost, buildI64(run, op.getIndexAttr().getInt()),
          LLVM::ZeroOp::create(run, pointer), buildI64(run, 0)});
  }

  /// The runtime calls every task in one way, through a thunk that unpacks it.
  Value getThunk(Builder &user, StringRef task, size_t numBuffers) {
    std::string thunk = (task + "_thunk").str();
    if (!symbols.lookup(thunk)) {
      Builder b(entry.getLoc(), entry.getContext());
      Block *body =
          addFunction(thunk, {pointer, b.getI64Type(), b.getI64Type()},
                      LLVM::Linkage::Internal, b);
      SmallVector<Value> arguments;
      for (size_t index : llvm::seq(numBuffers))
        arguments.push_back(loadSlot(b, body->getArgument(0), index));
      llvm::append_range(arguments, body->getArguments().drop_front());
      call(b, task, arguments);
    }
    return LLVM::AddressOfOp::create(user, pointer, thunk);
  }

  void lower(kernel::LaunchOp op) {
    Value thunk = getThunk(run, op.getTask(), op.getBuffers().size());
    Value buffers = listBuffers(op.getBuffers());
    Value extent = buildI64(run, op.getExtentAttr().getInt());
    if (op.getTimes())
      extent = multiply(extent, op.getTimes());
    if (!op.getLeast())
      return call(run, kRunParallel, {runHost, thunk, buffers, extent});
    shareIfLarge({runHost, thunk, buffers, extent,
                  buildI64(run, op.getLeastAttr().getInt())});
  }

  /// `arguments` are those of `kRunParallel`, and the least extent to share.
  void shareIfLarge(ValueRange arguments) {
    constexpr StringLiteral kName = "qopt_share_if_large";
    if (!symbols.lookup(kName)) {
      Builder b(entry.getLoc(), entry.getContext());
      Block *body = addFunction(kName, llvm::to_vector(arguments.getTypes()),
                                LLVM::Linkage::Internal, b);
      cast<LLVM::LLVMFuncOp>(body->getParentOp()).setNoInline(true);
      ValueRange own = body->getArguments();
      Block *shared = body->splitBlock(body->getTerminator());
      b.setInsertionPointToStart(shared);
      call(b, kRunParallel, own.drop_back());
      Block *alone = b.createBlock(body->getParent());
      LLVM::CallOp::create(
          b, getVoidFunctionType({pointer, b.getI64Type(), b.getI64Type()}),
          ValueRange{own[1], own[2], buildI64(b, 0), own[3]});
      LLVM::ReturnOp::create(b, ValueRange());
      b.setInsertionPointToEnd(body);
      LLVM::CondBrOp::create(
          b, LLVM::ICmpOp::create(b, LLVM::ICmpPredicate::slt, own[3], own[4]),
          alone, shared);
    }
    call(run, kName, arguments);
  }

  func::FuncOp entry;
  SymbolTable &symbols;
  /// These insert into the entry function and into its load function.
  Builder run, load;
  Type pointer;
  Value runHost, loadHost, bufferList, shapeList;
  int64_t numKernels = 0, numConstants = 0;
};
} // namespace

LogicalResult emitRuntimeCalls(func::FuncOp entry, SymbolTable &symbols) {
  return RuntimeCallEmitter(entry, symbols).emit();
}

} // namespace qopt
