// Usage: qopt-gpu-check NAME SAMPLES MIN_SQNR_DB
//
// Runs NAME.so on the GPU, compares it with the CPU's results, and times it.
// SAMPLES.0, SAMPLES.1, ... hold the bytes of each input and then each output.
// They are repeated to fill the batch. Prints one line of results.tsv.

#include "lib/runtime/Context.h"
#include "lib/runtime/Library.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <cstring>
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
    worst = std::min(
        worst, std::isnan(noise) ? -INFINITY : 10 * std::log10(signal / noise));
  }
  return worst;
}

/// The median milliseconds of one repetition, over rounds of about 20 ms.
double measureTime(const std::function<void(int)> &repeat) {
  auto time = [&](int count) {
    auto start = std::chrono::steady_clock::now();
    repeat(count);
    std::chrono::duration<double, std::milli> elapsed =
        std::chrono::steady_clock::now() - start;
    return elapsed.count() / count;
  };
  std::vector<double> rounds = {time(1)};
  int count = static_cast<int>(std::ceil(20 / rounds[0]));
  for (double total = rounds[0]; total < 400; total += rounds.back() * count)
    rounds.push_back(time(count));
  std::sort(rounds.begin(), rounds.end());
  return rounds[rounds.size() / 2];
}

bool check(const std::string &name, const std::string &samples,
           double minSqnr) {
  Library library = loadLibrary(name + ".so", []() -> const Backend * {
    throw std::runtime_error("it is not a GPU library");
  });
  const Image &image = *library.image;
  Context context(library.model, /*threads=*/1);
  if (!context.getGraph())
    throw std::runtime_error("it is not a GPU library");

  std::vector<Bytes> expected, buffers;
  std::vector<const void *> pointers;
  for (int64_t i = 0; i < image.numInputs + image.numOutputs; ++i) {
    size_t size = image.ports[i].bytes;
    expected.push_back(readRepeated(samples + "." + std::to_string(i), size));
    buffers.push_back(i < image.numInputs ? expected.back() : Bytes(size));
    pointers.push_back(buffers.back().data());
  }
  context.run(pointers.data());
  double sqnr = INFINITY;
  for (size_t i = image.numInputs; i < buffers.size(); ++i) {
    auto measure = image.ports[i].type == QOPT_INT32 ? measureSqnr<int32_t>
                                                     : measureSqnr<float>;
    sqnr = std::min(sqnr,
                    measure(buffers[i], expected[i], image.ports[i].shape[0]));
  }

  std::vector<Bytes> first = buffers;
  double onDevice =
      measureTime([&](int count) { context.getGraph()->replay(count); });
  double withCopies = measureTime([&](int count) {
    while (count-- > 0)
      context.run(pointers.data());
  });
  // Nothing depends on the order of threads, so a change means a race.
  const char *verdict = sqnr < minSqnr     ? "WRONG"
                        : buffers != first ? "UNSTABLE"
                                           : "ok";
  std::printf("%s\t%s\t%.1f\t%.4f\t%.4f\t%s\n", name.c_str(), verdict, sqnr,
              onDevice, withCopies, cuda::getDeviceName().c_str());
  return std::strcmp(verdict, "ok") == 0;
}
} // namespace

int main(int argc, char **argv) {
  try {
    if (argc != 4)
      throw std::runtime_error(
          "usage: qopt-gpu-check NAME SAMPLES MIN_SQNR_DB");
    return check(argv[1], argv[2], std::stod(argv[3])) ? 0 : 1;
  } catch (const std::exception &error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 1;
  }
}
