#include "lib/tuning/Judge.h"

#include "dialects/qnn/QuantParams.h"
#include "lib/data/Progress.h"
#include "lib/execution/Diagnostics.h"
#include "lib/execution/RunModel.h"
#include "lib/execution/Signature.h"
#include "passes/Pipelines.h"

using namespace mlir;

namespace qopt {

/// Raw inputs take their integers, as `qnn.quantize` would make them.
static std::vector<Tensor> encodeInputs(func::FuncOp entry,
                                        ArrayRef<Tensor> inputs) {
  std::vector<Tensor> encoded;
  for (auto [input, spec] : llvm::zip(inputs, getInputSpecs(entry))) {
    if (input.type == spec.type || !spec.encoding) {
      encoded.push_back(input);
      continue;
    }
    qnn::QuantParams params =
        qnn::QuantParams::of(entry.getArgument(encoded.size()));
    Tensor &stored = encoded.emplace_back(spec.type, input.shape);
    size_t width = getByteWidth(spec.type);
    for (auto [i, real] : llvm::enumerate(input.toDoubles())) {
      int64_t integer = params.quantize(real);
      std::memcpy(&stored.bytes[i * width], &integer, width);
    }
  }
  return encoded;
}

/// With raw outputs as the real values that they stand for.
static FailureOr<std::vector<Tensor>> runOnReals(Runner &runner, ModuleOp model,
                                                 ArrayRef<Tensor> inputs) {
  if (failed(runner.run(encodeInputs(getEntry(model), inputs))))
    return failure();
  std::vector<Tensor> outputs = runner.getOutputs();
  for (auto [output, spec] : llvm::zip(outputs, runner.getOutputSpecs())) {
    if (!spec.encoding)
      continue;
    Tensor reals(ElementType::Float64, output.shape);
    auto *real = reinterpret_cast<double *>(reals.bytes.data());
    for (double stored : output.toDoubles())
      *real++ = (stored - static_cast<double>(spec.encoding->zeroPoint)) *
                spec.encoding->scale;
    output = std::move(reals);
  }
  return outputs;
}

static FailureOr<Figures> finishTally(MLIRContext *context, Tally &tally) {
  Figures figures;
  if (failed(check(context, tally.finish().moveInto(figures))))
    return failure();
  return figures;
}

/// Goes shape by shape, as each may cost a compilation, and calls `afterShape`
/// while that is at hand.
static LogicalResult
runAll(ModuleOp model, const SampleStore &samples,
       function_ref<LogicalResult(size_t, Batch &, std::vector<Tensor>)> use,
       function_ref<LogicalResult(Runner &)> afterShape = nullptr) {
  MLIRContext *context = model.getContext();
  Runner runner(model, {Target::OneDnn});
  ProgressBar progress("measuring");
  int64_t done = 0;
  Selection groups = samples.select();
  if (groups.size() > 2)
    runner.expectManyShapes();
  for (const std::vector<size_t> &group : groups) {
    for (size_t position : group) {
      progress.update(done++, samples.size());
      Batch batch;
      if (failed(check(context, samples.get(position).moveInto(batch))))
        return failure();
      auto outputs = runOnReals(runner, model, batch.inputs);
      if (failed(outputs) || failed(use(position, batch, std::move(*outputs))))
        return failure();
    }
    if (afterShape && failed(afterShape(runner)))
      return failure();
  }
  return success();
}

LogicalResult Judge::learnFrom(ModuleOp floatModel, StringRef set) {
  MLIRContext *context = floatModel.getContext();
  Tally tally(scorer);
  std::vector<TensorSpec> inputSpecs = getInputSpecs(getEntry(floatModel));
  std::vector<TensorSpec> outputSpecs = getOutputSpecs(getEntry(floatModel));
  std::vector<double> counts(outputSpecs.size());
  SilenceMeter silence;
  auto remember = [&](size_t position, Batch &batch,
                      std::vector<Tensor> outputs) -> LogicalResult {
    if (failed(checkInputs(context, batch, inputSpecs, set)))
      return failure();
    for (auto [count, output, spec] : llvm::zip(counts, outputs, outputSpecs)) {
      if (findNaN(output))
        return fail(context)
               << "the float model gives NaN in output '" << spec.name
               << "' on " << describeSample(batch, 0, set);
      count += static_cast<double>(output.getNumElements());
    }
    silence.add(batch, outputs);
    expectedAt[position] = expected.size();
    batch.inputs = outputs;
    if (failed(check(context, expected.add(batch))))
      return failure();
    return check(context, tally.add(batch, batch.inputs, std::move(outputs)));
  };
  expectedAt.resize(samples.size());
  if (failed(runAll(floatModel, samples, remember)))
    return failure();
  samples.silent = silence.findSilent();
  for (auto [meter, count] : llvm::zip(tally.getMeters(), counts))
    outputPowers.push_back(meter.signal / std::max(count, 1.0));
  outputPowers.resize(counts.size());
  return check(context, tally.finish().moveInto(floatFigures));
}

FailureOr<Figures> Judge::measure(ModuleOp model) const {
  // Other samples are also clipped, which may well double the noise.
  constexpr double kUnseenDb = 3;
  Tally tally(scorer, isJudged);
  TokenTally tokens(vocabulary);
  auto count = [&](size_t position, Batch &batch, std::vector<Tensor> outputs) {
    llvm::Expected<Batch> wanted = expected.get(expectedAt[position]);
    if (wanted)
      tokens.add(batch, wanted->inputs, outputs);
    return check(model.getContext(),
                 wanted ? tally.add(*wanted, wanted->inputs, std::move(outputs))
                        : wanted.takeError());
  };
  auto countSeen = [&](Runner &runner) {
    for (const auto &[batch, wanted] : seen) {
      if (!haveSameShapes(batch.inputs, runner.getInputSpecs()))
        continue;
      auto outputs = runOnReals(runner, model, batch.inputs);
      if (failed(outputs))
        return failure();
      tally.addSeen(batch, wanted, *outputs);
    }
    return success();
  };
  if (failed(runAll(model, samples, count, countSeen)))
    return failure();
  FailureOr<Figures> figures = finishTally(model.getContext(), tally);
  if (failed(figures))
    return failure();
  figures->tokens = tokens.finish();
  if (!isHeldOut)
    figures->assuredDb -= kUnseenDb;
  if (!isHeldOut && figures->tokens)
    figures->tokens->assuredDivergence *= std::pow(10, kUnseenDb / 10);
  return figures;
}

FailureOr<Figures> measureOn(ArrayRef<Reference> references, ModuleOp model,
                             const std::optional<Vocabulary> &vocabulary) {
  Runner runner(model, {Target::OneDnn});
  Scorer none;
  Tally tally(none);
  TokenTally tokens(vocabulary);
  for (const Reference &reference : references) {
    auto outputs = runOnReals(runner, model, reference.batch.inputs);
    if (succeeded(outputs))
      tokens.add(reference.batch, reference.outputs, *outputs);
    if (failed(outputs) ||
        failed(check(model.getContext(),
                     tally.add(reference.batch, reference.outputs,
                               std::move(*outputs)))))
      return failure();
  }
  FailureOr<Figures> figures = finishTally(model.getContext(), tally);
  if (succeeded(figures))
    figures->tokens = tokens.finish();
  return figures;
}

/// Of what the outputs are computed from, in whatever order.
static llvm::hash_code hashDataflow(ModuleOp model) {
  DenseMap<Value, llvm::hash_code> hashes;
  Block &body = getEntry(model).front();
  for (BlockArgument input : body.getArguments())
    hashes[input] = input.getArgNumber();
  llvm::hash_code last = 0;
  for (Operation &op : body) {
    last = OperationEquivalence::computeHash(
        &op, [&](Value operand) { return hashes.at(operand); },
        OperationEquivalence::ignoreHashValue,
        OperationEquivalence::IgnoreLocations |
            OperationEquivalence::IgnoreDiscardableAttrs);
    for (Value result : op.getResults())
      hashes[result] = last;
  }
  return last;
}

FailureOr<Figures>
measureWithExport(ModuleOp model,
                  function_ref<FailureOr<Figures>(ModuleOp)> measure) {
  FailureOr<Figures> own = measure(model);
  if (failed(own))
    return failure();
  // Saving gives the warnings of this form.
  ScopedDiagnosticHandler quiet(model.getContext(), dropWarning);
  OwningOpRef<ModuleOp> copy = model.clone();
  if (failed(runPasses(*copy, buildQdqRounding)))
    return failure();
  FailureOr<Figures> exported =
      hashDataflow(*copy) == hashDataflow(model) ? own : measure(*copy);
  if (failed(exported))
    return failure();
  own->exportedSqnrDb = exported->sqnrDb;
  own->judgedDb = std::min(own->judgedDb, exported->judgedDb);
  own->assuredDb = std::min(own->assuredDb, exported->assuredDb);
  for (auto [ownDb, exportedDb] :
       llvm::zip(own->outputAssuredDb, exported->outputAssuredDb))
    ownDb = std::min(ownDb, exportedDb);
  own->score = std::min(own->score, exported->score);
  return own;
}

FailureOr<double> measureLatency(ModuleOp model, ArrayRef<Tensor> inputs) {
  constexpr unsigned kRuns = 15;
  Runner runner(model, {Target::OneDnn});
  FailureOr<Timing> timing =
      benchmark(runner, encodeInputs(getEntry(model), inputs), kRuns);
  if (failed(timing))
    return failure();
  return timing->medianMs;
}

} // namespace qopt
