// Runs the libraries that qopt-compile writes. Link with -lqopt_runtime.
//
// A model holds the code and the weights, and any number of threads may use it
// at once. A context holds the memory of one inference at a time. A function
// that can fail returns a status; none throws.

#ifndef QOPT_RUNTIME_H
#define QOPT_RUNTIME_H

#include <stddef.h>
#include <stdint.h>

// Of these functions, and of the libraries that they load.
#define QOPT_ABI_VERSION 1

#ifdef __cplusplus
extern "C" {
#endif

// NOLINTBEGIN(readability-identifier-naming): C names.

typedef enum qopt_status {
  QOPT_OK = 0,
  // The call itself is wrong: a null pointer, a buffer of the wrong size.
  QOPT_ERROR_ARGUMENT = 1,
  // A file is missing or damaged, or is not a compiled model.
  QOPT_ERROR_FILE = 2,
  // The model needs another processor or GPU, or another version of the
  // runtime.
  QOPT_ERROR_INCOMPATIBLE = 3,
  QOPT_ERROR_MEMORY = 4,
  // The model could not be computed, as with an index that is out of range.
  QOPT_ERROR_RUN = 5
} qopt_status;

typedef enum qopt_type {
  // One byte, 0 or 1.
  QOPT_BOOL = 0,
  QOPT_INT8 = 1,
  QOPT_UINT8 = 2,
  QOPT_INT16 = 3,
  QOPT_UINT16 = 4,
  QOPT_INT32 = 5,
  QOPT_UINT32 = 6,
  QOPT_INT64 = 7,
  QOPT_UINT64 = 8,
  QOPT_FLOAT16 = 9,
  QOPT_FLOAT32 = 10,
  QOPT_FLOAT64 = 11
} qopt_type;

// An input or output, dense and row-major. Later releases may append fields.
// Where the model leaves a dimension open, it is -1, and `bytes` is 0.
typedef struct qopt_tensor_info {
  // Ends in a zero byte, which `name_length` does not count.
  const char *name;
  size_t name_length;
  qopt_type type;
  size_t rank;
  const int64_t *shape;
  size_t bytes;
} qopt_tensor_info;

// The caller's memory, aligned for its elements.
typedef struct qopt_input {
  const void *data;
  size_t bytes;
} qopt_input;

typedef struct qopt_output {
  void *data;
  size_t bytes;
} qopt_output;

typedef struct qopt_shape {
  const int64_t *sizes;
  size_t rank;
} qopt_shape;

typedef struct qopt_library qopt_library;
typedef struct qopt_model qopt_model;
typedef struct qopt_context qopt_context;
typedef struct qopt_state qopt_state;

// The QOPT_ABI_VERSION of the runtime that the program found.
uint32_t qopt_abi_version(void);

// Why the calling thread's last failed call failed, or "". Never null.
const char *qopt_last_error(void);

// Opens a library by its path. A library is code: load only what you trust.
qopt_status qopt_model_load(const char *path, qopt_model **model);
// Opens a library that the program is linked with. Its header declares the
// function that gives `library`.
qopt_status qopt_model_open(const qopt_library *library, qopt_model **model);
// The model's contexts stay usable. Takes null.
void qopt_model_free(qopt_model *model);

size_t qopt_model_num_inputs(const qopt_model *model);
size_t qopt_model_num_outputs(const qopt_model *model);
// Valid until the model is freed. Null if there is no such tensor.
const qopt_tensor_info *qopt_model_input(const qopt_model *model, size_t index);
const qopt_tensor_info *qopt_model_output(const qopt_model *model,
                                          size_t index);

// Prepares the kernels and all memory, to compute on `threads` threads. With 0
// it takes OMP_NUM_THREADS, or else all cores within a container's CPU quota.
// It uses no more than OpenMP grants: one, within a caller's parallel region.
qopt_status qopt_context_create(const qopt_model *model, int threads,
                                qopt_context **context);
// For a GPU model: as qopt_context_create, which takes GPU 0, on the GPU with
// that number in CUDA's order.
qopt_status qopt_context_create_on_device(const qopt_model *model, int device,
                                          qopt_context **context);
// Prepares the kernels again. After a failure the context is as it was.
qopt_status qopt_context_set_threads(qopt_context *context, int threads);
// One line for each layer that got a slow kernel on this processor, or "".
// Valid until the context is prepared again or freed.
const char *qopt_context_warnings(const qopt_context *context);
// Takes null.
void qopt_context_free(qopt_context *context);

// Gives the shapes of all inputs, in the model's order, for the runs that
// follow. A model with open dimensions needs this before its first run. It
// compiles nothing, and allocates only if the shapes need more memory than any
// before. After a failure such a context has no shapes.
qopt_status qopt_context_set_shapes(qopt_context *context,
                                    const qopt_shape *shapes,
                                    size_t num_inputs);
// As qopt_model_input and qopt_model_output, for those shapes. Valid until they
// are set again, or the context is freed. Null if it has no shapes. A size that
// depends on values stays -1 until a run has found it.
const qopt_tensor_info *qopt_context_input(const qopt_context *context,
                                           size_t index);
const qopt_tensor_info *qopt_context_output(const qopt_context *context,
                                            size_t index);

// Computes one inference in the caller's buffers, which are in the model's
// order. An output may overlap no other buffer. After a failure the outputs
// mean nothing, and the context can run again.
qopt_status qopt_run(qopt_context *context, const qopt_input *inputs,
                     size_t num_inputs, const qopt_output *outputs,
                     size_t num_outputs);

// As qopt_run, for outputs whose sizes depend on the inputs' values, such as
// the boxes that a detector finds. The context keeps the outputs, and
// qopt_context_output then describes them. It works for any model.
qopt_status qopt_run_in_context(qopt_context *context, const qopt_input *inputs,
                                size_t num_inputs);
// The elements of such an output. Valid, as is their description, until the
// context runs again, gets shapes or is freed. Null if there are none.
const void *qopt_context_output_data(const qopt_context *context, size_t index);

// For a library from `qopt-compile --state`: the key/value cache of `batch`
// sequences, which starts empty. It stands for the model's last inputs and
// outputs, whose names start with "state:". One thread may use it at a time.
qopt_status qopt_state_create(const qopt_model *model, size_t batch,
                              qopt_state **state);
// The number of tokens in it.
size_t qopt_state_length(const qopt_state *state);
// Forgets all but the first `length`.
qopt_status qopt_state_truncate(qopt_state *state, size_t length);
// Takes null.
void qopt_state_free(qopt_state *state);
// As qopt_context_set_shapes and then qopt_run_in_context, with only the other
// inputs. It appends the new tokens to `state`, unless it fails.
qopt_status qopt_run_with_state(qopt_context *context, qopt_state *state,
                                const qopt_shape *shapes,
                                const qopt_input *inputs, size_t num_inputs);

// For a GPU model: as qopt_run, with buffers in the memory of the context's
// GPU. Those that are aligned to 16 bytes are not copied. The work is queued on
// `stream`, a CUstream or cudaStream_t of the GPU's primary context, and the
// buffers must stay until it is done. The call waits for that only if the model
// checks its data, as for an index that is out of range.
qopt_status qopt_run_on_stream(qopt_context *context, const qopt_input *inputs,
                               size_t num_inputs, const qopt_output *outputs,
                               size_t num_outputs, void *stream);

// NOLINTEND(readability-identifier-naming)

#ifdef __cplusplus
} // extern "C"
#endif

#endif // QOPT_RUNTIME_H
