// Builds the ONNX nodes for qnn values.

#ifndef QOPT_LIB_ONNX_GRAPHBUILDER_H
#define QOPT_LIB_ONNX_GRAPHBUILDER_H

#include "dialects/qnn/Scopes.h"
#include "lib/onnx/Graph.h"

namespace qopt::onnxio {

class SourceNodes;

/// What decides between the forms that different runtimes need.
struct ModelTraits {
  /// Some tensor is.
  bool isQuantized = false;
  /// Every quantized layer reads symmetric int8, so the model suits TensorRT.
  /// That takes integers only from QuantizeLinear or a constant, straight into
  /// DequantizeLinear.
  bool isSymmetric = false;
  /// qopt chose the scales. Those that a model came with must stay as they are.
  bool isCalibrated = false;
};

/// ONNX has no quantized types, so a quantized value has two views: its stored
/// integers and its real values. QuantizeLinear and DequantizeLinear convert.
/// A computed 32-bit value has only the real view, since runtimes find their
/// own accumulators.
class GraphBuilder {
public:
  using Name = std::string;

  GraphBuilder(mlir::MLIRContext *context, ModelTraits traits)
      : attrs(context), traits(traits) {}

  /// Keeps other tensors from taking `name`.
  void reserve(llvm::StringRef name) { taken.try_emplace(name); }
  Name makeName(const llvm::Twine &wanted);
  /// What the next nodes and constants are named after.
  void setStem(llvm::StringRef name) { stem = name.str(); }

  /// Returns the node's output. An empty input is an omitted one.
  Name addNode(llvm::StringRef opType, llvm::ArrayRef<Name> inputs,
               llvm::ArrayRef<mlir::NamedAttribute> attributes = {},
               llvm::StringRef suffix = "");
  /// Gives the last node one more output, named after `wanted`.
  Name addOutput(llvm::StringRef wanted);
  /// Gives the stem itself to the last node, which nothing reads yet.
  Name nameLastNode();
  Name addConstant(mlir::ElementsAttr elements,
                   llvm::StringRef suffix = "_constant");
  /// One that is not shared with others of the same value.
  Name addOwnConstant(mlir::ElementsAttr elements, llvm::StringRef suffix);
  Name addIntegers(llvm::ArrayRef<int64_t> values);
  Name addScalar(double value, mlir::Type type);
  /// Floats that broadcast along `axis` of a tensor of `rank`, or a scalar.
  Name addChannelValues(llvm::ArrayRef<float> values,
                        std::optional<int64_t> axis, int64_t rank);
  Name addCast(const Name &input, mlir::Type type);

  Name quantize(const Name &real, const qnn::QuantParams &params);
  Name dequantize(const Name &stored, const qnn::QuantParams &params);

  /// Whether anything has been quantized or dequantized so far.
  bool hasConversions() const { return hasConverted; }

  /// The nodes that `build` adds, as a graph of their own. Nothing outside it
  /// sees the views that they make.
  Graph buildBody(llvm::function_ref<void(Graph &)> build);

  /// For a value that is not quantized, the two views are the same.
  Name getReal(mlir::Value value);
  Name getStored(mlir::Value value);
  /// The view to read a shape from.
  Name getEither(mlir::Value value);
  /// Rounds `real` if `value` has 16 bits or fewer.
  void setReal(mlir::Value value, const Name &real);
  void setStored(mlir::Value value, const Name &stored);

  mlir::Builder attrs;
  ModelTraits traits;
  bool hasWarnedOfSaturation = false;
  Graph graph;
  /// Of the function that is exported.
  const qnn::Scopes *scopes = nullptr;
  const SourceNodes *sourceNodes = nullptr;

private:
  /// An int4 or uint4 constant, from bytes.
  Name addNibbles(mlir::ElementsAttr elements, llvm::StringRef suffix);
  Name convert(llvm::StringRef opType, const Name &input,
               const qnn::QuantParams &params, llvm::StringRef suffix);

  std::string stem;
  bool hasConverted = false;
  /// For each name, how many numbered variants of it have been tried.
  llvm::StringMap<unsigned> taken;
  llvm::DenseMap<mlir::Attribute, Name> constantNames, nibbleNames;
  llvm::DenseMap<mlir::Value, Name> reals, storeds;
};

/// The type that ONNX holds the elements in: for quantized ones, an integer.
mlir::Type getPlainType(mlir::Type type);

/// `dimNames` may be null.
Port describePort(llvm::StringRef name, mlir::Type type,
                  mlir::ArrayAttr dimNames = nullptr);

/// Whether nodes other than DequantizeLinear may read the stored view. TensorRT
/// refuses that for int8.
bool hasReadableBytes(mlir::Value value);

} // namespace qopt::onnxio

#endif // QOPT_LIB_ONNX_GRAPHBUILDER_H
