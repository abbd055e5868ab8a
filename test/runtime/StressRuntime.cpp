// Uses a compiled library through the C ABI, hard. The tests in
// e2e/test_c_api.py run this with and without ThreadSanitizer.
//
//   LIBRARY share THREADS   contexts run at once, with equal results
//   LIBRARY repeat RUNS     prints the heap's growth over the runs
//   LIBRARY reload TIMES    the same, over whole loads

#include "qopt/runtime.h"

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <malloc.h>
#include <string>
#include <thread>
#include <vector>

namespace {

void require(bool holds, const char *complaint) {
  if (holds)
    return;
  std::fprintf(stderr, "%s\n", complaint);
  std::_Exit(1);
}

void check(qopt_status status) {
  require(status == QOPT_OK, qopt_last_error());
}

qopt_model *load(const char *path) {
  qopt_model *model = nullptr;
  check(qopt_model_load(path, &model));
  return model;
}

/// A context of a model with one float input and one float output.
class Session {
public:
  Session(const qopt_model *model, int threads)
      : input(qopt_model_input(model, 0)->bytes / sizeof(float)),
        output(qopt_model_output(model, 0)->bytes / sizeof(float)) {
    check(qopt_context_create(model, threads, &context));
  }
  Session(const Session &) = delete;
  Session &operator=(const Session &) = delete;
  ~Session() { qopt_context_free(context); }

  const std::vector<float> &run(int seed) {
    for (size_t i = 0; i < input.size(); ++i)
      input[i] = std::sin(static_cast<float>(i * (seed + 1)));
    qopt_input in = {input.data(), input.size() * sizeof(float)};
    qopt_output out = {output.data(), output.size() * sizeof(float)};
    check(qopt_run(context, &in, 1, &out, 1));
    return output;
  }

private:
  std::vector<float> input, output;
  qopt_context *context = nullptr;
};

void share(const char *path, int threadsEach) {
  constexpr int kWorkers = 4, kRuns = 50;
  // From a model of its own, so that the workers are the first to pack weights.
  qopt_model *reference = load(path), *model = load(path);
  std::vector<std::vector<float>> expected;
  Session alone(reference, 1);
  for (int seed = 0; seed < kWorkers * kRuns; ++seed)
    expected.push_back(alone.run(seed));
  require(expected[0] != expected[1], "the output ignores the input");

  std::vector<std::thread> workers;
  for (int worker = 0; worker < kWorkers; ++worker) {
    workers.emplace_back([&, worker] {
      Session session(model, threadsEach);
      for (int seed = worker * kRuns; seed < (worker + 1) * kRuns; ++seed)
        require(session.run(seed) == expected[seed], "a result differs");
    });
  }
  for (std::thread &worker : workers)
    worker.join();
  qopt_model_free(reference);
  qopt_model_free(model);
}

/// The first calls fill caches, so they do not count.
void printGrowth(int count, const std::function<void()> &call) {
  auto measureHeap = [] {
  // Its successor is missing from older C libraries.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
    struct mallinfo heap = mallinfo();
#pragma GCC diagnostic pop
    return heap.uordblks + heap.hblkhd;
  };
  for (int i = 0; i < 50; ++i)
    call();
  int before = measureHeap();
  for (int i = 0; i < count; ++i)
    call();
  std::printf("%d\n", measureHeap() - before);
}

} // namespace

int main(int argc, char **argv) {
  require(argc == 4, "usage: stress-runtime LIBRARY share|repeat|reload COUNT");
  const char *path = argv[1];
  std::string mode = argv[2];
  int count = std::stoi(argv[3]);
  if (mode == "share") {
    share(path, count);
  } else if (mode == "repeat") {
    qopt_model *model = load(path);
    Session session(model, 1);
    qopt_model_free(model);
    printGrowth(count, [&] { session.run(0); });
  } else {
    printGrowth(count, [&] {
      qopt_model *model = load(path);
      Session(model, 1).run(0);
      qopt_model_free(model);
    });
  }
}
