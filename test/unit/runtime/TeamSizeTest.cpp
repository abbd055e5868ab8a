#include "lib/runtime/TeamSize.h"

#include <gtest/gtest.h>

namespace qopt::runtime {
namespace {

using namespace std::chrono_literals;

/// Runs of 1 ms on a simulated clock, which stall for 4 ms if they have more
/// threads than there are free cores.
struct SimulatedMachine {
  /// Returns the share of the time that went to stalls.
  double runFor(Clock::duration length, int freeCores) {
    Clock::duration lost = 0ms;
    for (Clock::time_point end = now + length; now < end;) {
      Clock::duration waited = choose() > freeCores ? 4ms : 0ms;
      run(1ms, waited);
      lost += waited;
    }
    return std::chrono::duration<double>(lost) / length;
  }
  void run(Clock::duration work, Clock::duration waited) {
    sizes.record(choose(), now, now + work + waited, waited);
    now += work + waited;
  }
  int choose() const { return sizes.choose(8, now); }

  TeamSize sizes{8};
  Clock::time_point now;
};

TEST(TeamSize, NeverExceedsTheCores) {
  EXPECT_EQ(TeamSize(2).choose(16, {}), 2);
  EXPECT_EQ(TeamSize(16).choose(3, {}), 3);
}

TEST(TeamSize, IgnoresSingleStallsAndShortWaits) {
  SimulatedMachine machine;
  for (int i = 0; i < 100; ++i) {
    machine.run(1ms, i % 20 == 0 ? 5ms : 900us);
    ASSERT_EQ(machine.choose(), 8);
  }
  for (int i = 0; i < 100; ++i)
    machine.run(100ms, 5ms);
  EXPECT_EQ(machine.choose(), 8);
}

TEST(TeamSize, ShrinksToTheFreeCoresAndReturns) {
  SimulatedMachine machine;
  machine.runFor(100ms, 3);
  EXPECT_EQ(machine.choose(), 3);
  EXPECT_LT(machine.runFor(60s, 3), 0.01);
  machine.runFor(5s, 8);
  EXPECT_EQ(machine.choose(), 8);
}

} // namespace
} // namespace qopt::runtime
