// How a model, a layer or a tensor is to be quantized: the `qnn.recipe`
// attribute, whose keys are those of the configuration file.

#ifndef QOPT_DIALECTS_QNN_RECIPE_H
#define QOPT_DIALECTS_QNN_RECIPE_H

#include "dialects/qnn/Annotations.h"

#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/BuiltinOps.h"

#include <functional>
#include <map>

namespace qopt::qnn {

enum class Scheme : uint8_t { Affine, Symmetric, Mxnet };
enum class Signedness : uint8_t { Int8, Uint8, Auto };
enum class Granularity : uint8_t { Tensor, Channel, Group };
enum class InputForm : uint8_t { Static, PerRow, TwoBytes, Words };
enum class Ties : uint8_t { Upward, Away };
enum class Effort : uint8_t { Fast, Thorough };
enum class Mode : uint8_t { Smart, Full };
enum class CalibrationMethod : uint8_t {
  MinMax,
  MovingAverage,
  MeanSigma,
  Percentile,
  Entropy,
  Mse
};

/// docs/configuration.md says what each field means.
struct Recipe {
  /// The keys of a function, or of the one around `op`.
  static Recipe ofModel(mlir::Operation *op);
  /// The keys of `value` over those of its function.
  static Recipe of(mlir::Value value);

  /// `calibrated`, unless a threshold overrides it.
  RealRange getRange(RealRange calibrated) const;

  /// Whether its range is cut from a histogram.
  bool needsDistribution() const {
    return method && method != CalibrationMethod::MinMax;
  }

  bool isSymmetric() const {
    return symmetric.value_or(scheme != Scheme::Affine);
  }

  static constexpr int kAutoStep = -1;

  Effort effort = Effort::Fast;
  Mode mode = Mode::Smart;
  Scheme scheme = Scheme::Affine;
  bool fullRangeWeights = false;
  int holdOut = 0;

  bool integerOnly = false;
  int productBits = 64, shiftBits = 5, tableBits = 12;
  Ties ties = Ties::Upward;
  std::optional<double> softmaxLambda;
  std::optional<int> inputBits, outputBits;
  bool rawInputs = false, rawOutputs = false;

  int weightBits = 8;
  Granularity granularity = Granularity::Channel;
  std::optional<int> sliceStep;
  bool restore = false, fallback = false;
  std::optional<bool> int8Weights;
  std::optional<InputForm> inputForm;
  bool correctBias = true;
  std::optional<bool> gptq;
  std::optional<int> blockSize;
  bool awq = true;

  int activationBits = 8;
  std::optional<bool> symmetric;
  std::optional<Signedness> signedness;
  bool equalize = true;
  std::optional<bool> trustChannels, headroom;
  std::optional<CalibrationMethod> method;
  llvm::StringRef observer;
  double sigmas = 10, percentile = 99.999;
  std::optional<double> threshold;
  std::optional<RealRange> range;
};

struct RecipeKey {
  enum class Scope : uint8_t { Model, Layer, Tensor };
  enum class Kind : uint8_t { Text, Flag, Count, Choice };
  struct Choice {
    llvm::StringRef name, help = "";
  };

  /// The same key, which is also an option of the tools, of the Python package
  /// and of qopt-configure.
  RecipeKey withOption(llvm::StringRef optionHelp,
                       llvm::StringRef optionValue = "") const;

  llvm::StringRef name;
  Scope scope;
  /// What a value must be, as in "from 2 to 8".
  std::string expected;
  /// False if the value is not that.
  std::function<bool(Recipe &, mlir::Attribute)> set;

  /// How an option's text is read: a count has bounds, and a choice a list.
  Kind kind = Kind::Text;
  int min = 0, max = INT_MAX;
  std::vector<Choice> choices = {};
  /// The name with dashes, or empty if the key is no option.
  std::string option = "";
  llvm::StringRef help = "", valueName = "";
};

/// By the names of keys, the values of their options as the user wrote them. An
/// empty one is not given.
using RecipeOptions = std::map<std::string, std::string, std::less<>>;

llvm::ArrayRef<RecipeKey> getRecipeKeys();
/// Null for an unknown name.
const RecipeKey *findRecipeKey(llvm::StringRef name);

/// The keys that `options` give. `verifyRecipe` finds the bad values.
mlir::NamedAttrList parseRecipeOptions(mlir::MLIRContext *context,
                                       const RecipeOptions &options);
/// Checks `keys`, and adds them to those of every function in `module`.
mlir::LogicalResult addModelKeys(mlir::ModuleOp module,
                                 const mlir::NamedAttrList &keys);
/// The same, for the options `scheme` and `full-range-weights` of a pass.
mlir::LogicalResult addSchemeKeys(mlir::ModuleOp module, llvm::StringRef scheme,
                                  bool fullRangeWeights = false);

/// Whether `value` itself, and not only its function, has the key.
bool hasOwnKey(mlir::Value value, llvm::StringRef name);
/// Adds `keys` to those of `value`, or replaces them.
void addRecipeKeys(mlir::Value value,
                   llvm::ArrayRef<mlir::NamedAttribute> keys);
void addRecipeKeys(mlir::Operation *op,
                   llvm::ArrayRef<mlir::NamedAttribute> keys);
/// For a tensor that is rounded in the place of `from`.
void copyTensorKeys(mlir::Value from, mlir::Value to);

/// Whether a result of `op` has the key `restore`.
bool isRestored(mlir::Operation *op);

/// Whether `layer` was kept in float, and has the key `int8_weights`. It is
/// then no int8 layer, even if both of its operands are dequantized.
bool isWeightOnly(mlir::Operation *layer);

mlir::LogicalResult verifyRecipe(mlir::Operation *op, mlir::Attribute recipe);

} // namespace qopt::qnn

#endif // QOPT_DIALECTS_QNN_RECIPE_H
