// Layers that multiply integers, but read their input more finely than one
// 8-bit scale allows. To the ops around them, they are float layers.

#ifndef QOPT_PASSES_QUANTIZE_INPUTFORMS_H
#define QOPT_PASSES_QUANTIZE_INPUTFORMS_H

#include "dialects/qnn/QnnOps.h"
#include "passes/quantize/Weights.h"

namespace qopt {

/// Whether `op` is a float layer whose input can have `form`, which is not the
/// static one.
bool suitsInputForm(mlir::Operation *op, qnn::InputForm form);

/// The form that the recipe of `op` asks for, if that suits it and nothing
/// keeps it in float.
qnn::InputForm getInputForm(mlir::Operation *op);

/// As the key `input_form` spells it.
llvm::StringRef getName(qnn::InputForm form);

/// The input of a layer whose weights have 16 bits too.
qnn::QuantParams chooseWordInput(qnn::ContractionOpInterface layer);

class InputFormRewriter {
public:
  /// Rounds the weights, and corrects the bias. `inputMeans` has one entry per
  /// input channel, or none.
  void prepare(qnn::ContractionOpInterface layer,
               llvm::ArrayRef<float> inputMeans);
  /// Replaces the uses of all prepared layers.
  void rewrite();

private:
  struct Prepared {
    qnn::ContractionOpInterface layer;
    qnn::InputForm form;
    QuantizedWeights weights;
    /// Of the words, the high bytes, or each row after it is stretched.
    qnn::QuantParams input;
  };
  /// A tensor's rows, each as `minimum + step * stored`.
  struct Rows {
    mlir::Value stored, minimum, step;
  };

  mlir::Value buildPerRow(const Prepared &prepared, mlir::Value weights);
  mlir::Value buildTwoBytes(const Prepared &prepared, mlir::Value weights);
  mlir::Value buildWords(const Prepared &prepared, mlir::Value weights);

  std::vector<Prepared> layers;
  /// Products of two activations, with the 16-bit forms of their operands.
  std::vector<std::pair<qnn::MatMulOp, std::array<qnn::QuantParams, 2>>>
      products;
  /// Layers that read one tensor share its bytes.
  llvm::DenseMap<mlir::Value, Rows> rows;
  llvm::DenseMap<mlir::Value, std::array<mlir::Value, 2>> bytes;
  llvm::DenseMap<std::pair<mlir::Value, mlir::Type>, mlir::Value> words;
};

} // namespace qopt

#endif // QOPT_PASSES_QUANTIZE_INPUTFORMS_H
