#include "lib/execution/Processor.h"

#include "lib/jit/Codegen.h"
#include "lib/runtime/CpuFeatures.h"
#include "lib/runtime/onednn/Features.h"

#include "llvm/MC/MCSubtargetInfo.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"
#include "llvm/TargetParser/Host.h"

#include <mutex>

namespace qopt {
namespace {

struct Family {
  const llvm::Target &getTarget() const {
    initializeNativeTarget();
    static std::once_flag once;
    std::call_once(once, [] {
      LLVMInitializeAArch64TargetInfo();
      LLVMInitializeAArch64Target();
      LLVMInitializeAArch64TargetMC();
      LLVMInitializeAArch64AsmPrinter();
    });
    std::string unused;
    return *llvm::TargetRegistry::lookupTarget(triple, unused);
  }

  /// Null if it has no such model.
  std::unique_ptr<llvm::MCSubtargetInfo> describe(llvm::StringRef model) const {
    auto create = [&](llvm::StringRef name) {
      return std::unique_ptr<llvm::MCSubtargetInfo>(
          getTarget().createMCSubtargetInfo(triple, name, ""));
    };
    return create(baseline)->isCPUStringValid(model) ? create(model) : nullptr;
  }

  llvm::StringLiteral triple, baseline;
  llvm::CodeModel::Model codeModel;
};

// The medium model reaches weights that are over 2 GB from the code.
constexpr Family kX86{"x86_64-unknown-linux-gnu", "x86-64",
                      llvm::CodeModel::Medium};
constexpr Family kArm{"aarch64-unknown-linux-gnu", "generic",
                      llvm::CodeModel::Small};

#define QOPT_LIST_FEATURE(name) name,
constexpr llvm::StringRef kX86Features[] = {
    QOPT_FOR_EACH_CPU_FEATURE(QOPT_LIST_FEATURE)};
#undef QOPT_LIST_FEATURE

std::vector<llvm::StringRef>
findFeatures(const llvm::MCSubtargetInfo &info,
             std::vector<llvm::StringRef> features) {
  llvm::erase_if(features, [&](llvm::StringRef feature) {
    return !info.checkFeatures(("+" + feature).str());
  });
  return features;
}

} // namespace

Processor Processor::getHost() {
  // A virtual machine may lack some of what its model's name implies.
  llvm::StringMap<bool> host = llvm::sys::getHostCPUFeatures();
  auto allowed = runtime::OneDnnFeatures::find();
  auto isAllowed = [&](llvm::StringRef feature) {
    if (feature.starts_with("amx"))
      return allowed.amx;
    if (feature.starts_with("avx512"))
      return feature == "avx512vnni" ? allowed.avx512Vnni : allowed.avx512;
    return feature == "avxvnni" ? allowed.avxVnni
                                : feature != "avx2" || allowed.avx2;
  };
  Processor processor{llvm::sys::getHostCPUName().str(), {}};
  for (llvm::StringRef feature : kX86Features)
    if (host.lookup(feature) && isAllowed(feature))
      processor.features.push_back(feature);
  processor.isHost = true;
  return processor;
}

llvm::Expected<Processor> Processor::find(llvm::StringRef name) {
  if (name == "native")
    return getHost();
  if (auto info = kX86.describe(name); info && info->checkFeatures("+64bit"))
    return Processor{name.str(),
                     findFeatures(*info, llvm::ArrayRef(kX86Features))};
  llvm::StringRef model =
      name == "aarch64" ? llvm::StringRef(kArm.baseline) : name;
  if (auto info = kArm.describe(model); info && name != kArm.baseline)
    return Processor{name.str(), findFeatures(*info, {"dotprod"}),
                     /*isArm=*/true};
  return llvm::createStringError(
      "'" + name +
      "' is not a 64-bit x86 or Arm processor; give native, x86-64, x86-64-v2, "
      "x86-64-v3, x86-64-v4, aarch64, or a model such as cascadelake, znver4 "
      "or neoverse-n1");
}

std::unique_ptr<llvm::TargetMachine> Processor::createMachine() const {
  llvm::SubtargetFeatures enabled;
  for (llvm::StringRef feature : features)
    enabled.AddFeature(feature);
  const Family &family = isArm ? kArm : kX86;
  llvm::TargetOptions options;
  // The loader runs `.init_array` itself. The default, `.ctors`, needs the C
  // compiler's start files, and a library is linked without them.
  options.UseInitArray = true;
  return std::unique_ptr<llvm::TargetMachine>(
      family.getTarget().createTargetMachine(
          llvm::Triple(family.triple), family.baseline, enabled.getString(),
          options, llvm::Reloc::PIC_, family.codeModel));
}

const cpu::Isa &Processor::getIsa() const {
  for (const cpu::Isa &isa : cpu::kIsas)
    if (llvm::is_contained(features, isa.name))
      return isa;
  return *cpu::findIsa(isArm ? "portable" : "sse2");
}

} // namespace qopt
