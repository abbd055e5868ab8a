#include "lib/jit/Jit.h"

#include "lib/jit/Codegen.h"
#include "lib/jit/Optimize.h"
#include "lib/runtime/CpuQuota.h"

#include "mlir/Target/LLVMIR/Export.h"
#include "llvm/Bitcode/BitcodeReader.h"
#include "llvm/Bitcode/BitcodeWriter.h"
#include "llvm/ExecutionEngine/Orc/AbsoluteSymbols.h"
#include "llvm/ExecutionEngine/Orc/CompileUtils.h"
#include "llvm/ExecutionEngine/Orc/LLJIT.h"
#include "llvm/Support/ThreadPool.h"
#include "llvm/Transforms/Utils/SplitModule.h"

using namespace mlir;
namespace orc = llvm::orc;

namespace qopt {

using Object = std::unique_ptr<llvm::MemoryBuffer>;

/// This is most of the time of a start, so the cores share it.
static std::vector<Object> generateObjects(llvm::Module &code,
                                           orc::JITTargetMachineBuilder &host,
                                           llvm::OptimizationLevel level) {
  auto generate = [&](llvm::Module &part) {
    auto machine = llvm::cantFail(host.createTargetMachine());
    optimize(part, *machine, level);
    return llvm::cantFail(orc::SimpleCompiler(*machine)(part));
  };
  constexpr size_t kFunctionsPerPart = 16;
  int cores = runtime::limitToCpuQuota(
      static_cast<int>(llvm::hardware_concurrency().compute_thread_count()));
  std::vector<Object> objects(
      std::clamp<size_t>(code.size() / kFunctionsPerPart, 1, cores));
  if (objects.size() == 1) {
    objects.front() = generate(code);
    return objects;
  }
  llvm::DefaultThreadPool pool;
  Object *next = objects.data();
  auto start = [&](std::unique_ptr<llvm::Module> part) {
    // A context serves one thread, so the part moves to another as bitcode.
    std::string bitcode;
    llvm::raw_string_ostream stream(bitcode);
    llvm::WriteBitcodeToFile(*part, stream);
    pool.async([&, bitcode = std::move(bitcode), object = next++] {
      llvm::LLVMContext context;
      *object = generate(
          *llvm::cantFail(llvm::parseBitcodeFile({bitcode, "part"}, context)));
    });
  };
  llvm::SplitModule(code, objects.size(), start, /*PreserveLocals=*/false,
                    /*RoundRobin=*/true);
  pool.wait();
  return objects;
}

llvm::Expected<MachineCode> generateCode(ModuleOp module, JitEffort effort,
                                         ArrayRef<StringRef> excludedFeatures) {
  auto blobs = detachBlobs(module);
  initializeNativeTarget();
  auto host = orc::JITTargetMachineBuilder::detectHost();
  if (!host)
    return host.takeError();
  for (StringRef feature : excludedFeatures)
    host->getFeatures().AddFeature(feature, /*Enable=*/false);
  bool runsOften = effort == JitEffort::RunOften;
  host->setRelocationModel(llvm::Reloc::PIC_)
      .setCodeModel(llvm::CodeModel::Small)
      .setCodeGenOptLevel(runsOften ? llvm::CodeGenOptLevel::Default
                                    : llvm::CodeGenOptLevel::None);
  auto machine = host->createTargetMachine();
  if (!machine)
    return machine.takeError();

  llvm::LLVMContext context;
  std::unique_ptr<llvm::Module> code = translateModuleToLLVMIR(module, context);
  if (!code)
    return llvm::createStringError("cannot translate the model to LLVM IR");
  code->setTargetTriple((*machine)->getTargetTriple());
  code->setDataLayout((*machine)->createDataLayout());

  return MachineCode{generateObjects(*code, *host,
                                     runsOften ? llvm::OptimizationLevel::O2
                                               : llvm::OptimizationLevel::O1),
                     std::move(blobs)};
}

llvm::Expected<JitProgram> linkInMemory(const MachineCode &code,
                                        StringRef entry) {
  initializeNativeTarget();
  std::unique_ptr<orc::LLJIT> engine;
  if (llvm::Error error = orc::LLJITBuilder()
                              .setPlatformSetUp(orc::setUpInactivePlatform)
                              .create()
                              .moveInto(engine))
    return error;
  for (const Object &object : code.objects)
    if (llvm::Error error = engine->addObjectFile(
            llvm::MemoryBuffer::getMemBufferCopy(object->getBuffer())))
      return error;
  orc::SymbolMap constants;
  for (auto [name, bytes] : code.blobs)
    constants[engine->mangleAndIntern(name)] = {
        orc::ExecutorAddr::fromPtr(bytes.data()),
        llvm::JITSymbolFlags::Exported};
  if (llvm::Error error = engine->getMainJITDylib().define(
          orc::absoluteSymbols(std::move(constants))))
    return error;

  auto lookup = [&](const char *suffix, auto &pointer) {
    auto address = engine->lookup((entry + suffix).str());
    if (address)
      pointer = address->template toPtr<std::decay_t<decltype(pointer)>>();
    return address.takeError();
  };
  runtime::Program program = {};
  if (llvm::Error error = lookup(runtime::kLoadSuffix, program.load))
    return error;
  if (llvm::Error error = lookup(runtime::kRunSuffix, program.run))
    return error;
  if (llvm::Error error = lookup(runtime::kArenaSuffix, program.arenaBytes))
    return error;
  const runtime::SizeTable *sizes = nullptr;
  consumeError(lookup(runtime::kSizesSuffix, sizes));
  return JitProgram{program, std::move(engine), sizes};
}

llvm::Expected<JitProgram> compileInMemory(ModuleOp module, StringRef entry,
                                           JitEffort effort) {
  llvm::Expected<MachineCode> code = generateCode(module, effort);
  if (!code)
    return code.takeError();
  return linkInMemory(*code, entry);
}

} // namespace qopt
