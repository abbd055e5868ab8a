#include "lib/execution/Jit.h"

#include "lib/execution/Codegen.h"

#include "mlir/ExecutionEngine/ExecutionEngine.h"
#include "mlir/ExecutionEngine/OptUtils.h"
#include "llvm/ExecutionEngine/Orc/JITTargetMachineBuilder.h"

using namespace mlir;

namespace qopt {

static llvm::Expected<std::unique_ptr<ExecutionEngine>>
createEngine(ModuleOp module, JitEffort effort,
             ArrayRef<StringRef> excludedFeatures) {
  initializeNativeTarget();
  auto host = llvm::orc::JITTargetMachineBuilder::detectHost();
  if (!host)
    return host.takeError();
  for (StringRef feature : excludedFeatures)
    host->getFeatures().AddFeature(feature, /*Enable=*/false);
  bool optimize = effort == JitEffort::RunOften;
  host->setCodeGenOptLevel(optimize ? llvm::CodeGenOptLevel::Default
                                    : llvm::CodeGenOptLevel::None);
  auto machine = host->createTargetMachine();
  if (!machine)
    return machine.takeError();

  auto transformer = makeOptimizingTransformer(optimize ? 2 : 1,
                                               /*sizeLevel=*/0, machine->get());
  ExecutionEngineOptions options;
  options.transformer = transformer;
  options.enableGDBNotificationListener = false;
  options.enablePerfNotificationListener = false;
  return ExecutionEngine::create(module, options, std::move(*machine));
}

llvm::Expected<JitProgram>
compileInMemory(ModuleOp module, StringRef entry, JitEffort effort,
                ArrayRef<StringRef> excludedFeatures) {
  auto blobs = detachBlobs(module);
  std::unique_ptr<ExecutionEngine> engine;
  if (llvm::Error error =
          createEngine(module, effort, excludedFeatures).moveInto(engine))
    return error;
  engine->registerSymbols([&](llvm::orc::MangleAndInterner intern) {
    llvm::orc::SymbolMap map;
    for (auto [name, bytes] : blobs)
      map[intern(name)] = {llvm::orc::ExecutorAddr::fromPtr(bytes.data()),
                           llvm::JITSymbolFlags::Exported};
    return map;
  });

  auto lookup = [&](const char *suffix, auto &pointer) {
    llvm::Expected<void *> address = engine->lookup((entry + suffix).str());
    if (address)
      pointer = reinterpret_cast<std::decay_t<decltype(pointer)>>(*address);
    return address.takeError();
  };
  runtime::Program program = {};
  if (llvm::Error error = lookup(runtime::kLoadSuffix, program.load))
    return error;
  if (llvm::Error error = lookup(runtime::kRunSuffix, program.run))
    return error;
  if (llvm::Error error = lookup(runtime::kArenaSuffix, program.arenaBytes))
    return error;
  return JitProgram{program, std::move(engine)};
}

} // namespace qopt
