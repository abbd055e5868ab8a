// kernel.conv on oneDNN.

#include "lib/runtime/onednn/Kernels.h"
#include "lib/runtime/onednn/Primitive.h"
#include "lib/runtime/winograd/Winograd.h"

#include <algorithm>
#include <cmath>

namespace qopt::runtime {
namespace {

using Desc = dnnl::memory::desc;
using Dims = dnnl::memory::dims;
using Tag = dnnl::memory::format_tag;
using Type = dnnl::memory::data_type;
using ConvPrimitiveDesc = dnnl::convolution_forward::primitive_desc;

Type toDnnl(DataType type) {
  constexpr Type kTypes[] = {Type::f32, Type::s32, Type::s8, Type::u8};
  return kTypes[static_cast<size_t>(type)];
}

/// A dense layer becomes a 1x1 convolution over its rows, since those kernels
/// take packed weights on every instruction set. Other layers get at least two
/// spatial axes, which is what most kernels cover.
ConvDescriptor withImageAxes(ConvDescriptor conv) {
  bool isDense = conv.spatialRank == 0;
  while (conv.spatialRank < 2) {
    auto insert = [](int64_t *list, int64_t count, int64_t value) {
      std::copy_backward(list, list + count, list + count + 1);
      list[0] = value;
    };
    for (int64_t *shape :
         {conv.inputShape, conv.weightsShape, conv.outputShape})
      insert(shape + 1, conv.spatialRank + 1, 1);
    insert(conv.strides, conv.spatialRank, 1);
    insert(conv.dilations, conv.spatialRank, 1);
    insert(conv.padsBefore, conv.spatialRank, 0);
    insert(conv.padsAfter, conv.spatialRank, 0);
    ++conv.spatialRank;
  }
  if (isDense) {
    std::swap(conv.inputShape[0], conv.inputShape[2]);
    std::swap(conv.outputShape[0], conv.outputShape[2]);
  }
  return conv;
}

/// A channels-last shape in oneDNN's order.
Dims getDims(const ConvDescriptor &conv, const int64_t *shape) {
  Dims dims = {shape[0], shape[conv.spatialRank + 1]};
  dims.insert(dims.end(), shape + 1, shape + 1 + conv.spatialRank);
  return dims;
}

Desc describeActivations(const ConvDescriptor &conv, const int64_t *shape,
                         DataType type) {
  return {getDims(conv, shape), toDnnl(type),
          conv.spatialRank == 2 ? Tag::nhwc : Tag::ndhwc};
}

Desc describeWeights(const ConvDescriptor &conv) {
  Dims dims = getDims(conv, conv.weightsShape);
  Type type = conv.inputType == DataType::F32 ? Type::f32 : Type::s8;
  if (conv.groups == 1)
    return {dims, type, conv.spatialRank == 2 ? Tag::ohwi : Tag::odhwi};
  dims[0] /= conv.groups;
  dims.insert(dims.begin(), conv.groups);
  return {dims, type, conv.spatialRank == 2 ? Tag::gohwi : Tag::godhwi};
}

bool hasWindowOfOnlyPadding(const ConvDescriptor &conv) {
  for (int64_t axis = 0; axis < conv.spatialRank; ++axis) {
    for (int64_t i = 0; i < conv.outputShape[axis + 1]; ++i) {
      int64_t at = i * conv.strides[axis] - conv.padsBefore[axis];
      int64_t tap = 0;
      for (; at < 0; at += conv.dilations[axis])
        ++tap;
      if (tap >= conv.weightsShape[axis + 1] || at >= conv.inputShape[axis + 1])
        return true;
    }
  }
  return false;
}

/// Whether a brgemm kernel copies several taps into one run of channels. Its
/// weights then have no block of input channels.
bool mergesTaps(const ConvDescriptor &conv, const ConvPrimitiveDesc &kernel) {
  Dims blocked = kernel.weights_desc().get_inner_idxs();
  return !blocked.empty() && blocked.back() != (conv.groups > 1 ? 2 : 1);
}

/// Float SSE kernels crash on a residual that is not aligned to 16 bytes.
bool needsAlignedResidual(const ConvDescriptor &conv,
                          const ConvPrimitiveDesc &kernel) {
  return conv.inputType == DataType::F32 && conv.hasSum &&
         mentions(kernel.impl_info_str(), "sse41");
}

/// In these cases the int8 kernels of oneDNN 3.13 can give wrong sums with no
/// error, or crash.
bool isFaulty(const ConvDescriptor &conv, const ConvPrimitiveDesc &kernel) {
  std::string implementation = kernel.impl_info_str();
  if (conv.inputType == DataType::F32)
    return false;
  int64_t channels = conv.weightsShape[conv.spatialRank + 1];
  bool isPlainWindow = conv.spatialRank == 2 && channels % 32 == 0 &&
                       conv.dilations[0] == 1 && conv.dilations[1] == 1;
  if (mentions(implementation, "amx") &&
      (conv.groups > 1 || !(isPlainWindow || mentions(implementation, "1x1"))))
    return true;
  if (!mentions(implementation, "brg"))
    return false;
  // Without VNNI, a pair of products that spans two taps can saturate.
  if (addsPairsIn16Bits(implementation) && mergesTaps(conv, kernel))
    return true;
  bool spreadsEachChannel = conv.groups > 1 && channels == 1 &&
                            conv.weightsShape[0] / conv.groups > 16;
  return conv.inputZeroPoint != 0 &&
         (spreadsEachChannel || hasWindowOfOnlyPadding(conv));
}

void appendActivation(dnnl::post_ops &epilogue,
                      const ConvExtension &extension) {
  using dnnl::algorithm;
  constexpr algorithm kAlgorithms[] = {
      algorithm::undef, algorithm::eltwise_swish, algorithm::eltwise_hardswish,
      algorithm::eltwise_gelu_erf, algorithm::eltwise_gelu_tanh};
  if (extension.activation == Activation::None)
    return;
  epilogue.append_eltwise(
      kAlgorithms[static_cast<size_t>(extension.activation)], extension.alpha,
      extension.beta);
  if (extension.activationScale != 1)
    epilogue.append_eltwise(algorithm::eltwise_linear,
                            extension.activationScale, 0);
}

/// With `addsPartial`, the epilogue starts by adding a float tensor.
ConvPrimitiveDesc selectKernel(const ConvDescriptor &conv,
                               const ConvExtension &extension,
                               bool addsPartial) {
  dnnl::post_ops epilogue;
  if (addsPartial)
    epilogue.append_binary(
        dnnl::algorithm::binary_add,
        describeActivations(conv, conv.outputShape, DataType::F32));
  if (conv.hasSum)
    epilogue.append_sum(conv.sumScale, conv.sumZeroPoint, toDnnl(conv.sumType));
  appendActivation(epilogue, extension);
  if (conv.min == 0 && conv.max == INFINITY)
    epilogue.append_eltwise(dnnl::algorithm::eltwise_relu, 0, 0);
  else if (conv.min != -INFINITY || conv.max != INFINITY)
    epilogue.append_eltwise(dnnl::algorithm::eltwise_clip, conv.min, conv.max);

  dnnl::primitive_attr attributes = makeAttributes();
  attributes.set_post_ops(epilogue);
  if (conv.inputType != DataType::F32)
    attributes.set_scales_mask(DNNL_ARG_WEIGHTS, conv.groups == 1 ? 0b1 : 0b11);
  if (conv.inputZeroPoint != 0)
    attributes.set_zero_points_mask(DNNL_ARG_SRC, 0);
  if (conv.outputZeroPoint != 0)
    attributes.set_zero_points_mask(DNNL_ARG_DST, 0);

  auto list = [&](const int64_t *values) {
    return Dims(values, values + conv.spatialRank);
  };
  // oneDNN counts the gaps between taps.
  Dims gaps = list(conv.dilations);
  for (int64_t &gap : gaps)
    --gap;
  Desc weights = describeWeights(conv);
  ConvPrimitiveDesc kernel{
      getEngine(),
      dnnl::prop_kind::forward_inference,
      dnnl::algorithm::convolution_direct,
      describeActivations(conv, conv.inputShape, conv.inputType),
      Desc(weights.get_dims(), weights.get_data_type(), Tag::any),
      Desc({conv.weightsShape[0]}, Type::f32, Tag::a),
      describeActivations(conv, conv.outputShape, conv.outputType),
      list(conv.strides),
      gaps,
      list(conv.padsBefore),
      list(conv.padsAfter),
      attributes};
  // With no activation, `createFloatConv` adds such a residual afterwards.
  bool hasActivation = extension.activation != Activation::None;
  while ((isFaulty(conv, kernel) ||
          (hasActivation && needsAlignedResidual(conv, kernel))) &&
         kernel.next_impl())
    ;
  return kernel;
}

/// All of each weight, or one of two halves that add up to it.
enum class Share : char { Whole = 'w', Half = 'h', Rest = 'r' };

void reorderWeights(const ConvDescriptor &conv, const void *weights,
                    Share share, dnnl::memory packed) {
  Desc layout = describeWeights(conv);
  std::vector<int8_t> shares;
  if (share != Share::Whole) {
    const auto *whole = static_cast<const int8_t *>(weights);
    shares.assign(whole, whole + layout.get_size());
    for (int8_t &weight : shares)
      weight = static_cast<int8_t>(share == Share::Half ? weight / 2
                                                        : weight - weight / 2);
    weights = shares.data();
  }
  dnnl::memory plain(layout, getEngine(), const_cast<void *>(weights));
  dnnl::stream stream(getEngine());
  dnnl::reorder(plain, packed).execute(stream, plain, packed);
  stream.wait();
}

dnnl::memory packWeights(const ConvDescriptor &conv, Desc layout,
                         const ConvConstants &constants, Share share) {
  std::vector<uint8_t> key = layout.get_blob();
  key.push_back(static_cast<uint8_t>(share));
  return {layout, getEngine(),
          constants.packed.get({key.begin(), key.end()}, layout.get_size(),
                               [&](void *memory) {
                                 reorderWeights(conv, constants.weights, share,
                                                {layout, getEngine(), memory});
                               })};
}

/// Its buffers are the input and the output.
Primitive preparePrimitive(const ConvDescriptor &conv,
                           const ConvPrimitiveDesc &kernel,
                           const ConvConstants &constants, Share share) {
  Primitive primitive(kernel);
  int64_t channels = conv.weightsShape[0];
  primitive.bindBuffer(DNNL_ARG_SRC, kernel.src_desc());
  primitive.bindBuffer(DNNL_ARG_DST, kernel.dst_desc());
  primitive.bind(DNNL_ARG_WEIGHTS,
                 packWeights(conv, kernel.weights_desc(), constants, share));
  primitive.bind(DNNL_ARG_BIAS, copyVector(constants.bias, channels));
  if (conv.inputType != DataType::F32)
    primitive.bind(DNNL_ARG_ATTR_SCALES | DNNL_ARG_WEIGHTS,
                   copyVector(constants.scales, channels));
  if (conv.inputZeroPoint != 0)
    primitive.bind(DNNL_ARG_ATTR_ZERO_POINTS | DNNL_ARG_SRC,
                   copyVector(&conv.inputZeroPoint, 1));
  if (conv.outputZeroPoint != 0)
    primitive.bind(DNNL_ARG_ATTR_ZERO_POINTS | DNNL_ARG_DST,
                   copyVector(&conv.outputZeroPoint, 1));
  return primitive;
}

/// With inputs up to 255, a pair is exact while its weights sum to within 128.
bool maySaturate(const ConvDescriptor &conv, const std::string &implementation,
                 const int8_t *weights, int64_t count) {
  if (!addsPairsIn16Bits(implementation))
    return false;
  // Direct kernels pair the channels of one tap; gemm pairs across taps too.
  int64_t run =
      mentions(implementation, "gemm") && !mentions(implementation, "brg")
          ? count / conv.weightsShape[0]
          : conv.weightsShape[conv.spatialRank + 1];
  for (int64_t start = 0; start < count; start += run)
    for (int64_t i = start; i + 1 < start + run; i += 2)
      if (std::abs(weights[i] + weights[i + 1]) > 128)
        return true;
  return false;
}

class Conv final : public Kernel {
public:
  Conv(const ConvDescriptor &descriptor, const ConvConstants &constants)
      : conv(withImageAxes(descriptor)) {
    ConvPrimitiveDesc kernel =
        selectKernel(conv, constants.extension, /*addsPartial=*/false);
    const auto *stored = static_cast<const int8_t *>(constants.weights);
    auto count = static_cast<int64_t>(describeWeights(conv).get_size());
    if (conv.inputType != DataType::F32 &&
        maySaturate(conv, kernel.impl_info_str(), stored, count))
      prepareHalves(constants);
    else
      primitives.push_back(
          preparePrimitive(conv, kernel, constants, Share::Whole));
  }

  size_t getScratchBytes() const override {
    size_t bytes = 0;
    for (const Primitive &primitive : primitives)
      bytes = std::max(bytes, primitive.getScratchBytes());
    return partialBytes + bytes;
  }

  void run(void *const *buffers, void *scratch) override {
    void *partial = scratch;
    void *rest = static_cast<char *>(scratch) + partialBytes;
    if (primitives.size() > 1)
      primitives.front().run({buffers[0], partial}, rest);
    primitives.back().run({buffers[0], buffers[1], partial}, rest);
  }

  std::string getImplementation() const override {
    return primitives.back().getImplementation();
  }

  std::string getSlowReason() const override {
    std::string reason = primitives.back().getSlowReason();
    if (reason.empty() && primitives.size() > 1)
      reason = "it runs twice, as its weights would saturate without VNNI";
    if (reason.empty())
      return "";
    std::string shape = std::to_string(conv.weightsShape[0]);
    for (int64_t i = 1; i < conv.spatialRank + 2; ++i)
      shape += "x" + std::to_string(conv.weightsShape[i]);
    return "a layer with " + shape + " weights is slow: " + reason;
  }

private:
  /// Splits each weight in two. No pair of halves can saturate.
  void prepareHalves(const ConvConstants &constants) {
    ConvDescriptor first = conv;
    first.outputType = DataType::F32;
    first.hasSum = 0;
    first.outputZeroPoint = 0;
    first.min = -INFINITY;
    first.max = INFINITY;
    ConvPrimitiveDesc kernel = selectKernel(first, {}, /*addsPartial=*/false);
    std::vector<float> noBias(conv.weightsShape[0]);
    primitives.push_back(preparePrimitive(
        first, kernel,
        {constants.weights, constants.scales, noBias.data(), constants.packed},
        Share::Half));
    primitives.push_back(preparePrimitive(
        conv, selectKernel(conv, constants.extension, /*addsPartial=*/true),
        constants, Share::Rest));
    primitives.back().bindBuffer(
        DNNL_ARG_ATTR_MULTIPLE_POST_OP(0) | DNNL_ARG_SRC_1, kernel.dst_desc());
    partialBytes = (kernel.dst_desc().get_size() / kAlignment + 1) * kAlignment;
  }

  ConvDescriptor conv;
  /// One, or two if the weights are split.
  std::vector<Primitive> primitives;
  size_t partialBytes = 0;
};

std::unique_ptr<Kernel> createFloatConv(const ConvDescriptor &conv,
                                        const ConvConstants &constants) {
  ConvDescriptor fused = conv, rest = conv;
  // oneDNN's relu and clip turn NaN into their bound.
  fused.min = -INFINITY;
  fused.max = INFINITY;
  bool needsAlignment =
      conv.hasSum &&
      needsAlignedResidual(conv, selectKernel(withImageAxes(fused),
                                              constants.extension,
                                              /*addsPartial=*/false));
  (needsAlignment ? fused : rest).hasSum = 0;
  return withFloatEpilogue(std::make_unique<Conv>(fused, constants), rest);
}

} // namespace

std::unique_ptr<Kernel> createConv(const ConvDescriptor &conv,
                                   const ConvConstants &constants) {
  // The compiler leaves an open image or epilogue only to Winograd's kernel.
  if (isOpen(conv))
    return constants.finish || isOpen(conv, /*firstAxis=*/1)
               ? createWinogradConv(conv, constants)
               : createPiecewiseConv(conv, constants);
  if (conv.inputType == DataType::F32 && conv.outputType == DataType::F32)
    return createFloatConv(conv, constants);
  std::unique_ptr<Kernel> kernel;
  if (constants.finish || dnnl::get_effective_cpu_isa() == dnnl::cpu_isa::avx2)
    kernel = createWinogradConv(conv, constants);
  if (!kernel)
    kernel = std::make_unique<Conv>(conv, constants);
  return withExactSums(std::move(kernel), conv, constants);
}

} // namespace qopt::runtime
