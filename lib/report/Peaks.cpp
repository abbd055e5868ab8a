#include "lib/report/Peaks.h"

#include "lib/runtime/Threads.h"
#include "passes/cpu/kernels/TileShapes.h"

#include "llvm/ADT/Sequence.h"

#include <chrono>
#include <cstring>
#include <vector>

namespace qopt {

/// The shortest of several runs, as others may share the machine.
static double timeOnAllThreads(runtime::Task task, void *const *arguments) {
  using Clock = std::chrono::steady_clock;
  constexpr int kTrials = 20;
  // OpenMP may grant fewer threads, so one can have several shares.
  auto runShares = [](void *const *given, int64_t begin, int64_t end) {
    for (int64_t share : llvm::seq(begin, end))
      (*static_cast<runtime::Task *>(given[0]))(
          *static_cast<void *const **>(given[1]), share, share + 1);
  };
  void *work[] = {static_cast<void *>(&task), static_cast<void *>(&arguments)};
  std::chrono::duration<double> best = std::chrono::hours(1);
  for (int trial = 0; trial < kTrials; ++trial) {
    Clock::time_point start = Clock::now();
    runtime::runParallel(runShares, work, runtime::getNumThreads());
    best = std::min<decltype(best)>(best, Clock::now() - start);
  }
  return best.count();
}

static constexpr int kRounds = 1 << 18, kChains = 12;

// Twelve independent sums hide the latency.
#define QOPT_REPEAT_PRODUCTS(step)                                             \
  [](void *const *, int64_t, int64_t) {                                        \
    for (int round = 0; round < kRounds; ++round)                              \
      asm volatile(".irp n,0,1,2,3,4,5,6,7,8,9,10,11\n" step "\n.endr" ::      \
                       : "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5",       \
                         "xmm6", "xmm7", "xmm8", "xmm9", "xmm10", "xmm11",     \
                         "xmm12");                                             \
  }
#define QOPT_PAIRS(r)                                                          \
  "vpmaddubsw %%" r "14, %%" r "15, %%" r "12\n"                               \
  "vpmaddwd %%" r "13, %%" r "12, %%" r "12\n"                                 \
  "vpaddd %%" r "12, %%" r "\\n, %%" r "\\n"

static runtime::Task getProducts(const cpu::Isa &isa) {
  bool isWide = isa.lanes == 16;
  if (isa.dot == cpu::Dot::Vnni && isWide)
    return QOPT_REPEAT_PRODUCTS("vpdpbusd %%zmm14, %%zmm15, %%zmm\\n");
  if (isa.dot == cpu::Dot::Vnni)
    return QOPT_REPEAT_PRODUCTS("%{vex%} vpdpbusd %%ymm14, %%ymm15, %%ymm\\n");
  if (isWide)
    return QOPT_REPEAT_PRODUCTS(QOPT_PAIRS("zmm"));
  if (isa.dot == cpu::Dot::Pairs)
    return QOPT_REPEAT_PRODUCTS(QOPT_PAIRS("ymm"));
  return QOPT_REPEAT_PRODUCTS(".rept 2\nmovdqa %%xmm14, %%xmm12\n"
                              "pmaddwd %%xmm15, %%xmm12\n"
                              "paddd %%xmm12, %%xmm\\n\n.endr");
}

#undef QOPT_PAIRS
#undef QOPT_REPEAT_PRODUCTS

static double measureAmxRate() {
  static constexpr int kAmxRounds = 1 << 14, kSums = 4;
  static constexpr int64_t kRows = cpu::TileShapes::kMaxRows,
                           kRowBytes = cpu::TileShapes::kMaxRowBytes;
  auto multiply = [](void *const *, int64_t, int64_t) {
    cpu::TileShapes shapes;
    for (int64_t tile : llvm::seq(cpu::TileShapes::kCount))
      shapes.set(tile, kRows, kRowBytes);
    asm volatile("ldtilecfg %0" ::"m"(shapes));
    for (int round = 0; round < kAmxRounds; ++round)
      asm volatile(
          ".irp n,0,1,2,3\ntdpbusd %%tmm5, %%tmm4, %%tmm\\n\n.endr" ::);
    asm volatile("tilerelease");
  };
  return 1.0 * kAmxRounds * kSums * kRows * kRows * kRowBytes *
         runtime::getNumThreads() / timeOnAllThreads(multiply, nullptr);
}

double measureMultiplyAddRate(const Processor &host) {
  if (host.hasAmx())
    return measureAmxRate();
  const cpu::Isa &isa = host.getIsa();
  return 4.0 * kRounds * kChains * static_cast<double>(isa.lanes) *
         runtime::getNumThreads() / timeOnAllThreads(getProducts(isa), nullptr);
}

double measureCopyRate(int64_t bytes) {
  constexpr int64_t kLeastTraffic = 1 << 25;
  int64_t threads = runtime::getNumThreads();
  int64_t half = llvm::alignTo(bytes / threads / 2 + 1, runtime::kAlignment);
  int64_t rounds = llvm::divideCeilSigned(kLeastTraffic, 2 * half * threads);
  std::vector<char> buffer(2 * half * threads);
  void *arguments[] = {buffer.data(), &half, &rounds};
  auto copy = [](void *const *given, int64_t thread, int64_t) {
    int64_t size = *static_cast<int64_t *>(given[1]);
    char *own = static_cast<char *>(given[0]) + 2 * size * thread;
    for (int64_t left = *static_cast<int64_t *>(given[2]); left > 0; --left)
      std::memcpy(own + left % 2 * size, own + (left + 1) % 2 * size, size);
  };
  return static_cast<double>(buffer.size() * rounds) /
         timeOnAllThreads(copy, arguments);
}

} // namespace qopt
