#include "passes/gpu/Ptx.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/ExecutionEngine/OptUtils.h"
#include "mlir/Target/LLVMIR/Dialect/GPU/GPUToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/NVVM/NVVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"

#include <mutex>

using namespace mlir;

namespace qopt::simt {

void registerPtxTranslations(DialectRegistry &registry) {
  registerGPUDialectTranslation(registry);
  registerLLVMDialectTranslation(registry);
  registerNVVMDialectTranslation(registry);
}

static std::unique_ptr<llvm::TargetMachine>
createPtxMachine(const Architecture &architecture) {
  static std::once_flag once;
  std::call_once(once, [] {
    LLVMInitializeNVPTXTargetInfo();
    LLVMInitializeNVPTXTarget();
    LLVMInitializeNVPTXTargetMC();
    LLVMInitializeNVPTXAsmPrinter();
  });
  llvm::Triple triple("nvptx64-nvidia-cuda");
  std::string unused;
  // Before PTX 8.4, wgmma takes no unsigned and signed bytes together.
  StringRef features = architecture.hasWarpgroups ? "+ptx84" : "";
  return std::unique_ptr<llvm::TargetMachine>(
      llvm::TargetRegistry::lookupTarget(triple, unused)
          ->createTargetMachine(triple, architecture.name, features, {},
                                std::nullopt));
}

/// LLVM 21 compares the bytes that it unpacks from a word as unsigned, whatever
/// the predicate. The optimizer would undo this, so it comes last.
static void widenSignedByteComparisons(llvm::Module &module) {
  for (llvm::Function &function : module) {
    for (llvm::Instruction &instruction : llvm::instructions(function)) {
      auto *compare = dyn_cast<llvm::ICmpInst>(&instruction);
      if (!compare || !compare->isSigned() ||
          !compare->getOperand(0)->getType()->isIntOrIntVectorTy(8))
        continue;
      llvm::IRBuilder<> b(compare);
      for (llvm::Use &operand : compare->operands())
        operand.set(
            b.CreateSExt(operand, operand->getType()->getWithNewBitWidth(32)));
    }
  }
}

bool lacksPtx(Operation *op) {
  return isa<LLVM::CosOp, LLVM::ExpOp, LLVM::Exp2Op, LLVM::LogOp, LLVM::Log10Op,
             LLVM::Log2Op, LLVM::PowOp, LLVM::SinOp, LLVM::TanOp, LLVM::TanhOp>(
      op);
}

FailureOr<std::string> translateToPtx(gpu::GPUModuleOp kernels,
                                      const Architecture &architecture) {
  WalkResult walked = kernels.walk([](Operation *op) -> WalkResult {
    return lacksPtx(op) ? op->emitOpError("has no PTX instruction") : success();
  });
  if (walked.wasInterrupted())
    return failure();
  llvm::LLVMContext context;
  std::unique_ptr<llvm::Module> module =
      translateModuleToLLVMIR(kernels, context, "qopt");
  if (!module)
    return failure();
  std::unique_ptr<llvm::TargetMachine> machine = createPtxMachine(architecture);
  module->setTargetTriple(machine->getTargetTriple());
  module->setDataLayout(machine->createDataLayout());
  if (llvm::Error error = makeOptimizingTransformer(
          /*optLevel=*/2, /*sizeLevel=*/0, machine.get())(module.get()))
    return emitError(kernels.getLoc(), toString(std::move(error)));
  widenSignedByteComparisons(*module);

  SmallString<0> ptx;
  llvm::raw_svector_ostream os(ptx);
  llvm::legacy::PassManager passes;
  if (machine->addPassesToEmitFile(passes, os, /*DwoOut=*/nullptr,
                                   llvm::CodeGenFileType::AssemblyFile))
    return emitError(kernels.getLoc(), "LLVM cannot write PTX");
  passes.run(*module);
  return std::string(ptx);
}

} // namespace qopt::simt
