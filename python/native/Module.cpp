// qopt._core, which the package's Python files wrap.

#include "python/native/Call.h"

#include "llvm/ADT/StringExtras.h"

namespace qopt::python {

static std::string getAnnotation(const Option &option) {
  auto quote = [](const Option::Choice &choice) {
    return ("\"" + choice.name + "\"").str();
  };
  switch (option.kind) {
  case Option::Kind::Flag:
    return "bool";
  case Option::Kind::Count:
    return "int";
  case Option::Kind::Number:
    return "float";
  case Option::Kind::Choice:
    return "Literal[" +
           llvm::join(llvm::map_range(option.choices, quote), ", ") + "]";
  case Option::Kind::Text:
    return "str";
  case Option::Kind::Path:
    return "str | PathLike[str]";
  case Option::Kind::Names:
    return "Sequence[str]";
  case Option::Kind::Numbers:
    return "float | Sequence[float]";
  case Option::Kind::Shapes:
    return "Mapping[str, Sequence[int | str] | str]";
  case Option::Kind::Dims:
    return "Mapping[str, int | str]";
  }
  llvm_unreachable("unknown kind of option");
}

/// The class, keyword, type and help of every option.
static std::vector<
    std::tuple<std::string, std::string, std::string, std::string>>
describeOptions() {
  std::vector<std::tuple<std::string, std::string, std::string, std::string>>
      rows;
  for (auto [group, steps] : {std::pair("QuantizeOptions", kQuantizeSteps),
                              {"LoadOptions", kLoadSteps},
                              {"SaveOptions", kSaveSteps},
                              {"LibraryOptions", kLibrarySteps},
                              {"CompileOptions", kCompileSteps},
                              {"RunOptions", kRunSteps}})
    for (const Option &option : getOptions(steps))
      rows.emplace_back(group, getKeyword(option), getAnnotation(option),
                        option.help.str());
  return rows;
}

static void translateError(const std::exception_ptr &exception, void *type) {
  try {
    std::rethrow_exception(exception);
  } catch (const Error &error) {
    PyErr_SetObject(static_cast<PyObject *>(type), toText(error.what()).ptr());
  }
}

static void bindModule(nb::module_ &module) {
  throwWhenOutOfMemory();
  module.attr("version") = QOPT_VERSION;
  nb::exception<Error> error(module, "Error");
  // In place of nanobind's own, which takes only UTF-8.
  nb::register_exception_translator(translateError, error.ptr());
  module.def("describe_options", describeOptions);
  bindModel(module);
  bindCompiled(module);
  bindQuantize(module);
}

} // namespace qopt::python

NB_MODULE(_core, module) { qopt::python::bindModule(module); }
