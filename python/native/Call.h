// What every call from Python needs: options, text, arrays, errors, the GIL.

#ifndef QOPT_PYTHON_NATIVE_CALL_H
#define QOPT_PYTHON_NATIVE_CALL_H

#include "lib/data/MemorySamples.h"
#include "lib/driver/Command.h"
#include "lib/driver/Options.h"

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

namespace qopt::python {
namespace nb = nanobind;

/// Becomes `qopt.Error`.
struct Error : std::runtime_error {
  using runtime_error::runtime_error;
};

/// The options that each function of the package takes.
constexpr Step kLoadSteps = Step::Load;
constexpr Step kQuantizeSteps =
    Step::Load | Step::ReadImages | Step::Quantize | Step::Compute;
constexpr Step kSaveSteps = Step::SaveOnnx;
constexpr Step kLibrarySteps = Step::Load | Step::Lower | Step::SaveLibrary;
constexpr Step kCompileSteps = Step::Lower | Step::Compute | Step::Run;
constexpr Step kRunSteps = Step::Compute | Step::Run;

/// Keywords, each with its values as the command line would have them.
using Keywords = std::vector<std::pair<std::string, std::vector<nb::bytes>>>;
std::string getKeyword(const Option &option);
Settings parseKeywords(const Keywords &keywords, Step steps);

/// Like nanobind's, but a daemon thread that returns to an interpreter which
/// has shut down sleeps, rather than abort the process.
class ReleasedGil {
public:
  ReleasedGil() = default;
  ReleasedGil(const ReleasedGil &) = delete;
  ReleasedGil &operator=(const ReleasedGil &) = delete;
  ~ReleasedGil();

private:
  PyThreadState *state = PyEval_SaveThread();
};

/// Runs `body` without the GIL. Then its diagnostics become Python's warnings
/// and exception.
void callReleased(mlir::MLIRContext *context, CommandBody body);
/// Throws `error`, if there is one.
void raise(llvm::Error error);

inline llvm::StringRef toRef(const nb::bytes &bytes) {
  return {bytes.c_str(), bytes.size()};
}
/// Names are any bytes. Those that are not UTF-8 survive as surrogates.
nb::str toText(llvm::StringRef bytes);

using InputArray = nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu>;
ArrayView viewArray(const InputArray &array);

/// Name, NumPy type and shape.
using SpecTuple = std::tuple<nb::str, std::string, std::vector<int64_t>>;
std::vector<SpecTuple> toTuples(llvm::ArrayRef<TensorSpec> specs);

void bindCompiled(nb::module_ &module);
void bindModel(nb::module_ &module);
void bindQuantize(nb::module_ &module);

} // namespace qopt::python

#endif // QOPT_PYTHON_NATIVE_CALL_H
