// Machine code, run on NumPy's arrays.

#include "lib/data/Batching.h"
#include "lib/driver/ModelFile.h"
#include "lib/execution/Signature.h"
#include "lib/runtime/Caches.h"
#include "python/native/DeviceArrays.h"
#include "python/native/Model.h"

#include <list>
#include <malloc.h>

using namespace mlir;

namespace qopt::python {
namespace {

struct Compiled {
  /// It holds the weights that compiling made.
  std::unique_ptr<MLIRContext> context = createContext();
  std::unique_ptr<Executable> executable;
};

using OutputArray = nb::ndarray<nb::c_contig, nb::device::cpu>;

/// Gives whether they ask for a GPU.
bool checkKeywords(const Keywords &keywords) {
  return parseKeywords(keywords, kCompileSteps).target == Target::Cuda;
}

/// Null after an error.
OwningOpRef<ModuleOp> openForm(const Model &model, MLIRContext *context,
                               bool hasState) {
  OwningOpRef<ModuleOp> module = model.open(context);
  return module && hasState && failed(keepCaches(*module)) ? nullptr
                                                           : std::move(module);
}

/// The inputs and the outputs of the form that takes a state.
std::pair<std::vector<SpecTuple>, std::vector<SpecTuple>>
describeWithState(const Model &model) {
  std::vector<TensorSpec> inputs, outputs;
  callReleased(createContext().get(), [&](MLIRContext *context) {
    OwningOpRef<ModuleOp> module = openForm(model, context, /*hasState=*/true);
    if (!module)
      return failure();
    inputs = getInputSpecs(getEntry(*module));
    outputs = getOutputSpecs(getEntry(*module));
    return success();
  });
  return {toTuples(inputs), toTuples(outputs)};
}

std::unique_ptr<Compiled>
compileForShapes(const Model &model,
                 const std::vector<std::vector<int64_t>> &shapes,
                 const Keywords &keywords, bool hasState) {
  Settings settings = parseKeywords(keywords, kCompileSteps);
  auto compiled = std::make_unique<Compiled>();
  callReleased(compiled->context.get(), [&](MLIRContext *context) {
    OwningOpRef<ModuleOp> module = openForm(model, context, hasState);
    if (!module)
      return failure();
    std::vector<TensorSpec> inputs = getInputSpecs(getEntry(*module));
    for (auto [input, shape] : llvm::zip_equal(inputs, shapes)) {
      if (failed(check(context, checkShape(input, shape))))
        return failure();
      input.shape.assign(shape.begin(), shape.end());
    }
    compiled->executable = Executable::compile(
        *module, inputs, settings.getMachine(), settings.threads, OpenShapes());
    return success(compiled->executable != nullptr);
  });
  // The kernels have their own weights, and compiling has left much free heap.
  model.dropPages();
  malloc_trim(0);
  return compiled;
}

std::unique_ptr<Compiled> loadCompiled(const std::filesystem::path &path,
                                       const Keywords &keywords) {
  Settings settings = parseKeywords(keywords, kRunSteps);
  auto compiled = std::make_unique<Compiled>();
  callReleased(compiled->context.get(), [&](MLIRContext *context) {
    compiled->executable = Executable::load(context, path.native(),
                                            settings.threads, settings.device);
    return success(compiled->executable != nullptr);
  });
  return compiled;
}

/// Nothing if the code cannot take `shapes`, unless it `must`.
std::optional<Executable::Plan>
planCall(const Compiled &self, const std::vector<std::vector<int64_t>> &shapes,
         bool must) {
  std::optional<Executable::Plan> plan;
  llvm::Error error =
      self.executable
          ->plan(llvm::map_to_vector(
              shapes, [](const auto &shape) { return Shape(ArrayRef(shape)); }))
          .moveInto(plan);
  must ? raise(std::move(error)) : consumeError(std::move(error));
  return plan;
}

/// The elements of each input, in `converted` if it has another type.
SmallVector<const void *> listInputs(const Compiled &self,
                                     ArrayRef<ArrayView> views,
                                     std::list<Tensor> &converted) {
  SmallVector<const void *> buffers;
  for (auto [spec, view] : llvm::zip(self.executable->getInputSpecs(), views)) {
    if (view.format == NumberFormat::get(spec.type)) {
      buffers.push_back(view.data);
      continue;
    }
    Tensor &copy = converted.emplace_back(spec.type, view.shape);
    raise(readArray({spec.name, spec.type, copy.shape, spec.encoding}, view,
                    /*first=*/0, copy.bytes));
    buffers.push_back(copy.bytes.data());
  }
  return buffers;
}

/// Throws what the runtime throws as `qopt.Error`.
template <typename Body>
void changeCaches(Body body) {
  try {
    body();
  } catch (const std::runtime_error &failure) {
    throw Error(failure.what());
  }
}

/// `inputs` have the shapes that `plan` is for, and `outputs` those that it
/// gives. `caches` stand for the last of both, and may be null.
void runOnArrays(Compiled &self, const Executable::Plan &plan,
                 const std::vector<InputArray> &inputs,
                 const std::vector<OutputArray> &outputs,
                 runtime::Caches *caches) {
  auto views = llvm::map_to_vector(inputs, viewArray);
  ReleasedGil released;
  std::list<Tensor> converted;
  SmallVector<const void *> buffers = listInputs(self, views, converted), kept;
  if (caches) {
    std::vector<int64_t> lengths;
    for (const Shape &shape :
         ArrayRef(plan.outputShapes).take_back(caches->size()))
      lengths.push_back(shape[0]);
    changeCaches([&] { caches->reserve(lengths); });
    for (size_t i : llvm::seq(caches->size()))
      kept.push_back(caches->getData(i));
  }
  buffers.append(kept);
  for (const OutputArray &output : outputs)
    buffers.push_back(output.data());
  buffers.append(kept);
  raise(self.executable->run(buffers, nullptr, &plan));
  if (caches)
    caches->accept();
}

void bindCaches(nb::module_ &module) {
  using runtime::Caches;
  module.attr("state_prefix") = runtime::kStatePrefix;
  nb::class_<Caches>(module, "Caches")
      .def(nb::init<>())
      .def("add",
           [](Caches &self, const std::vector<int64_t> &shape, size_t bytes,
              int64_t batch) {
             changeCaches([&] { self.add(shape, bytes, batch); });
           })
      .def("truncate",
           [](Caches &self, size_t length) {
             changeCaches([&] { self.truncate(length); });
           })
      .def_prop_ro("length", &Caches::getLength)
      .def_prop_ro("shapes", [](const Caches &self) {
        std::vector<std::vector<int64_t>> shapes;
        for (size_t i : llvm::seq(self.size()))
          shapes.push_back(self.getShape(i));
        return shapes;
      });
}

/// Gives the elements and the shape of each output.
std::vector<std::pair<nb::bytearray, std::vector<int64_t>>>
runInStages(Compiled &self, const Executable::Plan &plan,
            const std::vector<InputArray> &inputs) {
  auto views = llvm::map_to_vector(inputs, viewArray);
  std::vector<Tensor> outputs;
  {
    ReleasedGil released;
    std::list<Tensor> converted;
    raise(self.executable->compute(listInputs(self, views, converted), plan)
              .moveInto(outputs));
  }
  std::vector<std::pair<nb::bytearray, std::vector<int64_t>>> results;
  for (const Tensor &output : outputs)
    results.emplace_back(
        nb::bytearray(output.bytes.data(), output.bytes.size()),
        ArrayRef(output.shape).vec());
  return results;
}

} // namespace

void bindCompiled(nb::module_ &module) {
  bindDeviceArrays(module);
  bindCaches(module);
  nb::class_<Executable::Plan>(module, "Plan")
      .def_prop_ro("output_shapes", [](const Executable::Plan &self) {
        std::vector<std::vector<int64_t>> shapes;
        for (const Shape &shape : self.outputShapes)
          shapes.emplace_back(shape.begin(), shape.end());
        return shapes;
      });
  nb::class_<Compiled>(module, "Compiled")
      .def_prop_ro("inputs",
                   [](const Compiled &self) {
                     return toTuples(self.executable->getInputSpecs());
                   })
      .def_prop_ro("outputs",
                   [](const Compiled &self) {
                     return toTuples(self.executable->getOutputSpecs());
                   })
      .def("plan", planCall)
      .def_prop_ro("is_on_gpu",
                   [](const Compiled &self) {
                     return self.executable->getDevice() != nullptr;
                   })
      .def_prop_ro(
          "has_stages",
          [](const Compiled &self) { return self.executable->hasStages(); })
      .def("run", runOnArrays, nb::arg(), nb::arg(), nb::arg(),
           nb::arg().none())
      .def("run_in_stages", runInStages)
      .def("run_on_device", [](Compiled &self, const Executable::Plan &plan,
                               const std::vector<DeviceInput> &inputs) {
        if (self.executable->hasStages())
          throw Error("the model runs in stages, so it takes only host arrays");
        return runOnDevice(*self.executable, plan, inputs);
      });
  module.def("check_compile_options", checkKeywords);
  // The code reads the model's weights where they are.
  module.def("compile", compileForShapes, nb::keep_alive<0, 1>());
  module.def("describe_with_state", describeWithState);
  module.def("load_library", loadCompiled);
}

} // namespace qopt::python
