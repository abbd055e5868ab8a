// ONNX operators for signals: Fourier transforms, windows and noise.

#include "lib/onnx/Operators.h"

#include "llvm/Support/xxhash.h"

#include <cmath>

using namespace mlir;

namespace qopt::onnxio {

namespace {
/// A discrete Fourier transform as a matrix on real and imaginary parts.
struct Transform {
  /// `bins x outputParts` rows, of `samples x inputParts` entries.
  Value createMatrix(NodeImporter &node) const {
    constexpr int64_t kLongest = 8192;
    if (length < 1 || length > kLongest || samples < 1)
      return node.fail("needs a fixed length from 1 to " + Twine(kLongest));
    std::vector<float> entries;
    for (int64_t bin : llvm::seq(bins))
      for (int64_t part : llvm::seq(outputParts))
        for (int64_t sample : llvm::seq(samples))
          for (int64_t from : llvm::seq(inputParts))
            entries.push_back(
                static_cast<float>(getEntry(bin, part, sample, from)));
    return node.createConstant(qnn::makeElements(
        RankedTensorType::get({bins * outputParts, samples * inputParts},
                              node.builder.getF32Type()),
        entries));
  }

  double getEntry(int64_t bin, int64_t part, int64_t sample,
                  int64_t from) const {
    // Half a spectrum stands for its mirror image too.
    bool isHalf = outputParts == 1;
    if (sample >= (isHalf ? length / 2 + 1 : length))
      return 0;
    double angle = (isInverse ? 2 : -2) * llvm::numbers::pi *
                   static_cast<double>(bin * sample % length) /
                   static_cast<double>(length);
    double weight = isInverse ? 1 / static_cast<double>(length) : 1;
    if (isHalf && 2 * sample % length != 0)
      weight *= 2;
    return weight * (part == from
                         ? std::cos(angle)
                         : static_cast<double>(part - from) * std::sin(angle));
  }

  int64_t length, samples, inputParts, bins, outputParts;
  bool isInverse;
};
} // namespace

static int64_t readScalar(NodeImporter &node, size_t index, StringRef name,
                          int64_t fallback) {
  Shape values = node.getConstantInput(index, name).value_or(Shape{fallback});
  if (values.size() != 1)
    node.fail("needs one number as its input '" + name + "'");
  return node.hasFailed() ? fallback : values[0];
}

static bool hasParts(NodeImporter &node, Value signal) {
  if (getRank(signal) < 2 ||
      !llvm::is_contained({1, 2}, getShape(signal).back()))
    node.fail("needs a last axis of 1 or 2 parts, not " +
              qnn::formatShape(getShape(signal)));
  return !node.hasFailed();
}

static Value importDft(NodeImporter &node) {
  Value input = node.getInput(0);
  int64_t rank = getRank(input);
  int64_t axis = node.resolveAxis(readScalar(node, 2, "axis", -2), rank);
  if (!hasParts(node, input) || axis == rank - 1)
    return node.fail("cannot transform its last axis");
  // OpenVINO ignores the input that gives the axis.
  node.staysApart = axis != 1;
  bool isInverse = node.getInt("inverse", 0),
       isOneSided = node.getInt("onesided", 0);
  int64_t samples = std::max<int64_t>(getShape(input)[axis], 0);
  int64_t length =
      readScalar(node, 1, "dft_length",
                 isInverse && isOneSided ? 2 * (samples - 1) : samples);
  Transform transform{length,
                      samples,
                      getShape(input).back(),
                      isOneSided && !isInverse ? length / 2 + 1 : length,
                      isOneSided && isInverse ? 1 : 2,
                      isInverse};
  Shape order = getAxes(0, rank);
  order.erase(order.begin() + axis);
  order.insert(order.end() - 1, axis);
  SmallVector<Shape> groups;
  for (int64_t i : llvm::seq(rank - 2))
    groups.push_back({i});
  groups.push_back({rank - 2, rank - 1});
  Value rows = node.createRegrouped(node.createTranspose(input, order), groups);
  Value result = node.namePart(
      node.create<qnn::DenseOp>(rows, transform.createMatrix(node), Value()),
      "transform");
  return node.createTranspose(
      node.createSplitAxis(result, rank - 2,
                           {transform.bins, transform.outputParts}),
      qnn::moveAxes(getAxes(0, rank), order));
}

/// A convolution, whose filters are the rows of the matrix times the window.
static Value importStft(NodeImporter &node) {
  Value signal = node.getInput(0), window = node.getInput(2);
  if (!node.hasRank(0, {2, 3}) || !node.hasRank(2, 1))
    return nullptr;
  if (getRank(signal) == 2)
    signal = node.createUnsqueeze(signal, 2);
  int64_t step = readScalar(node, 1, "frame_step", 1);
  int64_t length =
      readScalar(node, 3, "frame_length",
                 window ? getShape(window)[0] : getShape(signal)[1]);
  if (!hasParts(node, signal))
    return nullptr;
  int64_t parts = getShape(signal)[2],
          bins = node.getInt("onesided", 1) ? length / 2 + 1 : length;
  Value matrix =
      Transform{length, length, parts, bins, 2, false}.createMatrix(node);
  Value filters = node.createTranspose(
      node.createReshape(matrix, {2 * bins, length, parts}), {0, 2, 1});
  if (window)
    filters = node.create<qnn::MulOp>(filters, window);
  Value spectra = importWith(
      node, "Conv", {node.createTranspose(signal, {0, 2, 1}), filters},
      NamedAttribute("strides", node.builder.getDenseI64ArrayAttr(step)))[0];
  return node.createSplitAxis(
      node.createTranspose(node.namePart(spectra, "transform"), {0, 2, 1}), 2,
      {bins, 2});
}

template <bool IsNormal>
static Value importRandom(NodeImporter &node) {
  Value shape =
      node.getInput(0)
          ? node.createShapeOf(node.getInput(0))
          : node.createIntegers(node.getInts("shape").value_or(Shape()));
  // Nodes without a seed must not share their noise.
  auto own = static_cast<float>(llvm::xxh3_64bits(node.node.outputs.front()) %
                                (1 << 24));
  Value noise =
      node.createAs<qnn::RandomOp>(node.builder.getF32Type(), shape, IsNormal,
                                   APFloat(node.getFloat("seed", own)));
  float offset = node.getFloat(IsNormal ? "mean" : "low", 0);
  float factor =
      IsNormal ? node.getFloat("scale", 1) : node.getFloat("high", 1) - offset;
  if (factor != 1)
    noise = node.create<qnn::MulOp>(noise, node.createScalar(factor));
  return offset == 0
             ? noise
             : node.create<qnn::AddOp>(noise, node.createScalar(offset));
}

static Name exportRandom(OpExporter &e, qnn::RandomOp op) {
  Name like = e.add("ConstantOfShape", e.getInput());
  return e.set("seed", op.getSeedAttr())
      .add(op.getNormal() ? "RandomNormalLike" : "RandomUniformLike", like);
}

ArrayRef<Operator> getSignalOperators() {
  static const Operator operators[] = {
      expanded("BlackmanWindow"),
      Operator{"DFT", importDft, Rule::Accumulates,
               "A fixed length up to 8,192. It becomes a dense layer"}
          .restorable(),
      expanded("HammingWindow"),
      expanded("HannWindow"),
      Operator{"RandomNormal", importRandom<true>, Rule::StaysFloat,
               "The same noise in each run"}
          .restorable(),
      Operator{"RandomNormalLike", importRandom<true>, Rule::StaysFloat,
               "The same noise in each run"}
          .exporting(exportRandom),
      Operator{"RandomUniform", importRandom<false>, Rule::StaysFloat,
               "The same noise in each run"}
          .restorable(),
      {"RandomUniformLike", importRandom<false>, Rule::StaysFloat,
       "The same noise in each run"},
      Operator{"STFT", importStft, Rule::Accumulates,
               "Fixed frames of up to 8,192. It becomes a convolution"}
          .restorable(),
  };
  return operators;
}

} // namespace qopt::onnxio
