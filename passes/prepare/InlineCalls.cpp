#include "dialects/qnn/Annotations.h"
#include "dialects/qnn/Limits.h"
#include "dialects/qnn/QnnOps.h"
#include "dialects/qnn/Source.h"
#include "passes/prepare/Passes.h"
#include "passes/prepare/UniqueNames.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Transforms/Passes.h"

using namespace mlir;

namespace qopt {
#define GEN_PASS_DEF_INLINECALLSPASS
#include "passes/prepare/Passes.h.inc"

namespace {
/// Inlines the calls of one function, outermost first.
class CallInliner {
public:
  CallInliner(func::FuncOp function, const SymbolTable &symbols)
      : function(function), symbols(symbols), names(function) {}

  LogicalResult run() { return inlineWithin(function, "", 0); }

private:
  LogicalResult inlineWithin(Operation *root, StringRef path, int depth) {
    SmallVector<func::CallOp> calls;
    root->walk([&](func::CallOp call) { calls.push_back(call); });
    return success(llvm::all_of(calls, [&](func::CallOp call) {
      return succeeded(inlineCall(call, path, depth));
    }));
  }

  LogicalResult inlineCall(func::CallOp call, StringRef outer, int depth) {
    auto callee = symbols.lookup<func::FuncOp>(call.getCallee());
    if (!callee || !callee.getBody().hasOneBlock())
      return success();
    if (callee == function || depth >= qnn::kMaxNesting)
      return emitError(call.getLoc())
             << "the model's functions form a cycle, or nest deeper than the "
                "limit of "
             << qnn::kMaxNesting;
    if (callee->hasAttr(qnn::kRecipeAttr))
      return emitError(callee.getLoc())
             << "a function that is inlined cannot have its own '"
             << qnn::kRecipeAttr << "'; put it on the ops";

    std::string path = makePath(call, outer);
    OpBuilder b(call);
    IRMapping mapping;
    mapping.map(callee.getArguments(), call.getOperands());
    SmallVector<Operation *> copies;
    for (Operation &op : callee.front().without_terminator())
      copies.push_back(b.clone(op, mapping));
    call.replaceAllUsesWith(llvm::map_to_vector(
        callee.front().getTerminator()->getOperands(),
        [&](Value result) { return mapping.lookup(result); }));
    numOps += static_cast<int64_t>(copies.size());
    if (numOps > qnn::kMaxNodes)
      return emitError(call.getLoc())
             << "the model has more nodes than the limit of " << qnn::kMaxNodes;
    call.erase();

    for (Operation *op : copies) {
      if (!isa<func::CallOp>(op))
        qualify(op, path);
      if (failed(inlineWithin(op, path, depth + 1)))
        return failure();
    }
    return success();
  }

  std::string makePath(func::CallOp call, StringRef outer) {
    auto label = call->getAttrOfType<StringAttr>(qnn::kNameAttr);
    std::string stem = (outer + (label ? label : call.getCallee())).str();
    std::string path = stem;
    while (!paths.try_emplace(path, 0).second)
      path = stem + "_" + std::to_string(++paths[stem]);
    return path + "/";
  }

  void qualify(Operation *op, StringRef path) {
    if (auto node = dyn_cast<NameLoc>(op->getLoc()))
      op->setLoc(NameLoc::get(
          StringAttr::get(op->getContext(), path + node.getName().strref()),
          node.getChildLoc()));
    for (Value result : op->getResults()) {
      if (StringAttr name = qnn::getTensorName(result))
        names.assign(result, (path + name.strref()).str());
      else if (isa<qnn::ShapeInferenceOpInterface>(op) &&
               !isa<qnn::ConstantOp>(op))
        names.assign(result, (path + op->getName().stripDialect()).str());
    }
  }

  func::FuncOp function;
  const SymbolTable &symbols;
  UniqueNames names;
  /// Every path in use, with the last suffix tried on it.
  llvm::StringMap<unsigned> paths;
  int64_t numOps = 0;
};

struct InlineCallsPass final : impl::InlineCallsPassBase<InlineCallsPass> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    SymbolTable symbols(module);
    SetVector<Operation *> callees;
    module.walk([&](func::CallOp call) {
      if (Operation *callee = symbols.lookup(call.getCallee()))
        callees.insert(callee);
    });
    if (callees.empty())
      return markAllAnalysesPreserved();

    qnn::unsealSources(module);
    // Callees are copied as they were written, so they come last.
    auto functions = llvm::to_vector(module.getOps<func::FuncOp>());
    std::stable_partition(
        functions.begin(), functions.end(),
        [&](func::FuncOp function) { return !callees.contains(function); });
    for (func::FuncOp function : functions)
      if ((function.isPublic() || !callees.contains(function)) &&
          failed(CallInliner(function, symbols).run()))
        return signalPassFailure();

    OpPassManager cleanup(ModuleOp::getOperationName());
    cleanup.addPass(createSymbolDCEPass());
    if (failed(runPipeline(cleanup, module)))
      return signalPassFailure();
    qnn::sealSources(module);
  }
};
} // namespace
} // namespace qopt
