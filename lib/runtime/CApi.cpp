// The functions of qopt/runtime.h.

#include "lib/runtime/Caches.h"
#include "lib/runtime/StagedContext.h"
#include "lib/runtime/Threads.h"

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstring>
#include <dlfcn.h>
#include <filesystem>

using namespace qopt::runtime;

// NOLINTBEGIN(readability-identifier-naming): C names.
struct qopt_model {
  Library library;
  /// The inputs, then the outputs.
  std::vector<qopt_tensor_info> tensors;
};

struct qopt_context {
  Library library;
  /// One of these two is null.
  std::unique_ptr<Context> prepared;
  std::unique_ptr<StagedContext> staged;
  int device = 0;
  std::string warnings;
  /// As in the model, for the shapes that were set. Those lie in the vectors
  /// below.
  std::vector<qopt_tensor_info> tensors;
  bool hasShapes = false;
  std::vector<int64_t> inputDims;
  OpenSizes sizes;
  std::vector<const void *> buffers;
  /// Those of the last `qopt_run_in_context`, if it was the last run.
  std::vector<Slot> outputs;
  bool hasOutputs = false;
  std::atomic<bool> isBusy = false;
};

struct qopt_state {
  Library library;
  Caches caches;
};
// NOLINTEND(readability-identifier-naming)

namespace {
/// Not a string, as reporting a lack of memory must need none.
thread_local char lastError[2048];

template <typename Body>
qopt_status guard(Body body) noexcept {
  auto report = [](qopt_status status, const char *message) {
    std::snprintf(lastError, sizeof(lastError), "%s", message);
    return status;
  };
  try {
    body();
    return QOPT_OK;
  } catch (const Failure &failure) {
    return report(failure.status, failure.what());
  } catch (const std::bad_alloc &) {
    return report(QOPT_ERROR_MEMORY, "out of memory");
  } catch (const std::exception &exception) {
    return report(QOPT_ERROR_RUN, exception.what());
  }
}

template <typename T>
T &require(T *pointer, const char *name) {
  if (!pointer)
    throw Failure(QOPT_ERROR_ARGUMENT, std::string("'") + name + "' is null");
  return *pointer;
}

/// Turns two threads' use of one context into an error, not a wrong result.
class ExclusiveUse {
public:
  explicit ExclusiveUse(qopt_context &context) : context(context) {
    if (context.isBusy.exchange(true))
      throw Failure(QOPT_ERROR_ARGUMENT,
                    "the context is in use; give each thread its own");
  }
  ExclusiveUse(const ExclusiveUse &) = delete;
  ExclusiveUse &operator=(const ExclusiveUse &) = delete;
  ~ExclusiveUse() { context.isBusy = false; }

private:
  qopt_context &context;
};

std::string findOwnFolder() {
  Dl_info self = {};
  dladdr(reinterpret_cast<void *>(&findOwnFolder), &self);
  std::error_code unused;
  return std::filesystem::canonical(self.dli_fname, unused).parent_path();
}
/// Found now, as the loader's path may be relative to the current folder.
const std::string kOwnFolder = findOwnFolder();

/// The kernels are a library of their own beside this one, so that a model
/// without any needs no oneDNN. It is never unloaded.
const Backend *loadOneDnn() {
  std::string path = kOwnFolder + "/" QOPT_ONEDNN_LIBRARY;
  void *handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  const auto *backend = static_cast<const Backend *>(
      handle ? dlsym(handle, "qopt_onednn_backend") : nullptr);
  if (!backend)
    throw Failure(QOPT_ERROR_FILE,
                  std::string("the model needs oneDNN kernels: ") + dlerror());
  if (std::strcmp(backend->release, QOPT_VERSION) != 0)
    throw Failure(QOPT_ERROR_INCOMPATIBLE,
                  "'" + path + "' is from qopt " + backend->release +
                      ", but the runtime is from " QOPT_VERSION);
  return backend;
}

qopt_model *describe(Library library) {
  const Image &image = *library.image;
  std::vector<qopt_tensor_info> tensors;
  for (int64_t i = 0; i < image.numInputs + image.numOutputs; ++i) {
    const Port &port = image.ports[i];
    tensors.push_back({port.name, static_cast<size_t>(port.nameLength),
                       static_cast<qopt_type>(port.type),
                       static_cast<size_t>(port.rank), port.shape,
                       static_cast<size_t>(port.bytes)});
  }
  return new qopt_model{std::move(library), std::move(tensors)};
}

void prepare(qopt_context &context, int threads) {
  if (threads < 0 || threads > kMaxThreads)
    throw Failure(QOPT_ERROR_ARGUMENT,
                  "'threads' must be from 0 to " + std::to_string(kMaxThreads));
  auto install = [&](auto &place, auto made) {
    std::string warnings;
    for (const std::string &reason : made->getSlowReasons())
      warnings += reason + '\n';
    place = std::move(made);
    context.warnings = std::move(warnings);
  };
  if (context.library.script)
    return install(context.staged,
                   std::make_unique<StagedContext>(context.library, threads,
                                                   context.device));
  auto prepared =
      std::make_unique<Context>(context.library.model, threads, context.device);
  prepared->reserveArena(context.sizes.arenaBytes);
  install(context.prepared, std::move(prepared));
}

bool needsShapes(const Library &library) {
  const Port *inputs = library.image->ports;
  return library.model->sizes ||
         std::any_of(
             inputs, inputs + library.image->numInputs, [](const Port &port) {
               return std::count(port.shape, port.shape + port.rank, -1) > 0;
             });
}

Failure blame(const Image &image, size_t index, const std::string &fault) {
  bool isInput = static_cast<int64_t>(index) < image.numInputs;
  return {QOPT_ERROR_ARGUMENT, std::string(isInput ? "input '" : "output '") +
                                   image.ports[index].name + "' " + fault};
}

void checkCount(size_t count, int64_t expected, const char *kind) {
  if (count != static_cast<size_t>(expected))
    throw Failure(QOPT_ERROR_ARGUMENT, std::string("the number of ") + kind +
                                           " is " + std::to_string(count) +
                                           ", but the model has " +
                                           std::to_string(expected));
}

std::string formatShape(const qopt_shape &shape) {
  std::string text = shape.rank == 0 ? "scalar" : "";
  for (size_t axis = 0; axis < shape.rank; ++axis)
    text += (axis > 0 ? "x" : "") + std::to_string(shape.sizes[axis]);
  return text;
}

void readShapes(qopt_context &context, const qopt_shape *shapes, size_t count) {
  const Image &image = *context.library.image;
  checkCount(count, image.numInputs, "inputs");
  auto next = context.inputDims.begin();
  for (size_t i = 0; i < count; ++i) {
    const qopt_shape &shape = (&require(shapes, "shapes"))[i];
    const Port &port = image.ports[i];
    if (shape.rank > 0)
      require(shape.sizes, "sizes");
    if (!std::equal(shape.sizes, shape.sizes + shape.rank, port.shape,
                    port.shape + port.rank, [](int64_t given, int64_t own) {
                      return own < 0 || given == own;
                    }))
      throw blame(image, i, "cannot have the shape " + formatShape(shape));
    next = std::copy_n(shape.sizes, shape.rank, next);
  }
}

/// For shapes that `readShapes` has accepted.
void computeSizes(qopt_context &context, const qopt_shape *shapes) {
  const Image &image = *context.library.image;
  std::string refusal;
  if (context.staged)
    refusal = checkRanges(context.library, context.inputDims);
  else if (const char *text =
               context.sizes.compute(*image.sizes, context.inputDims))
    refusal = text;
  if (!refusal.empty()) {
    std::string listed;
    for (int64_t i = 0; i < image.numInputs; ++i)
      listed += (i > 0 ? ", " : "") + formatShape(shapes[i]);
    throw Failure(QOPT_ERROR_ARGUMENT,
                  "the inputs have the shapes " + listed + ", but " + refusal);
  }
  if (context.prepared)
    context.prepared->reserveArena(context.sizes.arenaBytes);
  const int64_t *next = context.inputDims.data();
  int64_t known = image.numInputs + (context.staged ? 0 : image.numOutputs);
  for (int64_t i = 0; i < known; ++i) {
    qopt_tensor_info &tensor = context.tensors[i];
    tensor.shape =
        i == image.numInputs ? context.sizes.outputDims.data() : next;
    tensor.bytes = getElementBytes(tensor.type);
    for (next = tensor.shape; next != tensor.shape + tensor.rank; ++next)
      if (__builtin_mul_overflow(tensor.bytes, *next, &tensor.bytes))
        throw blame(image, i, "would be too large");
  }
}

/// Appends the caller's buffers to `context.buffers`, once they are checked.
template <typename Buffer>
void addBuffers(qopt_context &context, const Buffer *buffers, size_t count,
                int64_t expected, const char *kind) {
  checkCount(count, expected, kind);
  const Image &image = *context.library.image;
  for (size_t i = 0; i < count; ++i) {
    auto [data, bytes] = (&require(buffers, kind))[i];
    size_t index = context.buffers.size();
    const qopt_tensor_info &port = context.tensors[index];
    if (bytes != port.bytes)
      throw blame(image, index,
                  "takes " + std::to_string(port.bytes) +
                      " bytes, but its buffer has " + std::to_string(bytes));
    if (bytes > 0 && !data)
      throw blame(image, index, "is null");
    if (bytes > 0 &&
        reinterpret_cast<uintptr_t>(data) % getElementBytes(port.type) != 0)
      throw blame(image, index, "is not aligned for its elements");
    context.buffers.push_back(data);
  }
}

void checkOverlap(const qopt_context &context) {
  const Image &image = *context.library.image;
  const std::vector<const void *> &buffers = context.buffers;
  auto begin = [&](size_t i) {
    return reinterpret_cast<uintptr_t>(buffers[i]);
  };
  auto end = [&](size_t i) { return begin(i) + context.tensors[i].bytes; };
  for (size_t output = image.numInputs; output < buffers.size(); ++output)
    for (size_t other = 0; other < output; ++other)
      if (std::max(begin(output), begin(other)) <
          std::min(end(output), end(other)))
        throw blame(image, output,
                    std::string("overlaps '") + image.ports[other].name + "'");
}

std::unique_ptr<qopt_context> createContext(const qopt_model &model,
                                            int threads, int device) {
  auto created = std::make_unique<qopt_context>();
  created->library = model.library;
  created->device = device;
  created->buffers.reserve(model.tensors.size() + 1);
  created->tensors = model.tensors;
  created->hasShapes = !needsShapes(model.library);
  const Port *ports = model.library.image->ports;
  for (int64_t i = 0; i < model.library.image->numInputs; ++i)
    created->inputDims.insert(created->inputDims.end(), ports[i].shape,
                              ports[i].shape + ports[i].rank);
  created->outputs.resize(model.library.image->numOutputs);
  prepare(*created, threads);
  return created;
}

cuda::Graph &requireGraph(const qopt_context &context) {
  if (context.staged)
    throw Failure(QOPT_ERROR_ARGUMENT,
                  "the model runs in stages, so it takes only host buffers");
  if (!context.prepared->getGraph())
    throw Failure(QOPT_ERROR_ARGUMENT,
                  "the model was not compiled with --target cuda");
  return *context.prepared->getGraph();
}

void listInputs(qopt_context &context, const qopt_input *inputs, size_t count) {
  if (!context.hasShapes)
    throw Failure(
        QOPT_ERROR_ARGUMENT,
        "the model has open dimensions; call qopt_context_set_shapes");
  context.hasOutputs = false;
  context.buffers.clear();
  addBuffers(context, inputs, count, context.library.image->numInputs,
             "inputs");
}

void listOutputs(qopt_context &context, const qopt_output *outputs,
                 size_t count) {
  addBuffers(context, outputs, count, context.library.image->numOutputs,
             "outputs");
  checkOverlap(context);
  context.buffers.push_back(context.sizes.numbers.data());
}

/// Puts the outputs of a model in stages back to what the model says of them.
void forgetOutputs(qopt_context &context) {
  const Image &image = *context.library.image;
  for (int64_t i = 0; context.staged && i < image.numOutputs; ++i) {
    context.outputs[i] = {};
    context.tensors[image.numInputs + i].shape =
        image.ports[image.numInputs + i].shape;
    context.tensors[image.numInputs + i].bytes =
        image.ports[image.numInputs + i].bytes;
  }
}

/// On the inputs that were listed.
void runInContext(qopt_context &context) {
  qopt_tensor_info *tensor = &context.tensors[context.buffers.size()];
  if (context.staged) {
    forgetOutputs(context);
    context.staged->run(context.buffers.data(), context.inputDims);
    for (size_t i = 0; i < context.outputs.size(); ++i) {
      context.outputs[i] = context.staged->getOutput(i);
      tensor[i].shape = context.outputs[i].getShape().data();
      tensor[i].bytes = context.outputs[i].getBytes();
    }
    return;
  }
  for (Slot &output : context.outputs)
    context.buffers.push_back(output.reserve({1}, tensor++->bytes));
  context.buffers.push_back(context.sizes.numbers.data());
  context.prepared->run(context.buffers.data());
}

void setShapes(qopt_context &context, const qopt_shape *shapes, size_t count) {
  context.hasShapes = !needsShapes(context.library);
  context.hasOutputs = false;
  forgetOutputs(context);
  readShapes(context, shapes, count);
  if (!context.hasShapes)
    computeSizes(context, shapes);
  context.hasShapes = true;
}

void runWithCaches(qopt_context &context, Caches &caches,
                   const qopt_shape *shapes, const qopt_input *inputs,
                   size_t count) {
  const Image &image = *context.library.image;
  auto numCaches = static_cast<int64_t>(caches.size());
  checkCount(count, image.numInputs - numCaches, "other inputs");
  std::vector<qopt_shape> all(shapes, &require(shapes, "shapes") + count);
  for (size_t i = 0; i < caches.size(); ++i)
    all.push_back({caches.getShape(i).data(), caches.getShape(i).size()});
  setShapes(context, all.data(), all.size());
  context.buffers.clear();
  addBuffers(context, inputs, count, image.numInputs - numCaches, "inputs");
  std::vector<int64_t> lengths;
  for (auto tensor = context.tensors.end() - numCaches;
       tensor != context.tensors.end(); ++tensor)
    lengths.push_back(tensor->shape[0]);
  caches.reserve(lengths);
  auto addCaches = [&] {
    for (size_t i = 0; i < caches.size(); ++i)
      context.buffers.push_back(caches.getData(i));
  };
  addCaches();
  for (int64_t i = 0; i < image.numOutputs; ++i) {
    Slot &output = context.outputs[i];
    if (i < image.numOutputs - numCaches)
      context.buffers.push_back(
          output.reserve({1}, context.tensors[image.numInputs + i].bytes));
    else
      output = {};
  }
  addCaches();
  context.buffers.push_back(context.sizes.numbers.data());
  context.prepared->run(context.buffers.data());
  caches.accept();
}
} // namespace

uint32_t qopt_abi_version() { return QOPT_ABI_VERSION; }

const char *qopt_last_error() { return lastError; }

qopt_status qopt_model_load(const char *path, qopt_model **model) {
  return guard([&] {
    require(model, "model") = nullptr;
    *model = describe(loadLibrary(&require(path, "path"), loadOneDnn));
  });
}

qopt_status qopt_model_open(const qopt_library *library, qopt_model **model) {
  return guard([&] {
    require(model, "model") = nullptr;
    *model = describe(openLinkedLibrary(
        require(reinterpret_cast<const Image *>(library), "library"),
        loadOneDnn));
  });
}

void qopt_model_free(qopt_model *model) { delete model; }

size_t qopt_model_num_inputs(const qopt_model *model) {
  return model ? model->library.image->numInputs : 0;
}

size_t qopt_model_num_outputs(const qopt_model *model) {
  return model ? model->library.image->numOutputs : 0;
}

const qopt_tensor_info *qopt_model_input(const qopt_model *model,
                                         size_t index) {
  return index < qopt_model_num_inputs(model) ? &model->tensors[index]
                                              : nullptr;
}

const qopt_tensor_info *qopt_model_output(const qopt_model *model,
                                          size_t index) {
  return index < qopt_model_num_outputs(model)
             ? &model->tensors[qopt_model_num_inputs(model) + index]
             : nullptr;
}

qopt_status qopt_context_create(const qopt_model *model, int threads,
                                qopt_context **context) {
  return guard([&] {
    require(context, "context") = nullptr;
    *context = createContext(require(model, "model"), threads, 0).release();
  });
}

qopt_status qopt_context_create_on_device(const qopt_model *model, int device,
                                          qopt_context **context) {
  return guard([&] {
    require(context, "context") = nullptr;
    auto created = createContext(require(model, "model"), 1, device);
    if (!created->staged || !created->staged->usesGpu())
      requireGraph(*created);
    *context = created.release();
  });
}

qopt_status qopt_context_set_threads(qopt_context *context, int threads) {
  return guard([&] {
    ExclusiveUse use(require(context, "context"));
    prepare(*context, threads);
  });
}

const char *qopt_context_warnings(const qopt_context *context) {
  return context ? context->warnings.c_str() : "";
}

void qopt_context_free(qopt_context *context) { delete context; }

qopt_status qopt_context_set_shapes(qopt_context *context,
                                    const qopt_shape *shapes,
                                    size_t numInputs) {
  return guard([&] {
    ExclusiveUse use(require(context, "context"));
    setShapes(*context, shapes, numInputs);
  });
}

const qopt_tensor_info *qopt_context_input(const qopt_context *context,
                                           size_t index) {
  if (!context || !context->hasShapes)
    return nullptr;
  auto count = static_cast<size_t>(context->library.image->numInputs);
  return index < count ? &context->tensors[index] : nullptr;
}

const qopt_tensor_info *qopt_context_output(const qopt_context *context,
                                            size_t index) {
  if (!context || !context->hasShapes)
    return nullptr;
  auto first = static_cast<size_t>(context->library.image->numInputs);
  return index < context->tensors.size() - first
             ? &context->tensors[first + index]
             : nullptr;
}

qopt_status qopt_run(qopt_context *context, const qopt_input *inputs,
                     size_t numInputs, const qopt_output *outputs,
                     size_t numOutputs) {
  return guard([&] {
    ExclusiveUse use(require(context, "context"));
    listInputs(*context, inputs, numInputs);
    if (context->staged)
      runInContext(*context);
    listOutputs(*context, outputs, numOutputs);
    if (context->prepared)
      return context->prepared->run(context->buffers.data());
    for (size_t i = 0; i < numOutputs; ++i)
      if (outputs[i].bytes > 0)
        std::memcpy(outputs[i].data, context->outputs[i].getData(),
                    outputs[i].bytes);
  });
}

qopt_status qopt_run_in_context(qopt_context *context, const qopt_input *inputs,
                                size_t numInputs) {
  return guard([&] {
    ExclusiveUse use(require(context, "context"));
    listInputs(*context, inputs, numInputs);
    runInContext(*context);
    context->hasOutputs = true;
  });
}

const void *qopt_context_output_data(const qopt_context *context,
                                     size_t index) {
  return context && context->hasOutputs && index < context->outputs.size()
             ? context->outputs[index].getData()
             : nullptr;
}

qopt_status qopt_state_create(const qopt_model *model, size_t batch,
                              qopt_state **state) {
  return guard([&] {
    require(state, "state") = nullptr;
    auto created = std::make_unique<qopt_state>();
    created->library = require(model, "model").library;
    for (size_t i = 0; i < qopt_model_num_inputs(model); ++i)
      if (const qopt_tensor_info &input = model->tensors[i];
          std::string_view(input.name).rfind(kStatePrefix, 0) == 0)
        created->caches.add({input.shape, input.shape + input.rank},
                            getElementBytes(input.type),
                            static_cast<int64_t>(batch));
    if (created->caches.size() == 0 || model->library.script)
      throw Failure(QOPT_ERROR_ARGUMENT,
                    "the library was not compiled with --state");
    *state = created.release();
  });
}

size_t qopt_state_length(const qopt_state *state) {
  return state ? state->caches.getLength() : 0;
}

qopt_status qopt_state_truncate(qopt_state *state, size_t length) {
  return guard([&] { require(state, "state").caches.truncate(length); });
}

void qopt_state_free(qopt_state *state) { delete state; }

qopt_status qopt_run_with_state(qopt_context *context, qopt_state *state,
                                const qopt_shape *shapes,
                                const qopt_input *inputs, size_t numInputs) {
  return guard([&] {
    ExclusiveUse use(require(context, "context"));
    if (require(state, "state").library.image != context->library.image)
      throw Failure(QOPT_ERROR_ARGUMENT, "the state is of another model");
    runWithCaches(*context, state->caches, shapes, inputs, numInputs);
    context->hasOutputs = true;
  });
}

qopt_status qopt_run_on_stream(qopt_context *context, const qopt_input *inputs,
                               size_t numInputs, const qopt_output *outputs,
                               size_t numOutputs, void *stream) {
  return guard([&] {
    ExclusiveUse use(require(context, "context"));
    cuda::Graph &graph = requireGraph(*context);
    listInputs(*context, inputs, numInputs);
    listOutputs(*context, outputs, numOutputs);
    // A kernel that met another address would spoil the whole CUDA context.
    for (size_t i = 0; i < context->tensors.size(); ++i)
      if (context->tensors[i].bytes > 0 &&
          !graph.getDevice().holds(context->buffers[i]))
        throw blame(*context->library.image, i,
                    "is not in the memory of GPU " +
                        std::to_string(context->device));
    graph.runOnStream(context->buffers.data(), stream);
  });
}
