// The questions that passes ask of qnn ops.

#ifndef QOPT_DIALECTS_QNN_QNNINTERFACES_TD
#define QOPT_DIALECTS_QNN_QNNINTERFACES_TD

include "mlir/IR/OpBase.td"

class Qnn_Interface<string name> : OpInterface<name> {
  let cppNamespace = "::qopt::qnn";
}

def Qnn_ShapeInferenceOpInterface : Qnn_Interface<"ShapeInferenceOpInterface"> {
  let description = "An op whose results' shapes follow from its operands.";
  let methods = [
    InterfaceMethod<[{
        The shape of each result. Reports operands or attributes that do not
        fit. An op with one result defines `inferShape` instead.
      }],
      "::mlir::FailureOr<::qopt::qnn::Shapes>", "inferShapes", (ins), "", [{
        ::mlir::FailureOr<::qopt::qnn::Shape> shape = $_op.inferShape();
        if (::mlir::failed(shape))
          return ::mlir::failure();
        return ::qopt::qnn::Shapes(1, *shape);
      }]>
  ];
  let verify = "return ::qopt::qnn::verifyInferredShape($_op);";
}

def Qnn_SizedOpInterface : Qnn_Interface<"SizedOpInterface"> {
  let description = "An op whose result's shape depends on operands' values.";
  let methods = [
    InterfaceMethod<"Those operands.",
      "::mlir::OperandRange", "getSizeOperands", (ins), "",
      "return $_op->getOperands().drop_front();">
  ];
}

def Qnn_SearchOpInterface : Qnn_Interface<"SearchOpInterface"> {
  let description = [{
    An op that lists the positions which it finds, so that the size of one axis
    depends on its operands' values. With `padded`, that axis has room for all
    that it could find, and the unused places hold -1.
  }];
  let methods = [
    InterfaceMethod<"That axis of its matrix.", "int64_t", "getFoundAxis">,
    InterfaceMethod<"The attribute.", "bool", "getPadded">,
    InterfaceMethod<"Sets it.", "void", "setPadded", (ins "bool":$value)>
  ];
}

def Qnn_QuantizableOpInterface : Qnn_Interface<"QuantizableOpInterface"> {
  let description = "Says how an op runs on quantized values.";
  let methods = [
    InterfaceMethod<"The op's rule.",
      "::qopt::qnn::QuantizationRule", "getQuantizationRule">
  ];
}

def Qnn_RealAttributesOpInterface : Qnn_Interface<"RealAttributesOpInterface"> {
  let description = "An op that keeps the scale and has values as attributes.";
  let methods = [
    InterfaceMethod<
      "A real value that the op may write although its input lacks it, or 0.",
      "double", "getInjectedValue">,
    InterfaceMethod<"Turns the attributes from real into stored values.",
      "void", "quantizeAttributes",
      (ins "const ::qopt::qnn::QuantParams &":$params)>
  ];
}

def Qnn_StoredRangeOpInterface : Qnn_Interface<"StoredRangeOpInterface"> {
  let description = [{
    Proves bounds on the integers of a quantized result. By default they are
    those of operand 0.
  }];
  let methods = [
    InterfaceMethod<
      "The bounds, which exceed the storage type if the op may overflow.",
      "::qopt::qnn::StoredRange", "inferStoredRange",
      (ins "::llvm::ArrayRef<::qopt::qnn::StoredRange>":$operands), "",
      "return operands[0];">
  ];
}

def Qnn_ElementwiseOpInterface : Qnn_Interface<"ElementwiseOpInterface"> {
  let description = "An op that maps each element on its own, with broadcasting.";
  let methods = [
    InterfaceMethod<
      "Computes one element from floats or signless stored integers.",
      "::mlir::Value", "buildScalar",
      (ins "::mlir::ImplicitLocOpBuilder &":$b, "::mlir::ValueRange":$args)>
  ];
}

def Qnn_CompositeOpInterface : Qnn_Interface<"CompositeOpInterface"> {
  let description = "An op that is defined by simpler ones.";
  let methods = [
    InterfaceMethod<"Builds those ops, and gives their result.",
      "::mlir::Value", "decompose", (ins "::mlir::OpBuilder &":$builder)>
  ];
}

def Qnn_ContractionOpInterface : Qnn_Interface<"ContractionOpInterface"> {
  let description = [{
    Sums products of operand 0, the input, and operand 1, the weights.
    Operand 2, if present, is a bias per output channel.
  }];
  let methods = [
    InterfaceMethod<"Where the channels are.",
      "::qopt::qnn::ContractionAxes", "getAxes">,
    InterfaceMethod<"How many independent groups the channels form.",
      "int64_t", "getNumGroups", (ins), "", "return 1;">
  ];
  let extraClassDeclaration = [{
    ::mlir::Value getInput() { return (*this)->getOperand(0); }
    ::mlir::Value getWeights() { return (*this)->getOperand(1); }
    ::mlir::Value getBias() {
      return (*this)->getNumOperands() > 2 ? (*this)->getOperand(2) : nullptr;
    }
    ::mlir::Value getResult() { return (*this)->getResult(0); }
    /// Products per result element. The weights must have a static shape.
    int64_t getReductionSize();
  }];
}

def Qnn_BiasOpInterface : Qnn_Interface<"BiasOpInterface"> {
  let description = "A contraction that can take a bias operand.";
  let methods = [
    InterfaceMethod<"The optional operand.",
      "::mlir::MutableOperandRange", "getBiasMutable">
  ];
}

def Qnn_WindowOpInterface : Qnn_Interface<"WindowOpInterface"> {
  let description = "Slides a window over the spatial axes of operand 0.";
  let methods = [
    InterfaceMethod<"The window, with defaults filled in.",
      "::qopt::qnn::Window", "getGeometry">,
    InterfaceMethod<
      "The value that, as explicit padding, would give the same result.",
      "::std::optional<double>", "getNeutralFill", (ins), "",
      "return std::nullopt;">,
    InterfaceMethod<"Removes the op's own padding.",
      "void", "dropPadding", (ins), "", "$_op->removeAttr(\"pads\");">,
    InterfaceMethod<"Changes the layout attribute only.",
      "void", "setChannelsFirst", (ins "bool":$value)>
  ];
}

def Qnn_PermutableOpInterface : Qnn_Interface<"PermutableOpInterface"> {
  let description = "An op that commutes with a transpose of all its results.";
  let methods = [
    InterfaceMethod<
      "Updates the attributes for operands whose axis i was `permutation[i]`.",
      "void", "permuteAxes", (ins "::llvm::ArrayRef<int64_t>":$permutation),
      "", "return;">,
    InterfaceMethod<"How many leading operands share the result's axes.",
      "unsigned", "getNumPermutedOperands", (ins), "",
      "return $_op->getNumOperands();">
  ];
}

class Qnn_Trait<string name> : NativeOpTrait<name> {
  let cppNamespace = "::qopt::qnn";
}
def Qnn_ComparesValues : Qnn_Trait<"ComparesValues">;
def Qnn_ControlsFlow : Qnn_Trait<"ControlsFlow">;
def Qnn_PiecewiseConstant : Qnn_Trait<"PiecewiseConstant">;

defvar Qnn_StoredRange =
    DeclareOpInterfaceMethods<Qnn_StoredRangeOpInterface, ["inferStoredRange"]>;
defvar Qnn_Permutable =
    DeclareOpInterfaceMethods<Qnn_PermutableOpInterface, ["permuteAxes"]>;

#endif // QOPT_DIALECTS_QNN_QNNINTERFACES_TD
