// The contract between compiled code and the runtime. Users keep compiled
// libraries, so the layouts here only grow at their ends, with a new image
// version.

#ifndef QOPT_LIB_RUNTIME_ABI_H
#define QOPT_LIB_RUNTIME_ABI_H

#include <cstdint>

namespace qopt::runtime {

/// A library has the lowest version that covers what it calls. Version 2 added
/// `Host::createExtendedConv`, version 3 `Image::sizes`, version 4
/// `Host::describeLaunch`, version 5 `Image::script`, and version 6
/// `Host::runOpenKernel`.
constexpr int64_t kNewestImageVersion = 6;
/// Of the arena and of each buffer in it: one cache line.
constexpr int64_t kAlignment = 64;
/// Appended to a function's name, these give the symbols of its `Program`.
constexpr const char *kLoadSuffix = "_load";
constexpr const char *kRunSuffix = "_run";
constexpr const char *kArenaSuffix = "_arena_bytes";
/// Only a function with open shapes has a `SizeTable`.
constexpr const char *kSizesSuffix = "_sizes";
/// The `Image` that a compiled library exports.
constexpr const char *kImageSymbol = "qopt_image";

// NOLINTNEXTLINE(performance-enum-size): the descriptor has no padding.
enum class DataType : int32_t { F32, S32, S8, U8 };

/// The attributes of a kernel.conv. Shapes are channels-last, and an open size
/// is negative.
struct ConvDescriptor {
  int64_t spatialRank, groups;
  int64_t inputShape[5], weightsShape[5], outputShape[5];
  int64_t strides[3], dilations[3], padsBefore[3], padsAfter[3];
  DataType inputType, sumType, outputType;
  int32_t hasSum;
  int32_t inputZeroPoint, sumZeroPoint, outputZeroPoint;
  float sumScale, min, max;
};

/// Whether a size is open, on `firstAxis` or a later one.
inline bool isOpen(const ConvDescriptor &conv, int64_t firstAxis = 0) {
  for (int64_t axis = firstAxis; axis <= conv.spatialRank; ++axis)
    if (conv.inputShape[axis] < 0)
      return true;
  return false;
}

/// The attributes of a kernel.matmul.
struct MatMulDescriptor {
  int64_t batch, rows, depth, columns;
  /// F32, or S32 for a product of bytes.
  DataType outputType;
  int32_t lhsZeroPoint, rhsZeroPoint, unused;
};

// NOLINTNEXTLINE(performance-enum-size): it is passed in a whole register.
enum class DeviceRole : int64_t { Input, Output, Arena, Constant };

/// An offset in bytes, in the GPU's buffer of that number.
struct DeviceAddress {
  int64_t buffer, offset;
};

/// Replaces a kernel's argument by a TMA tensor map of the buffer there. Axes
/// count from the innermost. A tensor of rank 2 is read in plain boxes, and any
/// other as the windows of a convolution. Sizes and strides may be open.
struct TensorMapDescriptor {
  /// `rank` is 0 if there is no map. Elements of 4 bytes are read as tf32.
  int64_t argument, rank, elementBytes;
  /// What one copy takes: a row's bytes, and the rows.
  int64_t boxBytes, boxRows;
  /// The strides are in bytes, and start with that of axis 1.
  int64_t sizes[5], strides[4];
  /// For each spatial axis: the step between windows, and how far the first and
  /// the last possible window start after the first and the last position.
  int64_t steps[3], lower[3], upper[3];
};

/// The numbers in the `details` of a kernel.graph.
struct LaunchDetails {
  int64_t multiplyAdds, bytes, overlaps, team;
  TensorMapDescriptor map;
};

using Task = void (*)(void *const *buffers, int64_t begin, int64_t end);

// NOLINTNEXTLINE(performance-enum-size): the descriptor has no padding.
enum class Activation : int32_t { None, Swish, HardSwish, GeluErf, GeluTanh };

/// The further attributes of a kernel.conv.
struct ConvExtension {
  Activation activation;
  float alpha, beta, activationScale;
  /// Of the kernel's buffers, those after its input that belong to `finish`.
  int64_t numFinishBuffers;
};

/// The channels of each pixel that a compiled epilogue gets at once.
constexpr int64_t kFinishChannels = 16;

/// What compiled code calls. It goes through this table rather than through
/// symbols, so a library links no runtime and loads before its version is
/// known. The host keeps a failure; nothing here throws.
struct Host {
  /// Kernels are numbered in the order of their creation.
  void (*createConv)(Host *, const ConvDescriptor *, const void *weights,
                     const float *scales, const float *bias);
  void (*createMatMul)(Host *, const MatMulDescriptor *);
  /// `buffers` holds the kernel's inputs, then its output.
  void (*runKernel)(Host *, int64_t index, void *const *buffers);
  void (*runParallel)(Host *, Task, void *const *buffers, int64_t extent);
  /// Makes the run fail with `message` unless `holds`. The run goes on.
  void (*check)(Host *, int64_t holds, const char *message);
  void (*observe)(Host *, int64_t index, const float *data, int64_t count);

  /// These describe a kernel.graph, part by part and in order. Negative
  /// numbers mean what they mean there.
  void (*addDeviceBuffer)(Host *, DeviceRole, int64_t bytes,
                          const void *constant);
  void (*addLaunch)(Host *, const char *kernel, int64_t blocks, int64_t threads,
                    int64_t sharedBytes, const DeviceAddress *arguments,
                    int64_t count);
  void (*addDeviceCheck)(Host *, int64_t buffer, int64_t offset,
                         const char *message);
  /// Makes one kernel of those parts.
  void (*createGraph)(Host *, const char *ptx, int64_t capability);

  /// As `createConv`. If `finish` is not null, it takes the place of all
  /// post-ops. After its own buffers it gets `kFinishChannels` int32 sums for
  /// each pixel, and the int64 offsets of those pixels in the output. Its two
  /// numbers are the first channel and the number of pixels.
  void (*createExtendedConv)(Host *, const ConvDescriptor *,
                             const void *weights, const float *scales,
                             const float *bias, const ConvExtension *,
                             Task finish);

  /// Adds to the last `addLaunch`.
  void (*describeLaunch)(Host *, const char *layer, const char *choice,
                         const LaunchDetails *);

  /// As `runKernel`, for a convolution with open sizes. `shapes` holds that of
  /// the input, then that of the output.
  void (*runOpenKernel)(Host *, int64_t index, void *const *buffers,
                        const int64_t *shapes);
};

// NOLINTNEXTLINE(performance-enum-size): it fills a word of the table.
enum class SizeOperator : int64_t { Constant, Add, Multiply, Divide, Max };

/// How to compute a list of numbers, which starts with all dimensions of all
/// inputs. Three arrays follow it, and then texts that each end in a zero byte:
/// - for each further number, an operator and the positions of its operands, or
///   the constant itself. A quotient is rounded down, and is 0 unless the
///   divisor is positive;
/// - for each condition, the position of a number that must not be negative,
///   and the offset of the text that says so;
/// - the positions of all dimensions of all outputs.
struct SizeTable {
  int64_t numDims, numSteps, numConditions, numOutputDims;
  /// The position of the arena's size.
  int64_t arenaBytes;
};

/// One compiled function.
struct Program {
  /// Creates its kernels.
  void (*load)(Host *);
  /// `buffers` holds the inputs, then the outputs, and with open shapes then
  /// the numbers of the `SizeTable`.
  void (*run)(const void *const *buffers, void *arena, Host *);
  const int64_t *arenaBytes;
};

/// An input or output. `type` is a `qopt_type`. If a dimension is open, it is
/// -1, and `bytes` is 0.
struct Port {
  const char *name;
  int64_t nameLength, type, rank;
  const int64_t *shape;
  int64_t bytes;
};

/// A script is a list of these, each followed by its arguments. Most name
/// slots, which hold one tensor each.
// NOLINTNEXTLINE(performance-enum-size): it fills a word of the script.
enum class Command : int64_t {
  /// A stage, the numbers of its inputs and outputs, and then those.
  Run,
  /// From, to.
  Copy,
  /// From, to: an int64 scalar becomes the length of a vector without data.
  Measure,
  /// A boolean scalar, and the word to go on from if it is false.
  JumpUnless,
  /// The word to go on from.
  Jump,
  /// To, a rank, and as many sizes, of which one is 0.
  Clear,
  /// From, to: adds an entry to the first axis.
  Append,
};

struct Image;

/// Runs a model in stages, where values decide its sizes or its path. The first
/// slots are the model's inputs, and the next its outputs.
struct Script {
  const int64_t *words;
  int64_t numWords, numSlots;
  const Image *const *stages;
  int64_t numStages;
  /// The bounds on all dimensions of all inputs.
  const int64_t *least, *most;
};

/// All that a compiled library says of itself.
struct Image {
  /// The first field in every version.
  int64_t abiVersion;
  /// The value of --cpu, and the features that the code may use, with a space
  /// after each.
  const char *cpu, *cpuFeatures;
  int64_t usesOneDnn;
  Program program;
  int64_t numInputs, numOutputs;
  /// The inputs, then the outputs.
  const Port *ports;
  /// Null if all shapes are fixed.
  const SizeTable *sizes;
  /// If not null, it takes the place of `program` and `sizes`.
  const Script *script;
};

static_assert(sizeof(ConvDescriptor) == 272 && sizeof(MatMulDescriptor) == 48 &&
                  sizeof(ConvExtension) == 24 && sizeof(Host) == 104 &&
                  sizeof(LaunchDetails) == 216 && sizeof(Port) == 48 &&
                  sizeof(Script) == 56 && sizeof(Image) == 96,
              "these are the layouts of image version 6");

} // namespace qopt::runtime

#endif // QOPT_LIB_RUNTIME_ABI_H
