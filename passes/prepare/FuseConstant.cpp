#include "dialects/qnn/Builders.h"
#include "dialects/qnn/Recipe.h"
#include "lib/jit/Codegen.h"
#include "lib/jit/Jit.h"
#include "lib/runtime/Memory.h"
#include "passes/cpu/Passes.h"
#include "passes/lower/Passes.h"
#include "passes/prepare/ConstantValues.h"
#include "passes/prepare/Passes.h"
#include "passes/quantize/Passes.h"
#include "passes/quantize/Qdq.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/Pass/PassManager.h"

using namespace mlir;

namespace qopt {
#define GEN_PASS_DEF_FUSECONSTANTPASS
#include "passes/prepare/Passes.h.inc"

namespace {
constexpr StringLiteral kEntry = "constants";
/// Memory for results, which a pad or a broadcast can make of any size.
constexpr double kMaxResultBytes = 0x1p34;

void buildEvaluation(OpPassManager &pm) {
  pm.addPass(createInsertRequantizePass());
  buildCpuLowering(pm, {/*useKernels=*/false, /*useThreads=*/false});
}

/// Reshapes and shape arithmetic fold by hand, with no copy and no compiler.
void foldByHand(func::FuncOp function) {
  IRRewriter rewriter(function.getContext());
  function.walk([&](qnn::ShapeInferenceOpInterface op) {
    SmallVector<Value> folded;
    rewriter.setInsertionPoint(op);
    if (llvm::all_of(op->getOperands(), qnn::getConstant) &&
        succeeded(rewriter.tryFold(op, folded)) && !folded.empty())
      rewriter.replaceOp(op, folded);
  });
}

OwningOpRef<ModuleOp> buildProgram(func::FuncOp function,
                                   const ConstantValues &constants,
                                   ValueRange results) {
  ImplicitLocOpBuilder b(function.getLoc(), function.getContext());
  OwningOpRef<ModuleOp> module = ModuleOp::create(b.getLoc());
  b.setInsertionPointToEnd(module->getBody());
  auto program = func::FuncOp::create(
      b, kEntry, b.getFunctionType({}, results.getTypes()));
  b.setInsertionPointToEnd(program.addEntryBlock());
  IRMapping mapping;
  function.walk([&](qnn::ShapeInferenceOpInterface op) {
    if (constants.containsResultsOf(op))
      b.clone(*op, mapping);
  });
  func::ReturnOp::create(b, llvm::map_to_vector(results, [&](Value result) {
                           return mapping.lookup(result);
                         }));
  qnn::eraseDeadOps(program.front());
  return module;
}

LogicalResult lower(ModuleOp program) {
  PassManager pm(program.getContext());
  buildEvaluation(pm);
  return pm.run(program);
}

/// Stands in for the runtime, of which constants need only the checks.
struct CheckingHost : runtime::Host {
  CheckingHost() : Host() {
    check = [](Host *host, int64_t holds, const char *message) {
      const char *&first = static_cast<CheckingHost *>(host)->failure;
      if (!holds && !first)
        first = message;
    };
  }

  const char *failure = nullptr;
};

LogicalResult evaluate(OwningOpRef<ModuleOp> program, ValueRange results) {
  Location loc = program->getLoc();
  if (failed(lower(*program)))
    return failure();
  auto jit = compileInMemory(*program, kEntry, JitEffort::RunOnce);
  if (!jit)
    return emitError(loc) << "cannot evaluate constants: "
                          << toString(jit.takeError());

  std::vector<AsmResourceBlob> blobs;
  SmallVector<const void *> buffers;
  for (Value result : results) {
    blobs.push_back(qnn::allocateBlob(qnn::getTensorType(result)));
    buffers.push_back(blobs.back().getData().data());
  }
  runtime::AlignedMemory arena =
      runtime::allocateAligned(*jit->program.arenaBytes);
  if (!arena)
    return emitError(loc, "cannot evaluate constants: out of memory");
  CheckingHost host;
  jit->program.run(buffers.data(), arena.get(), &host);
  if (host.failure)
    return emitError(UnknownLoc::get(loc.getContext()), host.failure);

  for (auto [result, blob] : llvm::zip(results, blobs)) {
    RankedTensorType type = qnn::getTensorType(result);
    RankedTensorType stored =
        qnn::isQuantized(type) ? type.clone(qnn::getStorageType(type)) : type;
    OpBuilder b(result.getDefiningOp());
    result.replaceAllUsesWith(qnn::ConstantOp::create(
        b, result.getLoc(), type, qnn::makeElements(stored, std::move(blob))));
  }
  return success();
}

/// Lets a change of layout fold into the integers of a dequantized constant.
void transposeBeforeDequantizing(func::FuncOp function) {
  ConstantValues constants(function);
  function.walk([&](qnn::TransposeOp op) {
    auto dequantize = op.getInput().getDefiningOp<qnn::DequantizeOp>();
    if (!dequantize || !constants.contains(op))
      return;
    OpBuilder b(op);
    Value stored = qnn::TransposeOp::create(
        b, op.getLoc(),
        qnn::permuteType(dequantize.getInput().getType(), op.getPermutation()),
        dequantize.getInput(), op.getPermutation());
    op.replaceAllUsesWith(
        qnn::convertElements(b, op.getLoc(), stored, b.getF32Type()));
    op.erase();
    if (dequantize.use_empty())
      dequantize.erase();
  });
}

/// The axis of `to` that has the same elements as `axis` of `from`, if any.
std::optional<int64_t> findReshapedAxis(ArrayRef<int64_t> from,
                                        ArrayRef<int64_t> to, int64_t axis) {
  for (int64_t other : llvm::seq<int64_t>(to.size()))
    if (to[other] == from[axis] &&
        ShapedType::getNumElements(to.take_front(other)) ==
            ShapedType::getNumElements(from.take_front(axis)))
      return other;
  return std::nullopt;
}

/// The same for a reshape, which a transpose of axes of size 1 has become.
void reshapeBeforeDequantizing(qnn::ReshapeOp op) {
  auto dequantize = op.getInput().getDefiningOp<qnn::DequantizeOp>();
  ElementsAttr stored =
      dequantize ? qnn::getConstant(dequantize.getInput()) : nullptr;
  if (!stored || !op.getType().hasStaticShape())
    return;
  ArrayRef<int64_t> shape = op.getType().getShape();
  qnn::QuantParams params = qnn::QuantParams::of(dequantize.getInput());
  if (params.axis) {
    params.axis = findReshapedAxis(stored.getShapedType().getShape(), shape,
                                   *params.axis);
    if (!params.axis)
      return;
  }
  OpBuilder b(op);
  Value reshaped = qnn::ConstantOp::create(
      b, op.getLoc(), op.getType().clone(params.toType(b.getContext())),
      qnn::retypeElements(stored, op.getType().clone(stored.getElementType())));
  op.replaceAllUsesWith(
      qnn::convertElements(b, op.getLoc(), reshaped, b.getF32Type()));
  op.erase();
  if (dequantize.use_empty())
    dequantize.erase();
}

/// Stops taking results at `budget` bytes. Returns whether any are left.
FailureOr<bool> fuseSome(func::FuncOp function, bool keepsScales,
                         double budget) {
  ConstantValues constants(function, [&](Operation *op) {
    return keepsScales && isa<qnn::DequantizeOp>(op);
  });
  auto isConstant = [&](Operation *op) {
    return constants.containsResultsOf(op);
  };
  SmallVector<Operation *> ops;
  SmallVector<Value> results;
  double bytes = 0, sourceBytes = 0;
  bool leavesSome = false;
  function.walk([&](Operation *op) {
    if (!isConstant(op))
      return;
    ops.push_back(op);
    for (Value result : op->getResults()) {
      RankedTensorType type = qnn::getTensorType(result);
      double own = type.hasStaticShape()
                       ? static_cast<double>(qnn::getByteSize(type))
                       : 0;
      bool isUsedByOthers = !llvm::all_of(result.getUsers(), isConstant);
      if (isa<qnn::ConstantOp>(op) &&
          isa<DenseResourceElementsAttr>(qnn::getConstant(result)))
        sourceBytes += own;
      if (isa<qnn::ConstantOp>(op) || !isUsedByOthers)
        continue;
      bytes += own;
      leavesSome |= bytes > budget && !results.empty();
      if (!leavesSome)
        results.push_back(result);
    }
  });
  // The weights of a large model may all change their layout.
  if (bytes - sourceBytes > kMaxResultBytes)
    return emitError(function.getLoc(),
                     "the computed constants would take over 16 GiB");
  if (!results.empty() &&
      failed(evaluate(buildProgram(function, constants, results), results)))
    return failure();
  for (Operation *op : llvm::reverse(ops))
    if (op->use_empty())
      op->erase();
  return leavesSome;
}

LogicalResult fuseConstants(func::FuncOp function, bool keepsScales,
                            bool ownsData = false) {
  constexpr double kPartBytes = 0x1p27;
  if (keepsScales) {
    transposeBeforeDequantizing(function);
    function.walk(reshapeBeforeDequantizing);
  }
  foldByHand(function);
  while (true) {
    FailureOr<bool> leavesSome =
        fuseSome(function, keepsScales, ownsData ? kPartBytes : INFINITY);
    if (failed(leavesSome) || !*leavesSome)
      return leavesSome;
    qnn::releaseUnusedBlobs(function->getParentOp());
  }
}

struct FuseConstantPass final : impl::FuseConstantPassBase<FuseConstantPass> {
  using Base::Base;

  void getDependentDialects(DialectRegistry &registry) const override {
    OpPassManager pm(ModuleOp::getOperationName());
    buildEvaluation(pm);
    pm.getDependentDialects(registry);
    registerCodegenTranslations(registry);
  }

  void runOnOperation() override {
    for (auto function : getOperation().getOps<func::FuncOp>())
      if (failed(fuseConstants(function, keepsScales(function), ownsData)))
        return signalPassFailure();
  }

  /// Integer-only arithmetic rounds the float ops' constants anew.
  bool keepsScales(func::FuncOp function) const {
    if (quantized != QuantizedConstants::Auto)
      return quantized == QuantizedConstants::Keep;
    return cameWithScales(function) &&
           !qnn::Recipe::ofModel(function).integerOnly;
  }
};
} // namespace

LogicalResult fuseConstants(func::FuncOp function) {
  return fuseConstants(function, /*keepsScales=*/false);
}

} // namespace qopt
