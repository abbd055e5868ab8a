#include "lib/driver/Command.h"

#include "lib/data/AtomicFile.h"
#include "lib/data/Progress.h"
#include "lib/execution/LinalgModel.h"
#include "lib/jit/Codegen.h"
#include "passes/Pipelines.h"

#include "llvm/ADT/StringSet.h"
#include "llvm/Support/WithColor.h"

using namespace mlir;

namespace qopt {

static std::string describe(Location loc) {
  if (auto name = loc->findInstanceOf<NameLoc>())
    return "node '" + name.getName().str() + "': ";
  auto file = loc->findInstanceOf<FileLineColLoc>();
  if (!file)
    return "";
  if (file.getLine() == 0)
    return file.getFilename().str() + ": ";
  return (file.getFilename().strref() + ":" + Twine(file.getLine()) + ":" +
          Twine(file.getColumn()) + ": ")
      .str();
}

std::unique_ptr<MLIRContext> createContext() {
  DialectRegistry registry;
  registerDialects(registry);
  registerCodegenTranslations(registry);
  // The passes are sequential, and idle threads would only cost memory.
  auto context =
      std::make_unique<MLIRContext>(registry, MLIRContext::Threading::DISABLED);
  context->loadAllAvailableDialects();
  // These load only if a file uses them.
  DialectRegistry linalgDialects;
  registerLinalgDialects(linalgDialects);
  context->appendDialectRegistry(linalgDialects);
  context->printOpOnDiagnostic(false);
  return context;
}

llvm::Error collectDiagnostics(MLIRContext *context, CommandBody body,
                               function_ref<void(StringRef)> warn) {
  std::optional<std::string> firstError;
  llvm::StringSet<> warnings;
  ScopedDiagnosticHandler handler(context, [&](Diagnostic &diagnostic) {
    std::string text =
        printable(describe(diagnostic.getLocation()) + diagnostic.str());
    if (diagnostic.getSeverity() == DiagnosticSeverity::Error && !firstError)
      firstError = text;
    if (diagnostic.getSeverity() == DiagnosticSeverity::Warning &&
        warnings.insert(text).second)
      warn(text);
    return success();
  });
  try {
    if (succeeded(body(context)) && !firstError)
      return llvm::Error::success();
  } catch (const std::bad_alloc &) {
    firstError = "out of memory";
  }
  return llvm::createStringError(firstError.value_or("failed with no message"));
}

void throwWhenOutOfMemory() {
  llvm::install_bad_alloc_error_handler(
      [](void *, const char *, bool) { throw std::bad_alloc(); });
}

int runCommand(StringRef tool, CommandBody body) {
  throwWhenOutOfMemory();
  guardWritesAgainstSignals();
  llvm::Error error =
      collectDiagnostics(createContext().get(), body, [&](StringRef text) {
        ProgressBar::clear();
        llvm::WithColor::warning(llvm::errs(), tool) << text << '\n';
      });
  // A stream that is left with an error aborts the process at its exit.
  llvm::outs().flush();
  if (!error && llvm::outs().has_error())
    error = llvm::createStringError("cannot write to standard output: " +
                                    llvm::outs().error().message());
  llvm::outs().clear_error();
  int status = error ? 1 : 0;
  if (error)
    llvm::WithColor::error(llvm::errs(), tool)
        << toString(std::move(error)) << '\n';
  llvm::errs().clear_error();
  return status;
}

} // namespace qopt
