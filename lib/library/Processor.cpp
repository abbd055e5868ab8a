#include "lib/library/Processor.h"

#include "lib/execution/Codegen.h"
#include "lib/runtime/CpuFeatures.h"

#include "llvm/MC/MCSubtargetInfo.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Target/TargetMachine.h"
#include "llvm/TargetParser/Host.h"

namespace qopt {

static constexpr llvm::StringLiteral kTriple = "x86_64-unknown-linux-gnu";
static constexpr llvm::StringLiteral kBaseline = "x86-64";

static const llvm::Target &getX86Target() {
  initializeNativeTarget();
  std::string unused;
  return *llvm::TargetRegistry::lookupTarget(kTriple, unused);
}

llvm::Expected<Processor> Processor::find(llvm::StringRef name) {
#define QOPT_LIST_FEATURE(name) name,
  std::vector<llvm::StringRef> features = {
      QOPT_FOR_EACH_CPU_FEATURE(QOPT_LIST_FEATURE)};
#undef QOPT_LIST_FEATURE

  if (name == "native") {
    // A virtual machine may lack some of what its model's name implies.
    llvm::StringMap<bool> host = llvm::sys::getHostCPUFeatures();
    llvm::erase_if(features, [&](llvm::StringRef feature) {
      return !host.lookup(feature);
    });
    return Processor{llvm::sys::getHostCPUName().str(), std::move(features)};
  }

  auto describe = [](llvm::StringRef cpu) {
    return std::unique_ptr<llvm::MCSubtargetInfo>(
        getX86Target().createMCSubtargetInfo(kTriple, cpu, ""));
  };
  std::unique_ptr<llvm::MCSubtargetInfo> info = describe(kBaseline);
  if (!info->isCPUStringValid(name) ||
      !(info = describe(name))->checkFeatures("+64bit"))
    return llvm::createStringError(
        "'" + name +
        "' is not a 64-bit x86 processor; give native, x86-64, x86-64-v2, "
        "x86-64-v3, x86-64-v4, or a model such as cascadelake or znver4");
  llvm::erase_if(features, [&](llvm::StringRef feature) {
    return !info->checkFeatures(("+" + feature).str());
  });
  return Processor{name.str(), std::move(features)};
}

std::unique_ptr<llvm::TargetMachine> Processor::createMachine() const {
  llvm::SubtargetFeatures enabled;
  for (llvm::StringRef feature : features)
    enabled.AddFeature(feature);
  // The medium model reaches weights that are over 2 GB from the code.
  return std::unique_ptr<llvm::TargetMachine>(
      getX86Target().createTargetMachine(
          llvm::Triple(kTriple), kBaseline, enabled.getString(), {},
          llvm::Reloc::PIC_, llvm::CodeModel::Medium));
}

} // namespace qopt
