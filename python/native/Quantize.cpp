#include "lib/driver/QuantizeModel.h"
#include "lib/execution/Signature.h"
#include "python/native/Model.h"

using namespace mlir;

namespace qopt::python {
namespace {

/// Takes the names of the inputs. Returns an iterator of one array for each.
using ItemIterator =
    nb::typed<nb::callable, nb::iterator(std::vector<nb::str>)>;
using Samples = std::variant<std::filesystem::path, ItemIterator>;

/// Gets batches while the GIL is released, and takes it for each visit to
/// Python. An exception from there must not pass through MLIR, so it waits
/// here.
class PythonSamples final : public BatchSource {
public:
  llvm::Error open(const Samples &samples, ItemKind kind,
                   ArrayRef<TensorSpec> inputs, const ImageOptions &images) {
    if (const auto *path = std::get_if<std::filesystem::path>(&samples))
      return SampleStream::open(path->native(), inputs, images,
                                OpenBatch::OneSample)
          .moveInto(source);
    if (llvm::Error error = images.checkUnused())
      return error;
    source = openMemorySamples([this] { return readItem(); }, kind, inputs);
    return visitPython([&] {
      std::vector<nb::str> names;
      for (const TensorSpec &input : inputs)
        names.push_back(toText(input.name));
      items = std::get<ItemIterator>(samples)(names);
    });
  }

  llvm::Expected<std::optional<Batch>> nextIfAny() override {
    if (llvm::Error error = visitPython([] {
          if (PyErr_CheckSignals() != 0)
            throw nb::python_error();
        }))
      return error;
    return source->nextIfAny();
  }

  std::optional<int64_t> getNumSamplesIfKnown() const override {
    return source->getNumSamplesIfKnown();
  }

  void rethrow() const {
    if (exception)
      std::rethrow_exception(exception);
  }

private:
  llvm::Error visitPython(function_ref<void()> visit) {
    nb::gil_scoped_acquire acquired;
    try {
      visit();
      return llvm::Error::success();
    } catch (const std::exception &) {
      exception = std::current_exception();
      return llvm::createStringError("the samples raised an exception");
    }
  }

  llvm::Expected<std::optional<std::vector<ArrayView>>> readItem() {
    std::optional<std::vector<ArrayView>> views;
    if (llvm::Error error = visitPython([&] {
          nb::object item = nb::builtins()["next"](items, nb::none());
          if (item.is_none())
            return;
          arrays = nb::cast<std::vector<InputArray>>(item);
          views.emplace();
          llvm::transform(arrays, std::back_inserter(*views), viewArray);
        }))
      return error;
    return views;
  }

  std::unique_ptr<BatchSource> source;
  nb::object items;
  /// Those of the current item.
  std::vector<InputArray> arrays;
  std::exception_ptr exception;
};

/// Returns the model, the report as JSON, and the summary.
std::tuple<std::unique_ptr<Model>, nb::str, nb::str>
quantize(const Source &source, const std::optional<Samples> &samples,
         bool isStacked, const Keywords &keywords) {
  Settings settings = parseKeywords(keywords, kQuantizeSteps);
  PythonSamples batches;
  std::unique_ptr<Model> model;
  std::string json, summary;
  auto body = [&](MLIRContext *context) {
    OwningOpRef<ModuleOp> module = openSource(source, context, settings);
    if (!module)
      return failure();
    if (samples &&
        failed(check(
            context,
            batches.open(*samples,
                         isStacked ? ItemKind::Stacked : ItemKind::Separate,
                         getInputSpecs(getEntry(*module)), settings.images))))
      return failure();
    FailureOr<Quantization> result = quantizeModel(
        *module, samples ? &batches : nullptr, settings, /*forOnnx=*/false);
    if (failed(result))
      return failure();
    model = std::make_unique<Model>(*module);
    llvm::raw_string_ostream jsonStream(json), summaryStream(summary);
    result->report.writeJson(jsonStream);
    result->report.printSummary(summaryStream);
    return result->saveTable(context, settings);
  };
  try {
    callReleased(createContext().get(), body);
  } catch (const Error &) {
    batches.rethrow();
    throw;
  }
  return {std::move(model), toText(json), toText(summary)};
}

} // namespace

void bindQuantize(nb::module_ &module) {
  module.def("quantize", quantize, nb::arg("source"), nb::arg("samples").none(),
             nb::arg("is_stacked"), nb::arg("keywords"));
}

} // namespace qopt::python
