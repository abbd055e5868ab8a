#include "dialects/kernel/KernelOps.h"

#include "dialects/qnn/Blocks.h"
#include "dialects/qnn/Cells.h"
#include "dialects/qnn/OpenSizes.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Interfaces/FunctionInterfaces.h"

using namespace mlir;

#include "dialects/kernel/KernelDialect.cpp.inc"
#include "dialects/kernel/KernelEnums.cpp.inc"
#include "dialects/kernel/KernelInterfaces.cpp.inc"

#define GET_OP_CLASSES
#include "dialects/kernel/KernelOps.cpp.inc"

namespace qopt::kernel {

void KernelDialect::initialize() {
  addOperations<
#define GET_OP_LIST
#include "dialects/kernel/KernelOps.cpp.inc"
      >();
}

using Effects = SmallVectorImpl<MemoryEffects::EffectInstance>;

template <typename Op>
static void getBufferEffects(Op op, Effects &effects) {
  for (OpOperand &operand : op->getOpOperands()) {
    if (!isa<MemRefType>(operand.get().getType()))
      continue;
    if (!op.isDpsInit(&operand) || op.readsInit())
      effects.emplace_back(MemoryEffects::Read::get(), &operand);
    if (op.isDpsInit(&operand))
      effects.emplace_back(MemoryEffects::Write::get(), &operand);
  }
}

LogicalResult LookupOp::verify() {
  if (getTable().empty() || getTable().getShapedType().getRank() != 1 ||
      getTable().getElementType() != getType())
    return emitOpError("needs a list of entries of its result's type");
  return success();
}

Type LayerOpInterface::getSumType() {
  Type element = getElementTypeOrSelf((*this)->getOperand(0));
  if (element.isF32() || isa<AttentionOp>(*this))
    return Float32Type::get(getContext());
  return IntegerType::get(getContext(), 32);
}

static bool readsOldResult(LayerOpInterface op) {
  return !op.getEpilogue().empty() && !op.getOldResult().use_empty();
}

static LogicalResult verifyEpilogue(LayerOpInterface op) {
  if (op.getEpilogue().empty())
    return op.getExtras().empty()
               ? success()
               : op.emitOpError("has operands for an epilogue that it lacks");
  auto result = cast<ShapedType>(op.getInit().getType());
  SmallVector<Type> types = {op.getSumType()};
  for (Type type : op.getExtras().getTypes()) {
    if (!llvm::equal(cast<ShapedType>(type).getShape(), result.getShape(),
                     [](int64_t size, int64_t whole) {
                       return size == 1 || size == whole;
                     }))
      return op.emitOpError()
             << "cannot broadcast " << type << " to " << result;
    types.push_back(getElementTypeOrSelf(type));
  }
  types.push_back(result.getElementType());
  Block &body = op.getEpilogue().front();
  if (!llvm::equal(body.getArgumentTypes(), types) ||
      !isa<YieldOp>(body.back()) || op.getYielded().getType() != types.back())
    return op.emitOpError("needs an epilogue that takes the sum and an element "
                          "of each further operand, and yields one of 'init'");
  for (Operation &scalar : body.without_terminator())
    if (!isPure(&scalar) ||
        !llvm::all_of(scalar.getResultTypes(),
                      std::mem_fn(&Type::isIntOrFloat)) ||
        !(OpTrait::hasElementwiseMappableTraits(&scalar) ||
          scalar.hasTrait<OpTrait::ConstantLike>() ||
          isa<QuantizeOp, DequantizeOp, RequantizeOp, LookupOp>(scalar)))
      return scalar.emitOpError(
          "is not scalar arithmetic, as an epilogue needs");
  return success();
}

bool ConvOp::readsInit() {
  return getSumScale() || getFinish() || readsOldResult(*this);
}
void ConvOp::getEffects(Effects &effects) { getBufferEffects(*this, effects); }

static LogicalResult verifyPostOps(ConvOp op) {
  if (!op.getEpilogue().empty() || op.getFinish()) {
    if (op.getScales() || op.getBias() || op.getSumScale() ||
        op.getActivation() || op.getMin() || op.getMax() ||
        op.getZeroPoint() != 0)
      return op.emitOpError("has both an epilogue and post-ops");
    return success();
  }
  ShapedType result = op.getInit().getType();
  if (!op.getScales() || !op.getBias() || result.getElementType().isInteger(16))
    return op.emitOpError("needs an epilogue, or else 'scales', 'bias' and a "
                          "result of 8 or 32 bits");
  if (!llvm::all_equal({result.getShape().back(), op.getScalesAttr().getSize(),
                        op.getBiasAttr().getSize()}))
    return op.emitOpError("has channel or batch sizes that do not match");
  return success();
}

LogicalResult ConvOp::verifyRegions() {
  return getFinish() ? success() : verifyEpilogue(*this);
}

LogicalResult ConvOp::verify() {
  ArrayRef<int64_t> input = getInput().getType().getShape();
  ArrayRef<int64_t> output = getInit().getType().getShape();
  ArrayRef<int64_t> weights = getWeights().getShapedType().getShape();
  size_t rank = getStrides().size();
  if (rank > 3 || getDilations().size() != rank ||
      getPads().size() != 2 * rank ||
      !llvm::all_equal({input.size(), output.size(), weights.size(), rank + 2}))
    return emitOpError("has shapes and window attributes of different ranks");
  if (getWeights().getElementType() != getInput().getType().getElementType())
    return emitOpError("needs weights of the input's element type");
  int64_t groups = getGroupsAttr().getInt();
  if (groups < 1 || weights.front() % groups != 0 ||
      llvm::is_contained(weights.slice(1, rank), 0))
    return emitOpError("needs a window, and groups that divide its filters");
  if (input.back() != weights.back() * groups ||
      input.front() != output.front() || output.back() != weights.front())
    return emitOpError("has channel or batch sizes that do not match");
  if (failed(verifyPostOps(*this)))
    return failure();

  for (size_t i : llvm::seq(rank)) {
    int64_t stride = getStrides()[i], dilation = getDilations()[i];
    int64_t before = getPads()[i], after = getPads()[rank + i];
    if (std::min(stride, dilation) < 1 || std::min(before, after) < 0 ||
        std::max({stride, dilation, before, after}) > INT32_MAX)
      return emitOpError("has a stride, dilation or pad that is out of range");
    if (ShapedType::isDynamic(input[i + 1]))
      continue;
    int64_t room =
        input[i + 1] + before + after - (weights[i + 1] - 1) * dilation - 1;
    int64_t expected = room < 0 ? 0 : room / stride + 1;
    if (output[i + 1] != expected)
      return emitOpError() << "has " << output[i + 1] << " outputs on axis "
                           << i + 1 << ", expected " << expected;
  }
  return success();
}

LogicalResult MatMulOp::verifyRegions() { return verifyEpilogue(*this); }
bool MatMulOp::readsInit() { return readsOldResult(*this); }
void MatMulOp::getEffects(Effects &effects) {
  getBufferEffects(*this, effects);
}

LogicalResult MatMulOp::verify() {
  ArrayRef<int64_t> lhs = getLhs().getType().getShape();
  SmallVector<int64_t> rhs(getRhs().getType().getShape());
  if (getRhsTransposed() && rhs.size() == 3)
    std::swap(rhs[1], rhs[2]);
  if (lhs.size() != 3 || rhs.size() != 3 || lhs[0] != rhs[0] ||
      lhs[2] != rhs[1] ||
      !getInit().getType().getShape().equals({lhs[0], lhs[1], rhs[2]}))
    return emitOpError("needs shapes BxMxK, BxKxN and BxMxN");
  Type element = getLhs().getType().getElementType();
  if (element != getRhs().getType().getElementType() ||
      (getEpilogue().empty() && getInit().getType().getElementType() !=
                                    LayerOpInterface(*this).getSumType()))
    return emitOpError("needs all floats, or bytes and a 32-bit result");
  if (element.isF32() && getRhsTransposed() && getGenerated())
    return emitOpError("takes only bytes transposed on the CPU");
  return success();
}

LogicalResult AttentionOp::verifyRegions() { return verifyEpilogue(*this); }
bool AttentionOp::readsInit() { return readsOldResult(*this); }
void AttentionOp::getEffects(Effects &effects) {
  getBufferEffects(*this, effects);
}

SmallVector<int64_t> AttentionOp::getAxesOf(OpOperand &operand) {
  unsigned position = operand.getOperandNumber();
  if (!getAxes() || (position >= 3 && !isDpsInit(&operand)))
    return llvm::to_vector(llvm::seq(getInit().getType().getRank()));
  return llvm::to_vector(
      cast<DenseI64ArrayAttr>(getAxesAttr()[std::min(position, 3U)])
          .asArrayRef());
}

SmallVector<int64_t> AttentionOp::getOrderedShape(OpOperand &operand) {
  return applyPermutation(cast<ShapedType>(operand.get().getType()).getShape(),
                          getAxesOf(operand));
}

static LogicalResult verifyAxes(AttentionOp op) {
  int64_t rank = op.getInit().getType().getRank();
  if (rank < 2 || llvm::any_of(
                      op.getOperandTypes(),
                      [&](Type type) {
                        auto shaped = cast<ShapedType>(type);
                        return shaped.getRank() != rank ||
                               llvm::is_contained(shaped.getShape(), 0);
                      }))
    return op.emitOpError("needs matrices of one rank that are not empty");
  auto keepsRows = [&](ArrayRef<int64_t> axes) {
    return static_cast<int64_t>(axes.size()) == rank &&
           isPermutationVector(axes) && axes.back() == rank - 1;
  };
  if (ArrayAttr axes = op.getAxesAttr();
      axes && (axes.size() != 4 ||
               !llvm::all_of(axes.getAsRange<DenseI64ArrayAttr>(), keepsRows)))
    return op.emitOpError("needs four permutations that keep the last axis");
  return success();
}

LogicalResult AttentionOp::verify() {
  if (failed(verifyAxes(*this)))
    return failure();
  SmallVector<int64_t> result = getOrderedShape(getInitMutable());
  int64_t rows = result.end()[-2],
          depth = getQuery().getType().getShape().back();
  int64_t keys = getOrderedShape(getKeyMutable()).end()[-2];
  auto fits = [&](OpOperand &operand, int64_t height, int64_t width) {
    SmallVector<int64_t> shape = getOrderedShape(operand);
    bool isMask = operand.getOperandNumber() >= 3;
    auto is = [&](int64_t size, int64_t whole) {
      return size == whole || (isMask && size == 1);
    };
    return is(shape.end()[-2], height) && is(shape.back(), width) &&
           llvm::equal(ArrayRef(shape).drop_back(2),
                       ArrayRef(result).drop_back(2),
                       [](int64_t size, int64_t whole) {
                         return size == 1 || size == whole ||
                                (size > 0 && whole > 0 && whole % size == 0);
                       });
  };
  if (!fits(getQueryMutable(), rows, depth) ||
      !fits(getKeyMutable(), keys, depth) ||
      !fits(getValueMutable(), keys, result.back()) ||
      !llvm::all_of(getMasksMutable(),
                    [&](OpOperand &mask) { return fits(mask, rows, keys); }))
    return emitOpError("needs shapes MxD, NxD, NxE, MxN for masks, and MxE");
  auto isFloat = [](Value buffer) {
    return getElementTypeOrSelf(buffer).isF32();
  };
  if (getElementTypeOrSelf(getQuery()) != getElementTypeOrSelf(getKey()) ||
      isFloat(getValue()) == getLevels().has_value() ||
      (getEpilogue().empty() && !isFloat(getInit())))
    return emitOpError(
        "needs a query and a key of one type, 'levels' with a "
        "value of integers only, and an epilogue or a float result");
  return success();
}

LogicalResult BlockDenseOp::verifyRegions() { return verifyEpilogue(*this); }
bool BlockDenseOp::readsInit() { return readsOldResult(*this); }
void BlockDenseOp::getEffects(Effects &effects) {
  getBufferEffects(*this, effects);
}

LogicalResult BlockDenseOp::verify() {
  ArrayRef<int64_t> input = getInput().getType().getShape();
  ArrayRef<int64_t> result = getInit().getType().getShape();
  if (input.size() != 2 || result.size() != 2 || input[0] != result[0] ||
      (getEpilogue().empty() && !getElementTypeOrSelf(getInit()).isF32()))
    return emitOpError("needs two matrices with the same number of rows, and "
                       "an epilogue or a float result");
  qnn::BlockFormat format{result[1], input[1], getBitsAttr().getInt(),
                          getBlockSizeAttr().getInt()};
  int64_t panels = llvm::divideCeilSigned(format.rows, kPanelRows);
  auto describesBlocks = [&](Value table) {
    return !table || cast<ShapedType>(table.getType())
                         .getShape()
                         .equals({panels, format.countBlocks(), kPanelRows});
  };
  if (!format.isValid() || !describesBlocks(getScales()) ||
      !describesBlocks(getZeroPoints()) ||
      !getValues().getType().getShape().equals(
          {panels, format.getRowBytes() / kStepBytes, kPanelRows, kStepBytes}))
    return emitOpError("needs weights that fit its bits and block size");
  return success();
}

bool RecurrentOp::readsInit() { return false; }
void RecurrentOp::getEffects(Effects &effects) {
  getBufferEffects(*this, effects);
}

LogicalResult RecurrentOp::verify() {
  ShapedType weights = getWeights().getShapedType();
  const qnn::Cell *cell = qnn::findCell(weights.getShape());
  if (!cell || getGates().getType().getRank() != 3 ||
      !llvm::all_equal({cell->activations, getAlphasAttr().getSize(),
                        getBetasAttr().getSize(),
                        static_cast<int64_t>(getActivations().size())}) ||
      !llvm::all_of(getActivations().getAsValueRange<StringAttr>(),
                    qnn::findGateFunction))
    return emitOpError("needs the shapes and activations of a qnn.recurrent");
  if (weights.getElementType().isInteger(8)
          ? getScalesAttr().getSize() != weights.getDimSize(0)
          : !weights.getElementType().isF32())
    return emitOpError("needs float weights, or bytes with a scale per row");
  return success();
}

bool LoopsOp::readsInit() { return getUpdates(); }
void LoopsOp::getEffects(Effects &effects) { getBufferEffects(*this, effects); }

LogicalResult LoopsOp::verify() {
  if (!Size::parse(getJobs()) || !qnn::readSizes(getScratch()))
    return emitOpError("needs formulas for its jobs and its scratch");
  TypeRange arguments = getBody().getArgumentTypes();
  if (arguments.size() != getNumOperands() + getScratch().size() + 1 ||
      !llvm::all_of(arguments.drop_back(), llvm::IsaPred<MemRefType>) ||
      !arguments.back().isIndex())
    return emitOpError("needs a body that takes its buffers and a job");
  return success();
}

bool ShuffleOp::readsInit() { return false; }
void ShuffleOp::getEffects(Effects &effects) {
  getBufferEffects(*this, effects);
}

LogicalResult ShuffleOp::verify() {
  ShapedType input = getInput().getType(), output = getInit().getType();
  if (input.getRank() < 2 || output.getRank() != input.getRank() ||
      input.getElementType() != output.getElementType() ||
      input.getShape().drop_back() != output.getShape().drop_back())
    return emitOpError("needs rows that differ in their length alone");
  if (getIndicesAttr().getSize() != output.getShape().back() ||
      llvm::any_of(getIndices(), [&](int64_t index) {
        return index < 0 || index >= input.getShape().back();
      }))
    return emitOpError("needs an index into a row for each result of that row");
  return success();
}

LogicalResult LaunchOp::verifySymbolUses(SymbolTableCollection &symbols) {
  auto task = symbols.lookupNearestSymbolFrom<FunctionOpInterface>(
      *this, getTaskAttr());
  SmallVector<Type> expected(getBuffers().getTypes());
  expected.append(2, IndexType::get(getContext()));
  if (!task || !task.getArgumentTypes().equals(expected))
    return emitOpError("needs a task that takes its buffers and two indices");
  return success();
}

LogicalResult GraphOp::verify() {
  bool isOpen = getSizes() != nullptr;
  size_t numPorts = getInputs().size() + getOutputs().size();
  if (isOpen != getPortBytes().has_value() ||
      (isOpen && getPortBytes()->size() != numPorts))
    return emitOpError("needs 'sizes' and the bytes of all ports, or neither");
  SmallVector<Type> types(getOperands().take_front(numPorts).getTypes());
  for (ElementsAttr constant : getConstants().getAsRange<ElementsAttr>())
    types.push_back(constant.getType());
  SmallVector<int64_t> sizes;
  for (Type type : types) {
    auto buffer = cast<ShapedType>(type);
    if (!buffer.getElementType().isIntOrFloat())
      return emitOpError("needs buffers of integers or floats");
    sizes.push_back(buffer.getNumElements() *
                    llvm::divideCeil(buffer.getElementTypeBitWidth(), 8));
  }
  if (getArenaBytesAttr().getInt() < 0 && !isOpen)
    return emitOpError("has an arena of negative size");
  sizes.insert(sizes.begin() + numPorts, getArenaBytesAttr().getInt());

  auto areAddresses = [&](ArrayRef<int64_t> numbers) {
    for (size_t i = 0; i < numbers.size(); i += 2)
      if (i + 1 == numbers.size() || numbers[i] < (isOpen ? -1 : 0) ||
          numbers[i] >= static_cast<int64_t>(sizes.size()) ||
          (!isOpen &&
           (numbers[i + 1] < 0 || numbers[i + 1] > sizes[numbers[i]])))
        return false;
    return true;
  };
  if (getLaunches().size() != getKernels().size() ||
      getFlags().size() != 2 * getMessages().size() ||
      !areAddresses(getFlags()))
    return emitOpError("needs a launch per kernel, and an address per message");
  for (ArrayRef<int64_t> launch : getLaunches().getAsRange<DenseI64ArrayAttr>())
    if (launch.size() < kLaunchSizes || (launch[0] < 1 && !isOpen) ||
        launch[1] < 1 || launch[2] < 0 ||
        !areAddresses(launch.drop_front(kLaunchSizes)))
      return emitOpError("needs three sizes and then addresses in each launch");
  if (getDetails() && getDetails()->size() != getKernels().size())
    return emitOpError("needs details for every launch, or for none");
  return success();
}

} // namespace qopt::kernel
