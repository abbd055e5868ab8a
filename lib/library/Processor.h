// The processor that a library is compiled for.

#ifndef QOPT_LIB_LIBRARY_PROCESSOR_H
#define QOPT_LIB_LIBRARY_PROCESSOR_H

#include "llvm/Support/Error.h"

#include <memory>
#include <vector>

namespace llvm {
class TargetMachine;
} // namespace llvm

namespace qopt {

struct Processor {
  /// `name` is one of LLVM's, or "native".
  static llvm::Expected<Processor> find(llvm::StringRef name);

  /// It generates code with `features` and no others.
  std::unique_ptr<llvm::TargetMachine> createMachine() const;

  std::string name;
  /// Those that it has, among those that the runtime can check.
  std::vector<llvm::StringRef> features;
};

} // namespace qopt

#endif // QOPT_LIB_LIBRARY_PROCESSOR_H
