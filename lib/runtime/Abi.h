// What compiled code calls in the CPU runtime. Shared with the compiler, which
// emits the calls and the descriptors.

#ifndef QOPT_LIB_RUNTIME_ABI_H
#define QOPT_LIB_RUNTIME_ABI_H

#include <cstdint>

namespace qopt::runtime {

/// Of the arena and of each buffer in it: one cache line.
constexpr int64_t kAlignment = 64;
/// Appended to a function's name, these give its other two symbols.
constexpr const char *kLoadSuffix = "_load";
constexpr const char *kArenaSuffix = "_arena_bytes";

// NOLINTNEXTLINE(performance-enum-size): the descriptor has no padding.
enum class DataType : int32_t { F32, S32, S8, U8 };

/// The attributes of a kernel.conv. Shapes are channels-last.
struct ConvDescriptor {
  int64_t spatialRank, groups;
  int64_t inputShape[5], weightsShape[5], outputShape[5];
  int64_t strides[3], dilations[3], padsBefore[3], padsAfter[3];
  DataType inputType, sumType, outputType;
  int32_t hasSum;
  int32_t inputZeroPoint, sumZeroPoint, outputZeroPoint;
  float sumScale, min, max;
};

/// The attributes of a kernel.matmul.
struct MatMulDescriptor {
  int64_t batch, rows, depth, columns;
  /// F32, or S32 for a product of bytes.
  DataType outputType;
  int32_t lhsZeroPoint, rhsZeroPoint, unused;
};

class Context;
using Task = void (*)(void *const *buffers, int64_t begin, int64_t end);

// NOLINTBEGIN(readability-identifier-naming): C names.
extern "C" {
/// Kernels are numbered in the order of their creation. A failure is kept in
/// the context; nothing here throws.
void qopt_create_conv(Context *context, const ConvDescriptor *descriptor,
                      const void *weights, const float *scales,
                      const float *bias);
void qopt_create_matmul(Context *context, const MatMulDescriptor *descriptor);
/// `buffers` holds the kernel's inputs, then its output.
void qopt_run_kernel(Context *context, int64_t index, void *const *buffers);
void qopt_run_parallel(Task task, void *const *buffers, int64_t extent);
/// Makes the run fail with `message` unless `holds`. The run goes on.
void qopt_check(Context *context, int64_t holds, const char *message);
void qopt_observe(Context *context, int64_t index, const float *data,
                  int64_t count);
}
// NOLINTEND(readability-identifier-naming)

} // namespace qopt::runtime

#endif // QOPT_LIB_RUNTIME_ABI_H
