#include "lib/tuning/Figures.h"

#include "lib/tuning/Margin.h"

#include "llvm/ADT/STLExtras.h"

using llvm::ArrayRef;

namespace qopt {

template <typename T>
static void addNoise(NoiseMeter &meter, const T *expected, const T *got,
                     size_t count) {
  // One running sum, so that batches of any size give the same bits.
  auto [signal, noise] = meter;
  for (size_t i = 0; i < count; ++i) {
    double wanted = expected[i], error = wanted - got[i];
    signal += std::isfinite(wanted) ? wanted * wanted : 0;
    noise += wanted == got[i] ? 0 : error * error;
  }
  meter = {signal, noise};
}

/// Calls `use` with the elements of both, and their number. If one is shorter,
/// as a size may depend on values, zeros follow it.
template <typename Use>
static void withElements(const Tensor &expected, const Tensor &got, Use use) {
  size_t count = std::max(expected.getNumElements(), got.getNumElements());
  if (expected.type == ElementType::Float32 && got.type == expected.type &&
      expected.bytes.size() == got.bytes.size())
    return use(reinterpret_cast<const float *>(expected.bytes.data()),
               reinterpret_cast<const float *>(got.bytes.data()), count);
  std::vector<double> wanted = expected.toDoubles(), found = got.toDoubles();
  wanted.resize(count);
  found.resize(count);
  use(wanted.data(), found.data(), count);
}

void NoiseMeter::add(const Tensor &expected, const Tensor &got) {
  withElements(expected, got, [&](auto *wanted, auto *found, size_t count) {
    addNoise(*this, wanted, found, count);
  });
}

/// An output with no row for each sample counts as one.
static void addSamples(std::vector<NoiseMeter> &meters, const Batch &batch,
                       const Tensor &expected, const Tensor &got) {
  int64_t rows = batch.numSamples + batch.fillerRows;
  bool hasRows = !got.shape.empty() && got.shape[0] == rows;
  withElements(expected, got, [&](auto *wanted, auto *found, size_t count) {
    size_t size = hasRows ? count / rows : count;
    for (int64_t row = 0; row < (hasRows ? batch.numSamples : 1); ++row)
      addNoise(meters.emplace_back(), wanted + row * size, found + row * size,
               size);
  });
}

double Figures::getWorstSqnrDb() const {
  return sqnrDb.empty() ? INFINITY : *llvm::min_element(sqnrDb);
}

/// The class of each sample. Nothing unless `output` has a row of scores, or
/// one integer, for each.
static std::vector<int64_t> findClasses(const Batch &batch,
                                        const Tensor &output) {
  int64_t rows = batch.numSamples + batch.fillerRows;
  int64_t width = countElements(output.shape) / rows;
  bool hasRows =
      rows == 1 || (!output.shape.empty() && output.shape[0] == rows);
  if (!hasRows || width == 0 ||
      (width == 1 ? isFloat(output.type)
                  : !llvm::is_contained(output.shape, width)))
    return {};
  std::vector<double> values = output.toDoubles();
  std::vector<int64_t> classes;
  for (int64_t row = 0; row < batch.numSamples; ++row) {
    ArrayRef<double> scores = ArrayRef(values).slice(row * width, width);
    classes.push_back(width == 1 ? static_cast<int64_t>(scores[0])
                                 : llvm::max_element(scores) - scores.begin());
  }
  return classes;
}

llvm::Error Tally::checkClasses(const Batch &batch, ArrayRef<int64_t> classes,
                                const Tensor &scores) {
  if (!scorer.labels)
    return llvm::Error::success();
  if (classes.empty())
    return llvm::createStringError(
        "labels need a first output with a row of class scores for each "
        "sample, but its shape is " +
        formatShape(scores.shape));
  int64_t width =
      countElements(scores.shape) / (batch.numSamples + batch.fillerRows);
  for (auto [row, predicted] : llvm::enumerate(classes)) {
    int64_t label = (*scorer.labels)[batch.firstSample + row];
    if (width > 1 && (label < 0 || label >= width))
      return llvm::createStringError(
          "the label of sample " + llvm::Twine(batch.firstSample + row) +
          " is " + llvm::Twine(label) + ", but the model has " +
          llvm::Twine(width) + " classes");
    numCorrect += predicted == label;
  }
  return llvm::Error::success();
}

llvm::Error Tally::add(const Batch &batch, ArrayRef<Tensor> expected,
                       std::vector<Tensor> got) {
  meters.resize(got.size());
  bySample.resize(got.size());
  for (auto [meter, samples, wanted, output] :
       llvm::zip(meters, bySample, expected, got)) {
    meter.add(wanted, output);
    addSamples(samples, batch, wanted, output);
  }
  if (got.empty())
    return llvm::Error::success();
  std::vector<int64_t> classes = findClasses(batch, got[0]);
  numClassified += static_cast<int64_t>(classes.size());
  for (auto [own, wanted] : llvm::zip(classes, findClasses(batch, expected[0])))
    numAgreeing += own == wanted;
  if (llvm::Error error = checkClasses(batch, classes, got[0]))
    return error;
  if (!scorer.metric)
    return llvm::Error::success();
  for (Tensor &output : got) {
    if (output.shape.empty() ||
        output.shape[0] != batch.numSamples + batch.fillerRows)
      continue;
    output.shape[0] = batch.numSamples;
    output.bytes.resize(countElements(output.shape) *
                        getByteWidth(output.type));
  }
  outputs[batch.firstSample] = std::move(got);
  return llvm::Error::success();
}

void Tally::addSeen(const Batch &batch, ArrayRef<Tensor> expected,
                    ArrayRef<Tensor> got) {
  bySeenSample.resize(got.size());
  for (auto [samples, wanted, output] : llvm::zip(bySeenSample, expected, got))
    addSamples(samples, batch, wanted, output);
}

llvm::Expected<Figures> Tally::finish() {
  Figures figures;
  for (const NoiseMeter &meter : meters)
    figures.sqnrDb.push_back(meter.getSqnrDb());
  figures.outputAssuredDb.resize(bySample.size(), INFINITY);
  for (auto [output, samples] : llvm::enumerate(bySample)) {
    if (!isJudged.empty() && !isJudged[output])
      continue;
    Assessment own = assess(samples);
    figures.judgedDb = std::min(figures.judgedDb, own.sqnrDb);
    std::vector<NoiseMeter> all = samples;
    if (output < bySeenSample.size())
      llvm::append_range(all, bySeenSample[output]);
    double assuredDb = std::min(own.assuredDb, assess(all).assuredDb);
    figures.outputAssuredDb[output] = assuredDb;
    figures.assuredDb = std::min(figures.assuredDb, assuredDb);
  }
  auto share = [&](int64_t count) {
    return static_cast<double>(count) / static_cast<double>(numClassified);
  };
  if (numClassified > 0)
    figures.agreement = share(numAgreeing);
  if (scorer.labels)
    figures.score = share(numCorrect);
  if (!scorer.metric)
    return figures;
  std::vector<std::vector<Tensor>> batches;
  for (auto &entry : outputs)
    batches.push_back(std::move(entry.second));
  llvm::Expected<double> score = scorer.metric(batches);
  if (!score)
    return score.takeError();
  if (!std::isfinite(*score))
    return llvm::createStringError("the metric gave no finite number");
  figures.score = *score;
  return figures;
}

} // namespace qopt
