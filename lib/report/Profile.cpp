#include "lib/report/Profile.h"

#include "lib/execution/Diagnostics.h"
#include "lib/execution/RunModel.h"
#include "lib/report/Peaks.h"

#include "llvm/Support/FormatVariadic.h"

#include <map>

using namespace mlir;

namespace qopt {

FailureOr<Profile> Profile::measure(ModuleOp model, Machine machine,
                                    ArrayRef<Tensor> inputs, unsigned runs) {
  using Clock = std::chrono::steady_clock;
  std::vector<std::vector<double>> times;
  Clock::time_point last;
  auto noteStep = [&](int64_t mark, const float *data, int64_t) {
    if (data)
      return;
    if (mark > 0) {
      std::chrono::duration<double> time = Clock::now() - last;
      times.resize(std::max<size_t>(times.size(), mark));
      times[mark - 1].push_back(time.count());
    }
    last = Clock::now();
  };
  machine.purpose = Purpose::Profile;
  Runner runner(model, machine, noteStep);
  if (failed(benchmark(runner, inputs, runs)))
    return failure();

  Profile profile;
  profile.multiplyAddRate = measureMultiplyAddRate(Processor::getHost());
  std::map<int64_t, double> copyRates;
  double idealSeconds = 0;
  for (auto [step, all] : llvm::zip_equal(runner.getSteps(), times)) {
    MutableArrayRef<double> warm = MutableArrayRef(all).take_back(runs);
    llvm::sort(warm);
    double seconds = warm[runs / 2];
    // Each cache has its own rate.
    constexpr uint64_t kSmallest = 1 << 14, kLargest = 1 << 27;
    auto size = static_cast<int64_t>(std::clamp(
        llvm::bit_floor<uint64_t>(step.work.bytes), kSmallest, kLargest));
    if (!copyRates.count(size))
      copyRates[size] = measureCopyRate(size);
    double ideal =
        static_cast<double>(step.work.multiplyAdds) / profile.multiplyAddRate;
    profile.rows.push_back(
        {step, seconds, ideal / seconds,
         static_cast<double>(step.work.bytes) / copyRates[size] / seconds});
    profile.seconds += seconds;
    idealSeconds += ideal;
  }
  profile.int8Share = profile.rows.empty() ? 0 : idealSeconds / profile.seconds;
  return profile;
}

FailureOr<Profile>
Profile::measureOnGpu(Runner &runner, ArrayRef<Tensor> inputs, unsigned runs) {
  Profile profile;
  auto measure = [&](runtime::cuda::Graph &graph) {
    profile.deviceSeconds = graph.replay(static_cast<int>(runs));
    profile.multiplyAddRate = graph.getDevice().findPeakMultiplyAdds();
    double idealSeconds = 0;
    for (auto [launch, seconds, rateShare, memoryShare] :
         graph.timeLaunches(static_cast<int>(runs))) {
      profile.rows.push_back(
          {{launch->layer,
            launch->kernel,
            {launch->details.multiplyAdds, launch->details.bytes}},
           seconds,
           rateShare,
           memoryShare});
      profile.seconds += seconds;
      idealSeconds += rateShare * seconds;
    }
    profile.int8Share =
        profile.rows.empty() ? 0 : idealSeconds / profile.seconds;
  };
  if (failed(runner.run(inputs)) ||
      failed(check(runner.getContext(),
                   runner.getExecutable().withGraph(measure))))
    return failure();
  return profile;
}

FailureOr<std::string> tuneTiles(ModuleOp model, Machine machine,
                                 ArrayRef<Tensor> inputs, unsigned runs) {
  runtime::cuda::TileTuner tuner;
  auto measure = [&](runtime::cuda::Graph &graph) {
    tuner.add(graph.timeLaunches(static_cast<int>(runs)));
  };
  for (int rank = 0; rank < runtime::cuda::kTunedRanks;
       ++rank, ++machine.gpuTileRank) {
    Runner runner(model, machine);
    if (failed(runner.run(inputs)) ||
        failed(check(model.getContext(),
                     runner.getExecutable().withGraph(measure))))
      return failure();
  }
  return tuner.listFastest();
}

void Profile::print(raw_ostream &os) const {
  constexpr const char *kHeader = "{0,9} {1,6}  {2,-12} {3,-36} {4}\n";
  os << llvm::formatv(kHeader, "us", "share", "of the peak", "implementation",
                      "layer");
  for (const Row &row : rows)
    os << llvm::formatv("{0,9:F1} {1,6:P1}  {2,4:P0} {3,-7} {4,-36} {5}\n",
                        row.seconds * 1e6, row.seconds / seconds,
                        std::max(row.int8Share, row.memoryShare),
                        row.int8Share > row.memoryShare ? "int8" : "memory",
                        row.step.implementation, printable(row.step.layer));
  os << llvm::formatv(
      "all steps: {0:F3} ms, and {1:P0} of the int8 peak, which is "
      "{2:F0} billion multiply-adds a second\n",
      seconds * 1e3, int8Share, multiplyAddRate / 1e9);
  if (deviceSeconds)
    os << llvm::formatv("as one graph, without copies: {0:F3} ms\n",
                        *deviceSeconds * 1e3);
}

llvm::json::Value Profile::toJson() const {
  auto toText = [](StringRef name) {
    std::string text = printable(name);
    return llvm::json::isUTF8(text) ? text : llvm::json::fixUTF8(text);
  };
  llvm::json::Array steps;
  for (const Row &row : rows)
    steps.push_back(
        llvm::json::Object{{"layer", toText(row.step.layer)},
                           {"implementation", row.step.implementation},
                           {"median_ms", row.seconds * 1e3},
                           {"int8_multiply_adds", row.step.work.multiplyAdds},
                           {"bytes", row.step.work.bytes},
                           {"int8_peak_share", row.int8Share},
                           {"memory_peak_share", row.memoryShare}});
  llvm::json::Object all{{"steps", std::move(steps)},
                         {"int8_peak_per_second", multiplyAddRate},
                         {"int8_peak_share", int8Share}};
  if (deviceSeconds)
    all["device_ms"] = *deviceSeconds * 1e3;
  return all;
}

} // namespace qopt
