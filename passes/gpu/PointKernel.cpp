// Gives each thread a run of neighbouring results, and any reduction behind
// them.

#include "passes/gpu/Generators.h"

using namespace mlir;

namespace qopt::simt {

static constexpr int64_t kMaxUnrolledTerms = 4;

/// The most elements of one buffer that an iteration may read.
static int64_t countReads(const LoopNest &nest) {
  auto loads = nest.op.getBlock()->getOps<memref::LoadOp>();
  return std::max<int64_t>({std::distance(loads.begin(), loads.end()),
                            nest.op.getNumDpsInputs(), 1});
}

void generatePointKernel(KernelSet &set, LoopNest nest, Value start) {
  Loops parallel = nest.getParallelLoops(), reduced = nest.getReductionLoops();
  nest.split(parallel, reduced);
  auto inputs = llvm::seq<unsigned>(nest.op.getNumDpsInputs());
  auto outputs = llvm::seq<unsigned>(inputs.size(), nest.op->getNumOperands());
  // Where a run cannot be one store, shorter ones keep a warp's stores
  // together.
  int64_t run = chooseRun(nest.count(parallel), getWidestBytes(nest));
  while (!nest.accesses[*outputs.begin()].isVector(run))
    run /= 2;

  Size threads = nest.count(parallel) / run;
  Size blocks = divideUp(threads, kPlainBlock);
  Kernel k(set, nest.op, "points", blocks, kPlainBlock);
  k.limitAccesses(nest.count(parallel) * nest.count(reduced) *
                  countReads(nest));
  std::optional<unsigned> runLoop;
  if (run > 1 && nest.count(parallel.back()).divideExactly(run))
    runLoop = parallel.back();
  Int thread = k.getBlockIndex() * kPlainBlock + k.getThread();
  k.when(threads % kPlainBlock == 0 ? nullptr : thread < threads, [&] {
    Int first = thread * run, zero = k.number(0);
    auto load = [&](unsigned operand, Int term) {
      return nest.reads(operand) ? loadRun(k, nest, operand, first, term, run)
                                 : Values(run, nullptr);
    };
    // A run of each result, one after the other.
    Values results;
    for (unsigned output : outputs) {
      Type type = getElementTypeOrSelf(nest.op->getOperand(output));
      if (start)
        results.append(run, k.clone(*start.getDefiningOp())->getResult(0));
      else if (nest.reads(output))
        results.append(load(output, zero));
      else
        results.append(run, arith::ConstantOp::create(k, k.getZeroAttr(type)));
    }

    auto addTerm = [&](Int term, Values sofar) {
      SmallVector<Values> runs;
      for (unsigned input : inputs)
        runs.push_back(load(input, term));
      for (size_t output : llvm::seq(outputs.size()))
        runs.emplace_back(ArrayRef(sofar).slice(output * run, run));
      RunEvaluator body(k, nest, first, term, run, runLoop);
      for (int64_t i : llvm::seq(run)) {
        Values elements = llvm::map_to_vector(
            runs, [&](const Values &values) { return values[i]; });
        for (auto [output, value] : llvm::enumerate(body.evaluate(elements, i)))
          sofar[output * run + i] = value;
      }
      return sofar;
    };
    results =
        k.loop(0, nest.count(reduced), kMaxUnrolledTerms, results, addTerm);
    for (auto [index, output] : llvm::enumerate(outputs))
      storeRun(k, nest, output, first, zero,
               ArrayRef(results).slice(index * run, run));
  });
  k.launch();
}

} // namespace qopt::simt
