// Translates between ONNX and the qnn dialect.
//
// This takes the place of mlirTranslateMain, which truncates the output file
// before it knows whether the translation succeeds.

#include "lib/data/AtomicFile.h"
#include "lib/onnx/Import.h"

#include "mlir/IR/AsmState.h"
#include "mlir/Tools/mlir-translate/Translation.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/SourceMgr.h"

using namespace mlir;
namespace cl = llvm::cl;

static OwningOpRef<Operation *> importOnnx(llvm::SourceMgr &sources,
                                           MLIRContext *context) {
  return qopt::importOnnx(*sources.getMemoryBuffer(sources.getMainFileID()),
                          context);
}

static llvm::Error translate(const Translation &translation, StringRef input,
                             StringRef output) {
  auto file = llvm::MemoryBuffer::getFileOrSTDIN(input);
  if (!file)
    return llvm::createStringError("cannot read '" + input +
                                   "': " + file.getError().message());
  auto sources = std::make_shared<llvm::SourceMgr>();
  sources->AddNewSourceBuffer(std::move(*file), SMLoc());

  MLIRContext context(MLIRContext::Threading::DISABLED);
  std::string message;
  ScopedDiagnosticHandler handler(
      &context, [&](Diagnostic &diagnostic) { message = diagnostic.str(); });
  return qopt::writeAtomically(output, [&](raw_ostream &os) -> llvm::Error {
    if (failed(translation(sources, os, &context)))
      return llvm::createStringError(message);
    return llvm::Error::success();
  });
}

int main(int argc, char **argv) {
  llvm::InitLLVM init(argc, argv);
  TranslateToMLIRRegistration importer(
      "import-onnx", "Read an ONNX model into the qnn dialect", importOnnx);

  cl::OptionCategory category("Translation options");
  cl::opt<std::string> input(cl::Positional, cl::desc("<input file>"),
                             cl::init("-"), cl::cat(category));
  cl::opt<std::string> output("o", cl::desc("Output file"),
                              cl::value_desc("file"), cl::init("-"),
                              cl::cat(category));
  cl::opt<const Translation *, false, TranslationParser> translation(
      "", cl::desc("Translation to perform"), cl::Required, cl::cat(category));
  cl::HideUnrelatedOptions(category);
  registerAsmPrinterCLOptions();
  cl::ParseCommandLineOptions(argc, argv, "qopt's model translator\n");

  if (llvm::Error error = translate(*translation, input, output)) {
    llvm::errs() << "error: " << llvm::toString(std::move(error)) << "\n";
    return 1;
  }
  return 0;
}
