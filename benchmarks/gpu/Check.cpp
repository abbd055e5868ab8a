// Usage: qopt-gpu-check NAME SAMPLES MIN_SQNR_DB [--untimed]
//
// Runs NAME.so on the GPU, compares it with the CPU's results, and times it.
// SAMPLES.0, SAMPLES.1, ... hold the bytes of each input and then each output.
// They are repeated to fill the batch. Prints one line of results.tsv, and adds
// the time of each launch to kernels.tsv. NAME+1.so, NAME+2.so, ... have other
// tiles. They are checked too, and NAME.tiles.txt gets the fastest.

#include "lib/runtime/Context.h"
#include "lib/runtime/Library.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <fstream>

using namespace qopt::runtime;

namespace {
using Bytes = std::vector<char>;

Bytes readRepeated(const std::string &path, size_t size) {
  std::ifstream file(path, std::ios::binary);
  Bytes samples(std::istreambuf_iterator<char>(file), {}), bytes(size);
  if (samples.empty())
    throw std::runtime_error("cannot read '" + path + "'");
  for (size_t i = 0; i < size; ++i)
    bytes[i] = samples[i % samples.size()];
  return bytes;
}

/// Of the worst sample, which a mean over a large batch would hide.
template <typename T>
double measureSqnr(const Bytes &got, const Bytes &expected, size_t samples) {
  double worst = INFINITY;
  for (size_t sample = 0, size = got.size() / samples; sample < samples;
       ++sample) {
    double signal = 0, noise = 0;
    for (size_t i = sample * size; i < (sample + 1) * size; i += sizeof(T)) {
      T value, wanted;
      std::memcpy(&value, &got[i], sizeof(T));
      std::memcpy(&wanted, &expected[i], sizeof(T));
      signal += std::pow(wanted, 2);
      noise += std::pow(static_cast<double>(value) - wanted, 2);
    }
    if (noise != 0)
      worst =
          std::min(worst, std::isnan(noise) ? -INFINITY
                                            : 10 * std::log10(signal / noise));
  }
  return worst;
}

using Clock = std::chrono::steady_clock;

double countSeconds(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

/// The median milliseconds, over rounds of about 20 ms. `repeat` gives the
/// seconds of one repetition.
double measureTime(const std::function<double(int)> &repeat) {
  Clock::time_point start = Clock::now();
  std::vector<double> rounds = {repeat(1)};
  int count = static_cast<int>(std::ceil(0.02 / countSeconds(start)));
  while (countSeconds(start) < 0.4)
    rounds.push_back(repeat(count));
  std::sort(rounds.begin(), rounds.end());
  return 1e3 * rounds[rounds.size() / 2];
}

class Case {
public:
  Case(const std::string &name, const std::string &samples)
      : name(name), library(loadLibrary(name + ".so",
                                        []() -> const Backend * {
                                          throw std::runtime_error(
                                              "it is not a GPU library");
                                        })),
        context(library.model, /*threads=*/1) {
    if (!context.getGraph())
      throw std::runtime_error("it is not a GPU library");
    for (int64_t i = 0; i < image.numInputs + image.numOutputs; ++i) {
      size_t size = image.ports[i].bytes;
      expected.push_back(readRepeated(samples + "." + std::to_string(i), size));
      buffers.push_back(i < image.numInputs ? expected.back() : Bytes(size));
      pointers.push_back(buffers.back().data());
    }
  }

  const char *verify(double minSqnr) {
    context.run(pointers.data());
    for (size_t i = image.numInputs; i < buffers.size(); ++i) {
      auto measure = image.ports[i].type == QOPT_INT32 ? measureSqnr<int32_t>
                     : image.ports[i].type == QOPT_FLOAT32
                         ? measureSqnr<float>
                         : measureSqnr<int8_t>;
      sqnr = std::min(
          sqnr, measure(buffers[i], expected[i], image.ports[i].shape[0]));
    }
    // Nothing depends on the order of threads, so a change means a race.
    return sqnr < minSqnr             ? "WRONG"
           : runOnDevice() != buffers ? "UNSTABLE"
                                      : "ok";
  }

  double timeWithCopies() {
    return measureTime([&](int count) {
      Clock::time_point start = Clock::now();
      for (int i = 0; i < count; ++i)
        context.run(pointers.data());
      return countSeconds(start) / count;
    });
  }

  double timeOnDevice() {
    context.run(pointers.data());
    return measureTime([&](int count) { return getGraph().replay(count); });
  }

  void timeKernels(cuda::TileTuner &tuner, int count) {
    context.run(pointers.data());
    std::vector<cuda::LaunchTime> times = getGraph().timeLaunches(count);
    tuner.add(times);
    std::ofstream file("kernels.tsv", std::ios::app);
    for (auto [launch, seconds, rateShare, memoryShare] : times)
      file << name << '\t' << launch->kernel << '\t' << seconds * 1e6 << '\t'
           << rateShare << '\t' << memoryShare << '\t' << launch->choice
           << '\n';
  }

  cuda::Graph &getGraph() { return *context.getGraph(); }

  double sqnr = INFINITY;

private:
  /// The second of three runs makes a graph, and all are queued at once.
  std::vector<Bytes> runOnDevice() {
    cuda::DeviceScope scope(getGraph().getDevice());
    const cuda::Driver &driver = cuda::getDriver();
    std::vector<Bytes> results = buffers;
    std::vector<cuda::DeviceMemory> memory(buffers.size());
    std::vector<const void *> addresses;
    for (size_t i = 0; i < buffers.size(); ++i) {
      cuda::allocate(memory[i], image.ports[i].bytes, "a buffer");
      if (image.numInputs > static_cast<int64_t>(i))
        driver.cuMemcpyAsync(memory[i], cuda::toAddress(pointers[i]),
                             buffers[i].size(), nullptr);
      addresses.push_back(reinterpret_cast<void *>(
          cuda::Address(memory[i]))); // NOLINT(*-int-to-ptr)
    }
    for (int i = 0; i < 3; ++i)
      getGraph().runOnStream(addresses.data(), nullptr);
    for (size_t i = 0; i < buffers.size(); ++i)
      driver.cuMemcpyAsync(cuda::toAddress(results[i].data()), memory[i],
                           results[i].size(), nullptr);
    driver.cuStreamSynchronize(nullptr);
    return results;
  }

  std::string name;
  Library library;
  const Image &image = *library.image;
  Context context;
  std::vector<Bytes> expected, buffers;
  std::vector<const void *> pointers;
};

bool check(const std::string &name, const std::string &samples, double minSqnr,
           bool isTimed) {
  Case first(name, samples);
  std::string verdict = first.verify(minSqnr);
  double onDevice = NAN, withCopies = NAN;
  cuda::TileTuner tuner;
  int count = 1;
  if (isTimed) {
    onDevice = first.timeOnDevice();
    withCopies = first.timeWithCopies();
    count = std::clamp(static_cast<int>(100 / withCopies), 1, 30);
    first.timeKernels(tuner, count);
  }
  for (int rank = 1; verdict == "ok"; ++rank) {
    std::string otherName = name + "+" + std::to_string(rank);
    if (!std::filesystem::exists(otherName + ".so"))
      break;
    Case other(otherName, samples);
    verdict = other.verify(minSqnr);
    if (isTimed) {
      other.timeKernels(tuner, count);
      std::ofstream(name + ".tiles.txt") << tuner.listFastest();
    }
  }
  std::printf("%s\t%s\t%.1f\t%.4f\t%.4f\t%s\n", name.c_str(), verdict.c_str(),
              first.sqnr, onDevice, withCopies,
              first.getGraph().getDevice().name.c_str());
  return verdict == "ok";
}
} // namespace

int main(int argc, char **argv) {
  try {
    if (argc != 4 && (argc != 5 || std::strcmp(argv[4], "--untimed") != 0))
      throw std::runtime_error(
          "usage: qopt-gpu-check NAME SAMPLES MIN_SQNR_DB [--untimed]");
    return check(argv[1], argv[2], std::stod(argv[3]), argc == 4) ? 0 : 1;
  } catch (const std::exception &error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 1;
  }
}
