// ONNX operators that pick or replace elements at positions which are data.

#include "lib/onnx/Operators.h"

#include <cmath>

using namespace mlir;

namespace qopt::onnxio {

static Value importScatterElements(NodeImporter &node) {
  Value input = node.getInput(0);
  return node.create<qnn::ScatterElementsOp>(
      input, node.getInput(1), node.getInput(2),
      node.getEnum<qnn::Update>("reduction", "none"),
      node.resolveAxis(node.getInt("axis", 0), getRank(input)));
}

static Value importScatterNd(NodeImporter &node) {
  return node.create<qnn::ScatterNdOp>(
      node.getInput(0), node.getInput(1), node.getInput(2),
      node.getEnum<qnn::Update>("reduction", "none"));
}

/// 0, 1, ... along `axis` of `like`, in a tensor of its rank.
static Value createPositions(NodeImporter &node, Value like, int64_t axis) {
  if (node.hasFailed())
    return nullptr;
  Shape others = getAxes(0, getRank(like));
  others.erase(others.begin() + axis);
  return node.createUnsqueeze(node.createIota(node.createSize(like, axis)),
                              others);
}

/// A vector, along `axis` of a tensor of `rank`.
static Value layAlong(NodeImporter &node, Value vector, int64_t axis,
                      int64_t rank) {
  return node.createUnsqueeze(vector, getAxes(1, rank - axis));
}

static Value importTensorScatter(NodeImporter &node) {
  Value cache = node.getInput(0), update = node.getInput(1);
  int64_t rank = getRank(update),
          axis = node.resolveAxis(node.getInt("axis", -2), rank);
  Value places = createPositions(node, update, axis);
  if (node.getInput(2) && node.hasRank(2, 1))
    places = node.create<qnn::AddOp>(places,
                                     layAlong(node, node.getInput(2), 0, rank));
  if (node.getString("mode", "linear") == "circular")
    places = importWith(node, "Mod", {places, node.createSize(cache, axis)})[0];
  return node.create<qnn::ScatterElementsOp>(
      cache, node.create<qnn::BroadcastOp>(places, node.createShapeOf(update)),
      update, qnn::Update::Replace, axis);
}

static Value importReverseSequence(NodeImporter &node) {
  Value input = node.getInput(0);
  int64_t rank = getRank(input),
          time = node.resolveAxis(node.getInt("time_axis", 0), rank);
  int64_t batch = node.resolveAxis(node.getInt("batch_axis", 1), rank);
  Value places = createPositions(node, input, time);
  if (!node.hasRank(1, 1))
    return nullptr;
  Value lengths = layAlong(node, node.getInput(1), batch, rank);
  Value mirrored = node.create<qnn::SubOp>(
      node.create<qnn::SubOp>(lengths, node.createIntegers(1)), places);
  places = node.createWhere(node.compare<qnn::LessOp>(places, lengths),
                            mirrored, places);
  return node.create<qnn::GatherElementsOp>(
      input, node.create<qnn::BroadcastOp>(places, node.createShapeOf(input)),
      time);
}

static Value importOneHot(NodeImporter &node) {
  Type i64 = node.builder.getI64Type();
  Value indices = node.createCast(node.getInput(0), i64);
  Value depth =
      node.createReshape(node.createCast(node.getParameter(1), i64), {1});
  int64_t rank = getRank(node.getInput(0)) + 1;
  int64_t axis = node.resolveAxis(node.getInt("axis", -1), rank);
  indices = node.createUnsqueeze(indices, axis);
  indices = node.createWhere(
      node.compare<qnn::LessOp>(indices, node.createIntegers(0)),
      node.create<qnn::AddOp>(indices, depth), indices);
  Value classes =
      node.createUnsqueeze(node.createIota(depth), getAxes(1, rank - axis));
  auto pick = [&](int64_t i) {
    return node.createSlice(node.getInput(2), 0, i, i + 1);
  };
  return node.createWhere(node.compare<qnn::EqualOp>(indices, classes), pick(1),
                          pick(0));
}

static Value importHardmax(NodeImporter &node) {
  Value input = node.getInput(0), rows = input;
  // Before opset 13 it covers all axes from its own on.
  bool flattens = node.opset < 13;
  int64_t rank = getRank(input),
          axis = node.resolveAxis(node.getInt("axis", flattens ? 1 : -1), rank);
  if (flattens && !node.hasFailed()) {
    rows = node.createRegrouped(input, {getAxes(0, axis), getAxes(axis, rank)});
    axis = 1;
  }
  Value best = node.createAs<qnn::ArgMaxOp>(node.builder.getI64Type(), rows,
                                            axis, false);
  Value hot = node.createCast(
      node.compare<qnn::EqualOp>(createPositions(node, rows, axis), best),
      getElementTypeOrSelf(input));
  return flattens ? node.createReshapeTo(hot, node.createShapeOf(input)) : hot;
}

static Value importEyeLike(NodeImporter &node) {
  Value input = node.getInput(0);
  if (!node.hasRank(0, 2))
    return nullptr;
  Value isOne = node.compare<qnn::EqualOp>(
      node.create<qnn::AddOp>(createPositions(node, input, 0),
                              node.createIntegers(node.getInt("k", 0))),
      createPositions(node, input, 1));
  Attribute type = node.getAttribute("dtype");
  return type ? importWith(node, "Cast", isOne, NamedAttribute("to", type))[0]
              : node.createCast(isOne, getElementTypeOrSelf(input));
}

static Value createNonZero(NodeImporter &node, Value input) {
  return node.createAs<qnn::NonZeroOp>(
      node.builder.getI64Type(),
      node.createCast(input, node.builder.getI1Type()));
}

static Value importNonZero(NodeImporter &node) {
  Value input = node.getInput(0);
  return createNonZero(
      node, getRank(input) == 0 ? node.createReshape(input, {1}) : input);
}

static Value importCompress(NodeImporter &node) {
  Value input = node.getInput(0);
  if (!node.hasRank(1, 1))
    return nullptr;
  int64_t axis = node.resolveAxis(node.getInt("axis", 0),
                                  std::max<int64_t>(getRank(input), 1));
  if (!node.getAttribute("axis"))
    input = node.createRegrouped(input, getAxes(0, getRank(input)));
  return node.create<qnn::GatherOp>(
      input, node.createSqueeze(createNonZero(node, node.getInput(1)), 0),
      axis);
}

static Value importSuppression(NodeImporter &node) {
  auto read = [&](size_t index, double fallback, Type type = nullptr) {
    return node.getInput(index)
               ? node.createReshape(node.getParameter(index), {})
               : node.createScalar(fallback, type);
  };
  Type i64 = node.builder.getI64Type();
  return node.createAs<qnn::SuppressOp>(
      i64, node.getInput(0), node.getInput(1), read(2, 0, i64), read(3, 0),
      read(4, -INFINITY), node.getInt("center_point_box", 0) != 0);
}

static Value importGridSample(NodeImporter &node) {
  // These are the names of opset 16.
  StringRef mode = node.getString("mode", "linear");
  mode.consume_front("bi");
  std::optional<qnn::Interpolation> known = qnn::symbolizeInterpolation(mode);
  if (!known)
    return node.fail("has the unsupported mode '" + mode + "'");
  return node.create<qnn::GridSampleOp>(
      node.getInput(0), node.getInput(1), *known,
      node.getEnum<qnn::GridBorder>("padding_mode", "zeros"),
      node.getInt("align_corners", 0) != 0);
}

static Value importRoiAlign(NodeImporter &node) {
  StringRef mode = node.getString("mode", "avg");
  if (mode != "avg" && mode != "max")
    return node.fail("has the unsupported mode '" + mode + "'");
  if (!node.hasRank(0, 4) || !node.hasRank(1, 2) || !node.hasRank(2, 1))
    return nullptr;
  return node.create<qnn::RoiAlignOp>(
      node.getInput(0), node.getInput(2), node.getInput(1),
      node.getInt("output_height", 1), node.getInt("output_width", 1),
      node.getInt("sampling_ratio", 0),
      APFloat(node.getFloat("spatial_scale", 1)),
      node.getString("coordinate_transformation_mode", "half_pixel") ==
          "half_pixel",
      mode == "max");
}

//===----------------------------------------------------------------------===//
// Export
//===----------------------------------------------------------------------===//

static Name exportScatterElements(OpExporter &e, qnn::ScatterElementsOp op) {
  return e.set("axis", op.getAxisAttr())
      .set("reduction", stringifyEnum(op.getReduction()))
      .add("ScatterElements");
}

static Name exportScatterNd(OpExporter &e, qnn::ScatterNdOp op) {
  Name indices =
      e.g.addCast(e.g.getReal(op.getIndices()), e.g.attrs.getI64Type());
  SmallVector<Name> inputs = {e.getInput(), indices,
                              e.g.getReal(op.getUpdates())};
  return e.set("reduction", stringifyEnum(op.getReduction()))
      .add("ScatterND", inputs);
}

static Name exportSuppression(OpExporter &e, qnn::SuppressOp op) {
  return e.set("center_point_box", op.getCentred()).add("NonMaxSuppression");
}

static Name exportGridSample(OpExporter &e, qnn::GridSampleOp op) {
  return e.set("mode", stringifyEnum(op.getMode()))
      .set("padding_mode", stringifyEnum(op.getBorder()))
      .set("align_corners", op.getAlignCorners())
      .add("GridSample");
}

static Name exportRoiAlign(OpExporter &e, qnn::RoiAlignOp op) {
  SmallVector<Name> inputs = {e.getInput(), e.g.getReal(op.getBoxes()),
                              e.g.getReal(op.getImages())};
  return e.set("mode", op.getTakesMax() ? "max" : "avg")
      .set("coordinate_transformation_mode",
           op.getHalfPixel() ? "half_pixel" : "output_half_pixel")
      .set("output_height", op.getHeightAttr())
      .set("output_width", op.getWidthAttr())
      .set("sampling_ratio", op.getSamplingRatioAttr())
      .set("spatial_scale", op.getSpatialScaleAttr())
      .add("RoiAlign", inputs);
}

ArrayRef<Operator> getSelectionOperators() {
  static const Operator operators[] = {
      Operator{"Compress", importCompress, Rule::KeepsScale, "CPU only"}
          .restorable(),
      Operator{"EyeLike", importEyeLike}.restorable(),
      Operator{"GridSample", importGridSample, Rule::StaysFloat,
               "1 to 3 spatial axes"}
          .exporting(exportGridSample),
      Operator{"Hardmax", importHardmax}.restorable(),
      Operator{"NonMaxSuppression", importSuppression, Rule::StaysFloat,
               "CPU only"}
          .exporting(exportSuppression),
      Operator{"NonZero", importNonZero, Rule::StaysFloat, "CPU only"}
          .exporting(exportTwin<qnn::NonZeroOp>),
      Operator{"OneHot", importOneHot}.restorable(),
      Operator{"ReverseSequence", importReverseSequence, Rule::KeepsScale}
          .restorable(),
      Operator{"RoiAlign", importRoiAlign, Rule::StaysFloat, "CPU only"}
          .exporting(exportRoiAlign),
      {"Scatter", importScatterElements, Rule::StaysFloat, "CPU only"},
      Operator{"ScatterElements", importScatterElements, Rule::StaysFloat,
               "CPU only"}
          .exporting(exportScatterElements),
      Operator{"ScatterND", importScatterNd, Rule::StaysFloat, "CPU only"}
          .exporting(exportScatterNd),
      Operator{"TensorScatter", importTensorScatter, Rule::StaysFloat,
               "CPU only"}
          .restorable(),
  };
  return operators;
}

} // namespace qopt::onnxio
