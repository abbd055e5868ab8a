#include "lib/jit/Optimize.h"

#include "llvm/Analysis/LoopInfo.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Module.h"
#include "llvm/Passes/PassBuilder.h"

namespace qopt {

static bool needsOnlyTidying(const llvm::Function &function) {
  return function.hasOptNone() ||
         llvm::any_of(llvm::instructions(function),
                      [](const llvm::Instruction &instruction) {
                        return instruction.getType()->isVectorTy();
                      });
}

static const llvm::Function *findFunction(const llvm::Any &unit) {
  if (const auto *loop = llvm::any_cast<const llvm::Loop *>(&unit))
    return (*loop)->getHeader()->getParent();
  const auto *function = llvm::any_cast<const llvm::Function *>(&unit);
  return function ? *function : nullptr;
}

void optimize(llvm::Module &module, llvm::TargetMachine &machine,
              llvm::OptimizationLevel level) {
  llvm::DenseSet<const llvm::Function *> finished;
  llvm::PassInstrumentationCallbacks callbacks;
  callbacks.registerShouldRunOptionalPassCallback(
      [&](llvm::StringRef, const llvm::Any &unit) {
        return !finished.contains(findFunction(unit));
      });
  llvm::PipelineTuningOptions tuning;
  tuning.SLPVectorization = true;
  llvm::PassBuilder builder(&machine, tuning, std::nullopt, &callbacks);
  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager components;
  llvm::ModuleAnalysisManager modules;
  builder.registerLoopAnalyses(loops);
  builder.registerFunctionAnalyses(functions);
  builder.registerCGSCCAnalyses(components);
  builder.registerModuleAnalyses(modules);
  builder.crossRegisterProxies(loops, functions, components, modules);

  llvm::FunctionPassManager tidy;
  llvm::cantFail(builder.parsePassPipeline(
      tidy, "early-cse,instcombine<no-verify-fixpoint>,simplifycfg,"
            "loop-mssa(loop-rotate,licm),early-cse<memssa>"));
  for (llvm::Function &function : module)
    if (!function.isDeclaration() && needsOnlyTidying(function)) {
      tidy.run(function, functions);
      finished.insert(&function);
    }
  builder.buildPerModuleDefaultPipeline(level).run(module, modules);
}

} // namespace qopt
