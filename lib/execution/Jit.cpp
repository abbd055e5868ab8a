#include "lib/execution/Jit.h"

#include "dialects/qnn/Elements.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/ExecutionEngine/ExecutionEngine.h"
#include "mlir/ExecutionEngine/OptUtils.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "llvm/ExecutionEngine/Orc/JITTargetMachineBuilder.h"
#include "llvm/Support/TargetSelect.h"

using namespace mlir;

namespace qopt {

void registerJitTranslations(DialectRegistry &registry) {
  registerBuiltinDialectTranslation(registry);
  registerLLVMDialectTranslation(registry);
}

/// Makes blobs external symbols. LLVM would copy them several times over.
static void bindBlobs(ModuleOp module, llvm::StringMap<const void *> &symbols) {
  for (auto global : module.getOps<LLVM::GlobalOp>()) {
    auto blob =
        dyn_cast_if_present<DenseResourceElementsAttr>(global.getValueOrNull());
    if (!blob)
      continue;
    symbols[global.getSymName()] = qnn::getRawBytes(blob).data();
    global.removeValueAttr();
    global.setAlignment(1);
    global.setLinkage(LLVM::Linkage::External);
    global.setDsoLocal(false);
  }
}

static llvm::Expected<std::unique_ptr<ExecutionEngine>>
createEngine(ModuleOp module, Jit::Effort effort) {
  llvm::InitializeNativeTarget();
  llvm::InitializeNativeTargetAsmPrinter();
  auto host = llvm::orc::JITTargetMachineBuilder::detectHost();
  if (!host)
    return host.takeError();
  bool optimize = effort == Jit::Effort::RunOften;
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

llvm::Expected<std::unique_ptr<Jit>>
Jit::compile(ModuleOp module, StringRef entry, Effort effort,
             llvm::StringMap<const void *> symbols) {
  bindBlobs(module, symbols);
  auto engine = createEngine(module, effort);
  if (!engine)
    return engine.takeError();
  std::unique_ptr<Jit> jit(new Jit());
  jit->engine = std::move(*engine);
  jit->engine->registerSymbols([&](llvm::orc::MangleAndInterner intern) {
    llvm::orc::SymbolMap map;
    for (const auto &[name, address] : symbols)
      map[intern(name)] = {llvm::orc::ExecutorAddr::fromPtr(address),
                           llvm::JITSymbolFlags::Exported};
    return map;
  });

  void *load = nullptr, *size = nullptr;
  auto lookup = [&](const char *suffix) {
    return jit->engine->lookup((entry + suffix).str());
  };
  if (auto error = jit->engine->lookupPacked(entry).moveInto(jit->packedEntry))
    return error;
  if (auto error = lookup(runtime::kLoadSuffix).moveInto(load))
    return error;
  if (auto error = lookup(runtime::kArenaSuffix).moveInto(size))
    return error;
  jit->loadFunction = reinterpret_cast<void (*)(runtime::Context *)>(load);
  int64_t bytes = *static_cast<int64_t *>(size);
  jit->arena =
      std::aligned_alloc(runtime::kAlignment, bytes + runtime::kAlignment);
  if (!jit->arena)
    return llvm::createStringError("out of memory for " + Twine(bytes) +
                                   " bytes of intermediate tensors");
  return jit;
}

Jit::~Jit() { std::free(arena); }

void Jit::run(ArrayRef<const void *> buffers, void *context) {
  argumentAddresses.clear();
  for (const void *const &buffer : buffers)
    argumentAddresses.push_back(
        const_cast<void *>(static_cast<const void *>(&buffer)));
  argumentAddresses.push_back(static_cast<void *>(&arena));
  argumentAddresses.push_back(static_cast<void *>(&context));
  packedEntry(argumentAddresses.data());
}

} // namespace qopt
