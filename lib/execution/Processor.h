// The processor that a model is compiled for.

#ifndef QOPT_LIB_EXECUTION_PROCESSOR_H
#define QOPT_LIB_EXECUTION_PROCESSOR_H

#include "passes/cpu/Isa.h"

#include "llvm/Support/Error.h"

#include <memory>
#include <vector>

namespace llvm {
class TargetMachine;
} // namespace llvm

namespace qopt {

struct Processor {
  /// `name` is one of LLVM's, "aarch64" or "native".
  static llvm::Expected<Processor> find(llvm::StringRef name);
  /// This one, within the limit that ONEDNN_MAX_CPU_ISA sets.
  static Processor getHost();

  /// It generates code with `features` and no others.
  std::unique_ptr<llvm::TargetMachine> createMachine() const;
  const cpu::Isa &getIsa() const;
  bool hasAmx() const { return llvm::is_contained(features, "amx-int8"); }

  std::string name;
  /// Those that it has, among those that the runtime can check.
  std::vector<llvm::StringRef> features;
  bool isArm = false, isHost = false;
};

} // namespace qopt

#endif // QOPT_LIB_EXECUTION_PROCESSOR_H
