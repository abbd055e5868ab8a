#include "python/native/Call.h"

#include <unistd.h>

namespace qopt::python {

std::string getKeyword(const Option &option) {
  std::string keyword = option.name.str();
  llvm::replace(keyword, '-', '_');
  return keyword;
}

Settings parseKeywords(const Keywords &keywords, Step steps) {
  std::vector<Option> options = getOptions(steps);
  Settings settings;
  for (const auto &entry : keywords) {
    auto option = llvm::find_if(options, [&](const Option &one) {
      return getKeyword(one) == entry.first;
    });
    if (option == options.end())
      throw nb::type_error(
          ("unexpected keyword argument '" + entry.first + "'").c_str());
    for (const nb::bytes &value : entry.second)
      raise(option->set(settings, toRef(value)));
  }
  return settings;
}

ReleasedGil::~ReleasedGil() {
  try {
    PyEval_RestoreThread(state);
  } catch (...) {
    while (true)
      pause();
  }
}

void callReleased(mlir::MLIRContext *context, CommandBody body) {
  std::vector<std::string> warnings;
  std::optional<std::string> failure;
  {
    ReleasedGil released;
    if (llvm::Error error =
            collectDiagnostics(context, body, [&](llvm::StringRef text) {
              warnings.push_back(text.str());
            }))
      failure = toString(std::move(error));
  }
  for (const std::string &text : warnings)
    nb::module_::import_("warnings")
        .attr("warn")(toText(text),
                      nb::module_::import_("qopt").attr("Warning"),
                      /*stacklevel=*/2);
  if (failure)
    throw Error(*failure);
}

void raise(llvm::Error error) {
  if (error)
    throw Error(printable(toString(std::move(error))));
}

nb::str toText(llvm::StringRef bytes) {
  return nb::borrow<nb::str>(nb::bytes(bytes.data(), bytes.size())
                                 .attr("decode")("utf-8", "surrogateescape"));
}

ArrayView viewArray(const InputArray &array) {
  using Code = nb::dlpack::dtype_code;
  auto code = static_cast<Code>(array.dtype().code);
  NumberFormat::Kind kind = code == Code::Bool   ? NumberFormat::Bool
                            : code == Code::Int  ? NumberFormat::Signed
                            : code == Code::UInt ? NumberFormat::Unsigned
                                                 : NumberFormat::Float;
  if (kind == NumberFormat::Float && code != Code::Float)
    throw nb::type_error("expected an array of real numbers");
  return {{kind, array.itemsize()},
          Shape(array.shape_ptr(), array.shape_ptr() + array.ndim()),
          static_cast<const char *>(array.data())};
}

std::vector<SpecTuple> toTuples(llvm::ArrayRef<TensorSpec> specs) {
  std::vector<SpecTuple> tuples;
  for (const TensorSpec &spec : specs)
    tuples.emplace_back(
        toText(spec.name), getName(spec.type).str(),
        std::vector<int64_t>(spec.shape.begin(), spec.shape.end()));
  return tuples;
}

} // namespace qopt::python
