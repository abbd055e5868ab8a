// Keeps a generated loop as a loop.

#ifndef QOPT_PASSES_CODEGEN_UNROLLING_H
#define QOPT_PASSES_CODEGEN_UNROLLING_H

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace qopt {

inline void forbidUnrolling(mlir::scf::ForOp loop) {
  mlir::MLIRContext *context = loop.getContext();
  auto unroll = mlir::LLVM::LoopUnrollAttr::get(
      context, /*disable=*/mlir::BoolAttr::get(context, true), {}, {}, {}, {},
      {}, {});
  loop->setAttr("loop_annotation", mlir::LLVM::LoopAnnotationAttr::get(
                                       context, {}, {}, {}, unroll, {}, {}, {},
                                       {}, {}, {}, {}, {}, {}, {}, {}));
}

} // namespace qopt

#endif // QOPT_PASSES_CODEGEN_UNROLLING_H
