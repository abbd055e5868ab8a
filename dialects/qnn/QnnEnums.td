// The modes of qnn ops. Those that ONNX has are spelled as there.

#ifndef QOPT_DIALECTS_QNN_QNNENUMS_TD
#define QOPT_DIALECTS_QNN_QNNENUMS_TD

include "mlir/IR/EnumAttr.td"

class Qnn_Enum<string name, string summary, list<I32EnumAttrCase> cases>
    : I32EnumAttr<name, summary, cases> {
  let cppNamespace = "::qopt::qnn";
}

def Qnn_BorderMode : Qnn_Enum<"BorderMode", "what lies beyond an edge", [
  I32EnumAttrCase<"Constant", 0, "constant">,
  I32EnumAttrCase<"Edge", 1, "edge">,
  I32EnumAttrCase<"Reflect", 2, "reflect">,
  I32EnumAttrCase<"Wrap", 3, "wrap">
]>;

def Qnn_Interpolation : Qnn_Enum<"Interpolation", "a resampling filter", [
  I32EnumAttrCase<"Nearest", 0, "nearest">,
  I32EnumAttrCase<"Linear", 1, "linear">,
  I32EnumAttrCase<"Cubic", 2, "cubic">
]>;

def Qnn_Coordinates : Qnn_Enum<"Coordinates", "where samples lie", [
  I32EnumAttrCase<"HalfPixel", 0, "half_pixel">,
  I32EnumAttrCase<"HalfPixelSymmetric", 1, "half_pixel_symmetric">,
  I32EnumAttrCase<"PytorchHalfPixel", 2, "pytorch_half_pixel">,
  I32EnumAttrCase<"AlignCorners", 3, "align_corners">,
  I32EnumAttrCase<"Asymmetric", 4, "asymmetric">,
  I32EnumAttrCase<"Crop", 5, "tf_crop_and_resize">
]>;

def Qnn_NearestMode : Qnn_Enum<"NearestMode", "which neighbour is taken", [
  I32EnumAttrCase<"RoundPreferFloor", 0, "round_prefer_floor">,
  I32EnumAttrCase<"RoundPreferCeil", 1, "round_prefer_ceil">,
  I32EnumAttrCase<"Floor", 2, "floor">,
  I32EnumAttrCase<"Ceil", 3, "ceil">
]>;

def Qnn_AspectPolicy : Qnn_Enum<"AspectPolicy", "how sizes are met", [
  I32EnumAttrCase<"Stretch", 0, "stretch">,
  I32EnumAttrCase<"NotLarger", 1, "not_larger">,
  I32EnumAttrCase<"NotSmaller", 2, "not_smaller">
]>;

def Qnn_GridBorder : Qnn_Enum<"GridBorder", "what is read beyond an edge", [
  I32EnumAttrCase<"Zeros", 0, "zeros">,
  I32EnumAttrCase<"Border", 1, "border">,
  I32EnumAttrCase<"Reflection", 2, "reflection">
]>;

def Qnn_Update : Qnn_Enum<"Update", "how a new value meets the old", [
  I32EnumAttrCase<"Replace", 0, "none">,
  I32EnumAttrCase<"Add", 1, "add">,
  I32EnumAttrCase<"Mul", 2, "mul">,
  I32EnumAttrCase<"Max", 3, "max">,
  I32EnumAttrCase<"Min", 4, "min">
]>;

def Qnn_BitFunction : Qnn_Enum<"BitFunction", "a function of bits", [
  I32EnumAttrCase<"And", 0, "and">,
  I32EnumAttrCase<"Or", 1, "or">,
  I32EnumAttrCase<"Xor", 2, "xor">,
  I32EnumAttrCase<"Left", 3, "left">,
  I32EnumAttrCase<"Right", 4, "right">
]>;

def Qnn_Levels : Qnn_Enum<"Levels", "which integers the bits stand for", [
  I32EnumAttrCase<"Signed", 0, "signed">,
  I32EnumAttrCase<"Unsigned", 1, "unsigned">,
  I32EnumAttrCase<"Narrow", 2, "narrow">
]>;

def Qnn_Estimator : Qnn_Enum<"Estimator", "the gradient of rounding", [
  I32EnumAttrCase<"Ste", 0, "ste">,
  I32EnumAttrCase<"Clip", 1, "clip">,
  I32EnumAttrCase<"Tqt", 2, "tqt">,
  I32EnumAttrCase<"Lsq", 3, "lsq">
]>;

#endif // QOPT_DIALECTS_QNN_QNNENUMS_TD
