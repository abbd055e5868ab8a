#include "lib/data/Labels.h"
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

using Labels = std::variant<std::filesystem::path, std::vector<int64_t>>;
/// Takes, for each batch, the name, type and shape of each output, and its
/// bytes.
using MetricCallback =
    nb::typed<nb::callable,
              double(
                  std::vector<std::vector<std::pair<SpecTuple, nb::bytes>>>)>;

/// Takes the GIL for each visit to Python. An exception from there must not
/// pass through MLIR, so it waits here.
class PythonVisits {
public:
  llvm::Error operator()(function_ref<void()> visit) {
    nb::gil_scoped_acquire acquired;
    try {
      visit();
      return llvm::Error::success();
    } catch (const std::exception &) {
      exception = std::current_exception();
      return llvm::createStringError("Python raised an exception");
    }
  }

  llvm::Error checkSignals() {
    return (*this)([] {
      if (PyErr_CheckSignals() != 0)
        throw nb::python_error();
    });
  }

  void rethrow() const {
    if (exception)
      std::rethrow_exception(exception);
  }

private:
  std::exception_ptr exception;
};

class PythonSamples final : public BatchSource {
public:
  explicit PythonSamples(PythonVisits &visits) : visitPython(visits) {}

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
    if (llvm::Error error = visitPython.checkSignals())
      return error;
    return source->nextIfAny();
  }

  std::optional<int64_t> getNumSamplesIfKnown() const override {
    return source->getNumSamplesIfKnown();
  }

private:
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
  PythonVisits &visitPython;
};

Metric wrapMetric(const MetricCallback &callback, PythonVisits &visitPython,
                  const std::vector<TensorSpec> &outputs) {
  return [&, outputs](
             ArrayRef<std::vector<Tensor>> batches) -> llvm::Expected<double> {
    double score = 0;
    if (llvm::Error error = visitPython([&] {
          std::vector<std::vector<std::pair<SpecTuple, nb::bytes>>> copies;
          for (const std::vector<Tensor> &batch : batches) {
            auto &copy = copies.emplace_back();
            for (auto [spec, tensor] : llvm::zip(outputs, batch))
              copy.emplace_back(
                  toTuples(TensorSpec{spec.name, tensor.type, tensor.shape})[0],
                  nb::bytes(tensor.bytes.data(), tensor.bytes.size()));
          }
          score = nb::cast<double>(callback(copies));
        }))
      return error;
    return score;
  };
}

/// With whether the one item holds all the samples.
using SampleSet = std::optional<std::pair<Samples, bool>>;

llvm::Expected<std::vector<int64_t>> getLabels(const Labels &labels,
                                               const SampleSet &set) {
  const auto *folder =
      set ? std::get_if<std::filesystem::path>(&set->first) : nullptr;
  if (const auto *path = std::get_if<std::filesystem::path>(&labels))
    return readLabels(path->native(), folder ? folder->native() : "");
  return std::get<std::vector<int64_t>>(labels);
}

/// Those of the arguments that are paths.
std::vector<std::string> listPaths(const SampleSet &samples,
                                   const SampleSet &validation,
                                   const std::optional<Labels> &labels) {
  std::vector<std::string> paths;
  auto add = [&](const auto *argument) {
    if (const auto *path = std::get_if<std::filesystem::path>(argument))
      paths.push_back(path->native());
  };
  add(samples ? &samples->first : nullptr);
  add(validation ? &validation->first : nullptr);
  add(labels ? &*labels : nullptr);
  return paths;
}

/// Returns the model, the report as JSON, as text and as a page.
std::tuple<std::unique_ptr<Model>, nb::str, nb::str, nb::str>
quantize(const Source &source, const SampleSet &samples,
         const SampleSet &validation, const std::optional<Labels> &labels,
         const std::optional<MetricCallback> &metric,
         const Keywords &keywords) {
  Settings settings = parseKeywords(keywords, kQuantizeSteps);
  PythonVisits visits;
  PythonSamples calibrationBatches(visits), validationBatches(visits);
  std::unique_ptr<Model> model;
  std::string json, summary, page;
  auto body = [&](MLIRContext *context) {
    CommandFiles files(context);
    if (failed(files.addInputModel(getSourcePath(source))) ||
        failed(files.addInputs(listPaths(samples, validation, labels))) ||
        failed(addSideFiles(files, settings, samples.has_value())))
      return failure();
    OwningOpRef<ModuleOp> module = openSource(source, context, settings);
    if (!module)
      return failure();
    auto open = [&](const SampleSet &set, PythonSamples &batches) {
      return !set || succeeded(check(
                         context, batches.open(set->first,
                                               set->second ? ItemKind::Stacked
                                                           : ItemKind::Separate,
                                               getInputSpecs(getEntry(*module)),
                                               settings.images)));
    };
    QuantizationData data{samples ? &calibrationBatches : nullptr,
                          validation ? &validationBatches : nullptr,
                          {},
                          [&] { return visits.checkSignals(); }};
    if (!open(samples, calibrationBatches) ||
        !open(validation, validationBatches) ||
        (labels &&
         failed(check(context,
                      getLabels(*labels, validation ? validation : samples)
                          .moveInto(data.scorer.labels)))))
      return failure();
    if (metric)
      data.scorer.metric =
          wrapMetric(*metric, visits, getOutputSpecs(getEntry(*module)));
    FailureOr<Quantization> result =
        quantizeModel(*module, data, settings, SavedForm::Either);
    if (failed(result))
      return failure();
    model = std::make_unique<Model>(*module);
    model->sourcePath = getSourcePath(source);
    llvm::raw_string_ostream jsonStream(json), summaryStream(summary),
        pageStream(page);
    result->report.writeHtml(pageStream);
    result->report.writeJson(jsonStream);
    result->report.printSummary(summaryStream);
    return result->finish(files, settings);
  };
  try {
    callReleased(createContext().get(), body);
  } catch (const Error &) {
    visits.rethrow();
    throw;
  }
  return {std::move(model), toText(json), toText(summary), toText(page)};
}

} // namespace

void bindQuantize(nb::module_ &module) {
  module.def("quantize", quantize, nb::arg("source"), nb::arg("samples").none(),
             nb::arg("validation").none(), nb::arg("labels").none(),
             nb::arg("metric").none(), nb::arg("keywords"));
}

} // namespace qopt::python
