// What quantization did to a model, for people and as JSON.

#ifndef QOPT_LIB_REPORT_REPORT_H
#define QOPT_LIB_REPORT_REPORT_H

#include "dialects/qnn/QnnInterfaces.h"
#include "lib/data/Tensor.h"
#include "lib/finetune/Train.h"
#include "lib/tuning/Inspect.h"
#include "lib/tuning/MeetGoal.h"

#include "mlir/IR/BuiltinOps.h"

#include <optional>
#include <string>
#include <vector>

namespace qopt {

struct Report {
  struct FloatOp {
    std::string name, kind, reason;
    bool hasInt8Weights = false;
  };
  struct StoredTensor {
    /// With a sign, unless the type has none.
    int countProvenBits() const;

    /// Its own, or that of the tensor which it comes from.
    std::string name;
    std::string kind;
    qnn::QuantParams params;
    /// Proven, for any input.
    qnn::Interval range;
  };
  struct Output {
    std::string name;
    /// Infinite if the two models agree exactly.
    double sqnrDb;
    /// As ONNX, for a model that is not saved yet.
    std::optional<double> exportedSqnrDb;
  };
  struct Finetuned {
    TrainingResult training;
    /// At the worst output.
    double sqnrDbBefore, sqnrDbAfter;
    /// Or else the model is the one that training started from.
    bool isKept;
  };
  struct Comparison {
    double ofFloat, ofInt8;
  };

  /// Fills in the layer counts, the float ops and the tensors from a quantized
  /// model. The multiply-adds are counted only if its shapes are static.
  void describe(mlir::ModuleOp model);

  void printSummary(llvm::raw_ostream &os) const;
  void writeJson(llvm::raw_ostream &os) const;
  void writeHtml(llvm::raw_ostream &os) const;

  std::string formatScore(double value) const;
  /// As in "25 held-out samples".
  std::string describeSamples() const;
  /// As in "25.0 dB at every output".
  std::string describeGoal() const;
  /// The figures that a goal is about.
  std::string describeFigures() const;
  /// Why there is no model, and what to try.
  std::string describeMiss() const;
  std::vector<std::string> getRaisedNames(Precision precision) const;
  /// The `input_form` of each raised layer that is not float.
  std::map<std::string, std::string> getInputForms() const;
  /// The raised float layers that keep their weights in 8 bits.
  std::vector<std::string> getInt8WeightNames() const;
  /// What it did, in a line each. Nothing without fine-tuning.
  std::vector<std::string> describeFinetuning() const;

  /// The model had its scales already, and nothing was calibrated.
  bool cameQuantized = false;
  bool isIntegerOnly = false, isThorough = false, limitsPairs = false;
  int64_t numLayers = 0, numInt8Layers = 0;
  std::optional<double> int8MacFraction;
  std::vector<FloatOp> floatOps;
  std::vector<StoredTensor> tensors;
  /// Those that are taken or returned as integers with a scale.
  std::vector<TensorSpec> rawInputs, rawOutputs;
  int64_t numCalibrationSamples = 0, numSqnrSamples = 0;
  /// Calibration did not see the samples that the figures are from.
  bool isHeldOut = false;
  std::vector<Output> outputs;
  /// As in `Figures`.
  double judgedDb = INFINITY, assuredDb = INFINITY;
  /// The goal is about the scores behind some outputs.
  bool judgesScores = false;
  /// The calibration samples that were left out as too loud.
  std::vector<int64_t> loudSamples;
  bool keepsLoudSamples = false;
  /// The real inputs that had one value in all samples.
  std::vector<std::string> constantInputs;
  /// The key `trust_channels`, if qopt chose it.
  std::optional<bool> trustsChannels;
  std::vector<RaisedLayer> raised;
  /// The top-1 accuracy, unless the user has a metric.
  std::optional<Comparison> score;
  bool hasOwnMetric = false;
  std::optional<double> agreement;
  std::optional<TokenFigures> tokens;
  /// The bits of each layer that has its weights in blocks, by its name.
  std::vector<std::pair<std::string, int64_t>> blockLayers;
  /// Those that got 8 bits for their accuracy.
  std::vector<std::string> widenedLayers;
  std::optional<SearchSummary> tuning;
  std::optional<Finetuned> finetuned;
  /// The first and last layers read 8 bits, though fewer were asked for.
  bool hasWideEnds = false;
  /// These are measured only for a page.
  std::optional<Comparison> latencyMs;
  int threads = 0;
  std::vector<LayerFindings> layers;
  /// Of the weights and other constants.
  uint64_t floatBytes = 0, int8Bytes = 0;
  std::optional<uint64_t> fileBytes;
};

uint64_t countConstantBytes(mlir::ModuleOp model);
/// As in "31.2 dB", or "exact".
std::string formatSqnr(double sqnrDb);
/// As in "a scale per row".
llvm::StringRef describe(Precision precision);
/// In kB or MB.
std::string formatBytes(uint64_t bytes);

} // namespace qopt

#endif // QOPT_LIB_REPORT_REPORT_H
