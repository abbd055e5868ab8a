#include "lib/finetune/Train.h"

#include "lib/data/Progress.h"
#include "lib/execution/Diagnostics.h"
#include "lib/execution/Signature.h"
#include "lib/finetune/Blocks.h"
#include "lib/finetune/Checkpoint.h"
#include "lib/finetune/Learner.h"
#include "lib/tuning/Evaluator.h"
#include "lib/tuning/Figures.h"

#include "llvm/Support/FileSystem.h"

#include <random>

using namespace mlir;

namespace qopt {
namespace {

/// Each block reads what the trained blocks before it give, so it also learns
/// to undo their error.
class Trainer {
public:
  Trainer(func::FuncOp student, func::FuncOp teacher, const TrainingJob &job)
      : student(student), context(student.getContext()), job(job),
        blocks(cutIntoBlocks(student, teacher)), ofStudent(student),
        ofTeacher(teacher) {
    checkpoint.numBlocks = static_cast<int64_t>(blocks.size());
  }

  FailureOr<TrainingResult> run() {
    if (failed(readCheckpoint()) || failed(addRows(job.samples)))
      return failure();
    numTrainingRows = ofStudent.getNumRows();
    TrainingResult result{checkpoint.numBlocks, 0, 0, numSamples};
    if (2 * numTrainingRows < job.samples.size())
      emitWarning(UnknownLoc::get(context))
          << "fine-tuning uses only the " << numSamples
          << " samples of the commonest shapes; pad all to one size";
    if (failed(addRows(job.heldOut)))
      return failure();
    for (const TrainingBlock &block : blocks) {
      FailureOr<bool> isResumed = false;
      if (failed(ofTeacher.advance(block.targets)) ||
          failed(isResumed = resume(block)) ||
          (!*isResumed && (failed(improve(block)) || failed(save()))) ||
          failed(ofStudent.advance(block.results)))
        return failure();
      result.numResumed += *isResumed;
      ofTeacher.keepOnly(block.targets);
      ofStudent.keepOnly(block.live);
    }
    result.numImproved = checkpoint.numImproved;
    return result;
  }

private:
  LogicalResult readCheckpoint() {
    if (job.checkpoint.empty() || !llvm::sys::fs::exists(job.checkpoint))
      return success();
    if (llvm::Error error = Checkpoint::read(job.checkpoint, job.run,
                                             getVariableValues(student))
                                .moveInto(stored))
      return emitError(UnknownLoc::get(context))
             << "cannot resume from '" << job.checkpoint
             << "': " << toString(std::move(error));
    // Another qopt may have cut the model into other blocks.
    if (stored.numBlocks > 0 && stored.numBlocks != checkpoint.numBlocks)
      stored.numDone =
          stored.numDone == stored.numBlocks
              ? checkpoint.numBlocks
              : stored.numDone * checkpoint.numBlocks / stored.numBlocks;
    return success();
  }

  /// Gives a block its stored values, if it is done and they still fit. Another
  /// qopt may have other variables, or may have scaled the channels otherwise.
  FailureOr<bool> resume(const TrainingBlock &block) {
    // Training never raises the error, but another machine rounds differently.
    const double kSlack = 1.1;
    if (checkpoint.numDone >= stored.numDone)
      return false;
    VariableValues old =
        getVariableValues(*ofStudent.outline(block.results).module);
    VariableValues trained;
    for (const std::string &key : llvm::make_first_range(old))
      if (auto found = stored.values.find(key); found != stored.values.end())
        trained.insert(*found);
    auto before = measure(block);
    setVariableValues(student, trained);
    auto after = measure(block);
    if (failed(before) || failed(after))
      return failure();
    if (trained.size() < old.size() ||
        sumRatios(*after) > kSlack * sumRatios(*before) ||
        std::isnan(sumRatios(*after)) > std::isnan(sumRatios(*before))) {
      emitWarning(UnknownLoc::get(context))
          << "the values in '" << job.checkpoint << "' do not fit block "
          << checkpoint.numDone + 1 << ", so training goes on from there";
      setVariableValues(student, old);
      stored = {};
      return false;
    }
    ++checkpoint.numDone;
    checkpoint.numImproved += sumRatios(*after) < sumRatios(*before);
    return true;
  }

  LogicalResult save() {
    ++checkpoint.numDone;
    if (job.checkpoint.empty())
      return success();
    checkpoint.values = getVariableValues(student);
    return check(context, checkpoint.write(job.checkpoint, job.run));
  }

  LogicalResult addRows(const SampleStore &samples) {
    std::vector<TensorSpec> specs = getInputSpecs(student);
    for (size_t position : llvm::seq(samples.size())) {
      Batch batch;
      if (failed(check(context, samples.get(position).moveInto(batch))))
        return failure();
      if (llvm::any_of(llvm::zip(batch.inputs, specs), [](const auto &pair) {
            return std::get<0>(pair).shape != std::get<1>(pair).shape;
          }))
        continue;
      numSamples += batch.numSamples;
      if (failed(ofStudent.addRow(batch.inputs)) ||
          failed(ofTeacher.addRow(batch.inputs)))
        return failure();
    }
    return success();
  }

  /// Of each result, on the held-out rows if there are any.
  FailureOr<std::vector<NoiseMeter>> measure(const TrainingBlock &block) const {
    std::vector<NoiseMeter> meters(block.results.size());
    auto compare = [&](size_t row, std::vector<Tensor> results) {
      auto targets = ofTeacher.read(block.targets, row);
      if (failed(targets))
        return failure();
      for (auto [meter, target, result] : llvm::zip(meters, *targets, results))
        meter.add(target, result);
      return success();
    };
    if (failed(ofStudent.run(
            block.results, numTrainingRows % ofStudent.getNumRows(), compare)))
      return failure();
    return meters;
  }

  static double sumRatios(ArrayRef<NoiseMeter> meters) {
    double sum = 0;
    for (const NoiseMeter &meter : meters)
      sum += meter.getRatio();
    return sum;
  }

  LogicalResult improve(const TrainingBlock &block) {
    ModelPart part = ofStudent.outline(block.results);
    VariableValues old = getVariableValues(*part.module);
    if (old.empty())
      return success();
    auto before = measure(block);
    if (failed(before))
      return failure();
    SmallVector<double> energies;
    for (const NoiseMeter &meter : *before)
      energies.push_back(meter.signal > 0 ? meter.signal : 1);
    FailureOr<Learner> learner = Learner::create(std::move(part), energies);
    if (failed(learner) || failed(descend(*learner, block)))
      return failure();
    if (learner->getNumSkipped() > 0)
      emitWarning(block.results.front().getLoc())
          << "fine-tuning skipped " << learner->getNumSkipped() << " of "
          << job.steps << " steps, as their gradients were not finite";
    setVariableValues(student, learner->getValues());
    auto after = measure(block);
    if (failed(after))
      return failure();
    if (sumRatios(*after) < sumRatios(*before))
      ++checkpoint.numImproved;
    else
      setVariableValues(student, old);
    return success();
  }

  LogicalResult descend(Learner &learner, const TrainingBlock &block) {
    // In units of a variable. It falls to 0 along a cosine.
    const double kFirstRate = 0.01;
    std::seed_seq seeds{int64_t{job.seed}, checkpoint.numDone};
    std::mt19937_64 random(seeds);
    auto order = llvm::to_vector(llvm::seq(numTrainingRows));
    for (int step : llvm::seq(job.steps)) {
      progress.update(checkpoint.numDone * job.steps + step,
                      static_cast<int64_t>(blocks.size()) * job.steps);
      if (step % order.size() == 0)
        llvm::shuffle(order.begin(), order.end(), random);
      size_t row = order[step % order.size()];
      auto inputs = ofStudent.read(learner.getInputs(), row);
      auto targets = ofTeacher.read(block.targets, row);
      double rate =
          kFirstRate * (1 + std::cos(llvm::numbers::pi * step / job.steps)) / 2;
      if (failed(inputs) || failed(targets) ||
          (job.poll && failed(check(context, job.poll()))) ||
          failed(learner.step(*inputs, *targets, static_cast<float>(rate))))
        return failure();
    }
    return success();
  }

  func::FuncOp student;
  MLIRContext *context;
  const TrainingJob &job;
  std::vector<TrainingBlock> blocks;
  /// The training rows come first, and then the held-out ones.
  Frontier ofStudent, ofTeacher;
  size_t numTrainingRows = 0;
  int64_t numSamples = 0;
  /// What this run has done, and what the file held at its start.
  Checkpoint checkpoint, stored;
  ProgressBar progress{"fine-tuning"};
};
} // namespace

FailureOr<TrainingResult> trainBlocks(ModuleOp simulation, ModuleOp floatModel,
                                      const TrainingJob &job) {
  OwningOpRef<ModuleOp> student = specializeFor(simulation, job.samples);
  OwningOpRef<ModuleOp> teacher = specializeFor(floatModel, job.samples);
  if (!student || !teacher)
    return failure();
  FailureOr<TrainingResult> result =
      Trainer(getEntry(*student), getEntry(*teacher), job).run();
  if (succeeded(result))
    setVariableValues(simulation, getVariableValues(*student));
  return result;
}

} // namespace qopt
