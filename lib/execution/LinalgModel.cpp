#include "lib/execution/LinalgModel.h"

#include "lib/execution/Transform.h"
#include "passes/raise/Passes.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MLProgram/IR/MLProgram.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Tosa/IR/TosaOps.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace qopt {

void registerLinalgDialects(DialectRegistry &registry) {
  registry
      .insert<affine::AffineDialect, bufferization::BufferizationDialect,
              cf::ControlFlowDialect, linalg::LinalgDialect,
              memref::MemRefDialect, ml_program::MLProgramDialect,
              scf::SCFDialect, tensor::TensorDialect, vector::VectorDialect>();
  // Its lowering leaves shapes that nothing uses.
  registry.insert<tosa::TosaDialect>();
}

static bool holds(Operation *root, function_ref<bool(linalg::LinalgOp)> fits) {
  return root
      ->walk([&](linalg::LinalgOp op) {
        return fits(op) ? WalkResult::interrupt() : WalkResult::advance();
      })
      .wasInterrupted();
}

static bool hasLayers(func::FuncOp function) {
  return holds(function, [](linalg::LinalgOp op) {
    return linalg::isaContractionOpInterface(op) ||
           linalg::isaConvolutionOpInterface(op);
  });
}

LogicalResult raiseLinalgModel(ModuleOp module) {
  if (!holds(module, [](linalg::LinalgOp) { return true; }))
    return success();
  auto functions = llvm::to_vector(module.getOps<func::FuncOp>());
  if (functions.size() > 1)
    llvm::erase_if(functions,
                   [](func::FuncOp function) { return !hasLayers(function); });
  if (functions.size() != 1)
    return emitError(module.getLoc())
           << "expected one function with convolutions or matrix products, but "
              "found "
           << functions.size();
  func::FuncOp model = functions.front();
  if (auto uses = SymbolTable::getSymbolUses(&model.getBody());
      uses && !uses->empty())
    return emitError(uses->begin()->getUser()->getLoc())
           << "a model cannot refer to " << uses->begin()->getSymbolRef()
           << "; inline it";
  for (Operation &op : llvm::make_early_inc_range(*module.getBody()))
    if (&op != model)
      op.erase();
  model.setPublic();
  return transform(module, [](OpPassManager &pm) {
    pm.addPass(createRaiseLinalgPass({/*strict=*/true}));
  });
}

} // namespace qopt
