#include "lib/driver/SampleSets.h"

#include "dialects/qnn/Recipe.h"
#include "lib/driver/Command.h"
#include "lib/execution/Signature.h"
#include "lib/tuning/SampleSplit.h"
#include "lib/tuning/Scores.h"
#include "lib/tuning/StrayBatches.h"

using namespace mlir;

namespace qopt {

SampleSets::SampleSets(ModuleOp model, const QuantizationData &data,
                       const Settings &settings, Report &report)
    : judge(data.scorer), model(model), context(model.getContext()), data(data),
      settings(settings), report(report) {
  constexpr int kUsualHoldOut = 4;
  qnn::Recipe recipe = qnn::Recipe::ofModel(getEntry(model));
  judge.vocabulary = Vocabulary::find(model);
  holdOut = recipe.holdOut;
  needsHeldOut = holdOut > 0 || settings.hasGoal() || settings.finetune;
  if (holdOut == 0 && (settings.hasAnyGoal() || settings.finetune) &&
      data.calibration && !data.validation)
    holdOut = kUsualHoldOut;
  // Fine-tuning learns the ranges.
  addsHeadroom = settings.hasAnyGoal() && !settings.finetune &&
                 !recipe.headroom && data.calibration;
}

FailureOr<CalibrationTable> SampleSets::calibrate(bool rerun) {
  Observers observers;
  for (const std::string &plugin : settings.plugins)
    if (failed(check(context, observers.loadPlugin(plugin))))
      return failure();
  if (isJudgeBounded())
    judge.samples = SampleStore(kKeptBatches);
  SampleSplit split(
      *data.calibration, holdOut, data.validation ? nullptr : &judge.samples,
      rerun || settings.hasAnyGoal() || holdOut > 0 ? &kept : nullptr);
  Detail detail = settings.table.empty() ? Detail::Needed : Detail::All;
  auto calibrateOn = [&](BatchSource &source) {
    return qopt::calibrate(model, source, detail, observers, addsHeadroom);
  };
  FailureOr<Calibration> calibration = calibrateOn(split);
  if (succeeded(calibration) && dropStraySamples(split.peaks))
    calibration = calibrateOn(*kept.replay());
  if (failed(calibration) ||
      failed(clipStrayBatches(*calibration, calibrateOn)))
    return failure();
  kept.silent = calibration->silence.findSilent();
  references = std::move(calibration->references);
  report.numSqnrSamples = calibration->numReferenceSamples;
  numSamplesRead = split.numSamples;

  if (holdOut > 0 && !data.validation && judge.samples.empty()) {
    if (needsHeldOut)
      return fail(context) << "one batch in " << holdOut
                           << " is held out to judge on, but there are fewer; "
                              "give more samples, or --validation";
    holdOut = 0;
    judge.isHeldOut = false;
    if (failed(check(context, storeAll(*kept.replay(), judge.samples))))
      return failure();
  }
  return std::move(calibration->table);
}

/// Returns whether calibration has seen one that is now left out.
bool SampleSets::dropStraySamples(const PeakMeter &peaks) {
  std::vector<LoudSample> loud = peaks.findLoudSamples();
  if (loud.empty())
    return false;
  DenseSet<int64_t> batches;
  for (const LoudSample &sample : loud)
    if (sample.isStray)
      batches.insert(sample.batch.index);
  if ((!settings.hasAnyGoal() && holdOut == 0) ||
      2 * batches.size() > kept.size())
    batches.clear();
  emitWarning(UnknownLoc::get(context))
      << describeLoudSamples(loud, getInputSpecs(getEntry(model)))
      << (batches.empty() ? "; that coarsens the scales for all"
                          : "; left out, so the model clips such values");
  for (SampleStore *store : {&kept, &judge.samples})
    store->eraseIf([&](int64_t index) { return batches.contains(index); });
  for (const LoudSample &sample : loud) {
    if (batches.contains(sample.batch.index))
      report.loudSamples.push_back(sample.batch.firstSample + sample.row);
    else
      report.keepsLoudSamples = true;
  }
  return llvm::any_of(batches, [&](int64_t index) {
    return !SampleSplit::isHeldOut(index, holdOut);
  });
}

/// Calibrates again without the stray batches, if clipping does them no harm.
LogicalResult SampleSets::clipStrayBatches(Calibration &calibration,
                                           Calibrator calibrateOn) {
  const DenseSet<int64_t> &indices = calibration.strayBatches;
  // A checkpoint holds ranges that were learnt from all samples.
  if ((!settings.hasAnyGoal() && holdOut == 0) || settings.finetune ||
      indices.empty() || indices.size() * kBatchesPerStray > kept.size())
    return success();
  auto isStray = [&](int64_t index) { return indices.contains(index); };
  std::vector<Batch> strays;
  for (size_t position : llvm::seq(kept.size()))
    if (isStray(kept.getIndex(position)) &&
        failed(
            check(context, kept.get(position).moveInto(strays.emplace_back()))))
      return failure();
  // The store may have room for only some of the batches.
  if (strays.size() < indices.size())
    return success();
  std::vector<int64_t> samples;
  for (const Batch &stray : strays)
    llvm::append_range(
        samples,
        llvm::seq(stray.firstSample, stray.firstSample + stray.numSamples));

  FailureOr<Calibration> others = calibrateOn(*kept.replay(indices));
  if (failed(others))
    return failure();
  FailureOr<bool> isHarmless =
      admitIfHarmless(model, std::move(strays), *others);
  if (failed(isHarmless) || !*isHarmless)
    return isHarmless;
  kept.eraseIf(isStray);
  llvm::append_range(report.loudSamples, samples);
  calibration = std::move(*others);
  return success();
}

/// The default goal must not cost much, however many samples there are.
bool SampleSets::isJudgeBounded() const {
  return !needsHeldOut && !data.validation && !data.scorer;
}

LogicalResult SampleSets::prepareJudge() {
  constexpr size_t kJudgedBatches = 64, kJudgedShapes = 8;
  if (data.validation &&
      failed(check(context, storeAll(*data.validation, judge.samples))))
    return failure();
  const auto &labels = data.scorer.labels;
  if (labels && !data.validation && !needsHeldOut)
    return fail(context) << "--labels needs --max-drop or --validation";
  if (judge.samples.empty())
    return success();
  if (isJudgeBounded())
    judge.samples.keepOnly(judge.samples.select(kJudgedBatches, kJudgedShapes));
  report.isHeldOut = judge.isHeldOut;
  report.numSqnrSamples = judge.samples.countSamples();
  int64_t labelled = data.validation ? report.numSqnrSamples : numSamplesRead;
  if (labels && static_cast<int64_t>(labels->size()) != labelled)
    return fail(context) << "there are " << labels->size() << " labels, but "
                         << labelled
                         << (data.validation ? " validation" : " calibration")
                         << " samples";
  if (settings.hasAnyGoal())
    chooseJudgedOutputs();
  if (settings.hasAnyGoal() && judge.isHeldOut)
    judge.seen = references;
  if (failed(judge.learnFrom(model,
                             data.validation ? "validation" : "calibration")))
    return failure();
  constexpr double kSuspectAccuracy = 0.25;
  if (double score = judge.floatFigures.score.value_or(1);
      labels && score <= kSuspectAccuracy)
    emitWarning(UnknownLoc::get(context))
        << "the float model gets only " << report.formatScore(score)
        << " of the labels right; check that they fit the samples";
  return success();
}

/// A goal that the user states is about the outputs as they are.
void SampleSets::chooseJudgedOutputs() {
  unsigned numOutputs = getEntry(model).getNumResults();
  addScoreOutputs(model);
  std::vector<TensorSpec> specs = getOutputSpecs(getEntry(model));
  report.judgesScores = settings.hasDefaultGoal() && specs.size() > numOutputs;
  DenseSet<Value> detections = findDetections(model);
  for (auto [position, spec, output] : llvm::enumerate(
           specs, getEntry(model).front().getTerminator()->getOperands()))
    judge.isJudged.push_back(
        settings.hasGoal()
            ? position < numOutputs
            : (isFloat(spec.type) || spec.encoding) &&
                  !(report.judgesScores && detections.contains(output)));
}

FailureOr<Figures> SampleSets::measure(ModuleOp rounded) const {
  return judge.samples.empty()
             ? measureOn(references, rounded, judge.vocabulary)
             : judge.measure(rounded);
}

} // namespace qopt
