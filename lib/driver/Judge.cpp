#include "lib/driver/Judge.h"

#include "dialects/qnn/QuantParams.h"
#include "lib/data/Progress.h"
#include "lib/driver/Command.h"
#include "lib/driver/RunModel.h"
#include "lib/execution/Signature.h"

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

llvm::Error Judge::count(Tally &tally, size_t position,
                         std::vector<Tensor> outputs) const {
  llvm::Expected<Batch> wanted = expected.get(expectedAt[position]);
  return wanted ? tally.add(*wanted, wanted->inputs, std::move(outputs))
                : wanted.takeError();
}

/// Goes shape by shape, as each costs a compilation.
static LogicalResult
runAll(ModuleOp model, const SampleStore &samples,
       function_ref<llvm::Error(size_t, Batch &, std::vector<Tensor>)> use) {
  MLIRContext *context = model.getContext();
  Runner runner(model, {Target::OneDnn});
  ProgressBar progress("measuring");
  int64_t done = 0;
  for (const std::vector<size_t> &group : samples.select()) {
    for (size_t position : group) {
      progress.update(done++, samples.size());
      Batch batch;
      if (failed(check(context, samples.get(position).moveInto(batch))))
        return failure();
      auto outputs = runOnReals(runner, model, batch.inputs);
      if (failed(outputs) ||
          failed(check(context, use(position, batch, std::move(*outputs)))))
        return failure();
    }
  }
  return success();
}

LogicalResult Judge::learnFrom(ModuleOp floatModel) {
  MLIRContext *context = floatModel.getContext();
  Tally tally(scorer);
  auto remember = [&](size_t position, Batch &batch,
                      std::vector<Tensor> outputs) {
    expectedAt[position] = expected.size();
    batch.inputs = outputs;
    if (llvm::Error error = expected.add(batch))
      return error;
    return tally.add(batch, batch.inputs, std::move(outputs));
  };
  expectedAt.resize(samples.size());
  if (failed(runAll(floatModel, samples, remember)))
    return failure();
  return check(context, tally.finish().moveInto(floatFigures));
}

FailureOr<Figures> Judge::measure(ModuleOp model) const {
  Tally tally(scorer);
  if (failed(runAll(model, samples,
                    [&](size_t position, Batch &, std::vector<Tensor> outputs) {
                      return count(tally, position, std::move(outputs));
                    })))
    return failure();
  return finishTally(model.getContext(), tally);
}

FailureOr<Figures> Judge::measureInStages(Evaluator &evaluator,
                                          const Variant &variant) const {
  MLIRContext *context = evaluator.getModel().getContext();
  Tally tally(scorer);
  auto run = [&](const Evaluator::Visit &visit) {
    FailureOr<StagedModel::Trace> trace = visit.models[0].run(visit.inputs);
    if (failed(trace))
      return failure();
    std::vector<Tensor> outputs;
    for (const SharedTensor &output : trace->outputs)
      outputs.push_back(*output);
    return check(context, count(tally, visit.position, std::move(outputs)));
  };
  if (failed(evaluator.forEachBatch("trying a model", variant, samples,
                                    samples.select(), run)))
    return failure();
  return finishTally(context, tally);
}

FailureOr<Figures> measureOn(ArrayRef<Reference> references, ModuleOp model) {
  Runner runner(model, {Target::OneDnn});
  Scorer none;
  Tally tally(none);
  for (const Reference &reference : references) {
    auto outputs = runOnReals(runner, model, reference.batch.inputs);
    if (failed(outputs) ||
        failed(check(model.getContext(),
                     tally.add(reference.batch, reference.outputs,
                               std::move(*outputs)))))
      return failure();
  }
  return finishTally(model.getContext(), tally);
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
