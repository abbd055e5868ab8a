// The table of options. The tools make their flags from it, and the Python
// package its keyword arguments and their types. It includes the keys of a
// recipe that are options too.

#ifndef QOPT_LIB_DRIVER_OPTIONS_H
#define QOPT_LIB_DRIVER_OPTIONS_H

#include "lib/driver/Settings.h"

#include "llvm/ADT/BitmaskEnum.h"

#include <functional>

namespace qopt {
LLVM_ENABLE_BITMASK_ENUMS_IN_NAMESPACE();

/// The steps of the work. A command has the options of the steps that it takes.
enum class Step : uint8_t {
  Load = 1 << 0,
  ReadImages = 1 << 1,
  Quantize = 1 << 2,
  SaveOnnx = 1 << 3,
  Lower = 1 << 4,
  SaveLibrary = 1 << 5,
  Compute = 1 << 6,
  Run = 1 << 7,
  LLVM_MARK_AS_BITMASK_ENUM(Run)
};

struct Option {
  enum class Kind : uint8_t {
    Flag,
    Count,
    Number,
    Choice,
    Text,
    Path,
    /// These take several values.
    Names,
    Numbers,
    Shapes,
    Dims,
  };
  using Choice = qnn::RecipeKey::Choice;

  Step step;
  llvm::StringRef name;
  Kind kind;
  llvm::StringRef valueName, help;
  std::vector<Choice> choices;
  /// Takes one value as it is written on the command line. Its error says what
  /// the value should have been.
  std::function<llvm::Error(Settings &, llvm::StringRef)> parse;

  /// Calls `parse`, and names the option in its error.
  llvm::Error set(Settings &settings, llvm::StringRef value) const;
};

std::vector<Option> getOptions(Step steps);

} // namespace qopt

#endif // QOPT_LIB_DRIVER_OPTIONS_H
