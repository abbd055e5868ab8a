#include "lib/driver/Command.h"

#include "dialects/qnn/Elements.h"
#include "lib/driver/Progress.h"
#include "lib/execution/Jit.h"
#include "passes/Pipelines.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/WithColor.h"

using namespace mlir;

namespace qopt {

std::string printable(StringRef text) {
  std::string result;
  for (unsigned char byte : text) {
    if (byte < ' ' || byte == 0x7F)
      result += "\\x" + llvm::utohexstr(byte, /*LowerCase=*/true, 2);
    else
      result += static_cast<char>(byte);
  }
  return result;
}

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

LogicalResult transform(ModuleOp model,
                        function_ref<void(OpPassManager &)> build) {
  PassManager pm(model.getContext());
  build(pm);
  if (failed(pm.run(model)))
    return failure();
  qnn::releaseUnusedBlobs(model);
  return success();
}

int runCommand(StringRef tool,
               function_ref<LogicalResult(MLIRContext *)> body) {
  DialectRegistry registry;
  registerDialects(registry);
  registerJitTranslations(registry);
  // The passes are sequential, and idle threads would only cost memory.
  MLIRContext context(registry, MLIRContext::Threading::DISABLED);
  context.loadAllAvailableDialects();
  context.printOpOnDiagnostic(false);

  bool hasFailed = false;
  llvm::StringSet<> warnings;
  ScopedDiagnosticHandler handler(&context, [&](Diagnostic &diagnostic) {
    ProgressBar::clear();
    std::string text =
        printable(describe(diagnostic.getLocation()) + diagnostic.str());
    if (diagnostic.getSeverity() == DiagnosticSeverity::Error) {
      if (!std::exchange(hasFailed, true))
        llvm::WithColor::error(llvm::errs(), tool) << text << '\n';
    } else if (diagnostic.getSeverity() == DiagnosticSeverity::Warning &&
               warnings.insert(text).second) {
      llvm::WithColor::warning(llvm::errs(), tool) << text << '\n';
    }
    return success();
  });
  // LLVM's own handler aborts.
  llvm::install_bad_alloc_error_handler(
      [](void *, const char *, bool) { throw std::bad_alloc(); });
  try {
    return failed(body(&context)) || hasFailed ? 1 : 0;
  } catch (const std::bad_alloc &) {
    llvm::WithColor::error(llvm::errs(), tool) << "out of memory\n";
    return 1;
  }
}

} // namespace qopt
