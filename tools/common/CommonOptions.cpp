#include "tools/common/CommonOptions.h"

#include "lib/driver/Command.h"

#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/Path.h"

#include <deque>

using namespace mlir;
namespace cl = llvm::cl;

namespace qopt::tool {

cl::OptionCategory &getCategory() {
  static cl::OptionCategory category("qopt options");
  return category;
}

namespace {
cl::OptionCategory imageCategory("Options for a folder of images");

// A list, so that an error can name a surplus argument.
cl::list<std::string> positionals(cl::Positional,
                                  cl::desc("<model: .onnx, .mlir or .mlirbc>"),
                                  cl::cat(getCategory()));

/// Takes an option's name from the shared libLLVM, which registers its own.
StringRef claim(StringRef name) {
  if (cl::Option *theirs = cl::getRegisteredOptions().lookup(name))
    theirs->removeArgument();
  return name;
}

/// An entry of the table of options, on the command line. It only gathers text.
class Flag {
public:
  explicit Flag(const Option &option) : option(option), help(option.help) {
    std::string valueName = option.valueName.str();
    for (const Option::Choice &choice : option.choices) {
      help += ("\n  " + choice.name + ": " + choice.help).str();
      valueName += (valueName.empty() ? "" : "|") + choice.name.str();
    }
    cl::cat category(option.step == Step::ReadImages ? imageCategory
                                                     : getCategory());
    if (option.kind == Option::Kind::Flag) {
      toggle.emplace(claim(option.name), cl::desc(help), category);
      return;
    }
    shownValue = std::move(valueName);
    values.emplace(claim(option.name), cl::desc(help),
                   cl::value_desc(shownValue), category);
    if (option.kind == Option::Kind::Names ||
        option.kind == Option::Kind::Numbers)
      values->setMiscFlag(cl::CommaSeparated);
  }

  llvm::Error applyTo(Settings &settings) const {
    if (toggle)
      return *toggle ? option.set(settings, "true") : llvm::Error::success();
    for (StringRef value : *values)
      if (llvm::Error error = option.set(settings, value))
        return error;
    return llvm::Error::success();
  }

private:
  Option option;
  std::string help, shownValue;
  std::optional<cl::opt<bool>> toggle;
  std::optional<cl::list<std::string>> values;
};

LogicalResult checkOneModel(MLIRContext *context) {
  if (positionals.empty())
    return fail(context) << "give a model: a .onnx, .mlir or .mlirbc file";
  if (positionals.size() > 1)
    return fail(context) << "expected one model, but found '" << positionals[0]
                         << "' and '" << positionals[1] << "'";
  return success();
}
} // namespace

int runTool(int argc, char **argv, StringRef overview, Step steps, Body body) {
  llvm::InitLLVM init(argc, argv);
  std::deque<Flag> flags;
  for (const Option &option : getOptions(steps))
    flags.emplace_back(option);
  cl::HideUnrelatedOptions({&getCategory(), &imageCategory});
  cl::SetVersionPrinter(
      [](raw_ostream &os) { os << "qopt " QOPT_VERSION "\n"; });
  std::string complaints;
  llvm::raw_string_ostream stream(complaints);
  if (!cl::ParseCommandLineOptions(argc, argv, overview, &stream)) {
    // The other lines are guesses, which may name LLVM's own hidden options. A
    // bad value has been reported directly.
    if (!complaints.empty())
      llvm::errs() << StringRef(complaints).split('\n').first << '\n';
    return 1;
  }
  return runCommand(llvm::sys::path::filename(argv[0]),
                    [&](MLIRContext *context) {
                      Settings settings;
                      for (const Flag &flag : flags)
                        if (failed(check(context, flag.applyTo(settings))))
                          return failure();
                      if (failed(checkOneModel(context)))
                        return failure();
                      return body(context, positionals.front(), settings);
                    });
}

} // namespace qopt::tool
