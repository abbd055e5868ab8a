// The state of an emulated GPU. Whatever real hardware would leave undefined
// throws a `Fault`, or gives bytes that are plainly wrong.

#ifndef QOPT_TEST_EMULATOR_MACHINE_H
#define QOPT_TEST_EMULATOR_MACHINE_H

#include <array>
#include <cstdint>
#include <cstring>
#include <functional>
#include <map>
#include <stdexcept>
#include <string>
#include <vector>

namespace qopt::emulator {

struct Fault : std::runtime_error {
  using runtime_error::runtime_error;
};

constexpr size_t kWarpSize = 32;
/// What memory holds before it is written, and while a copy is on its way.
constexpr uint8_t kPoison = 0xCD;

/// Checks the bounds, and that `offset` is a multiple of `count`.
uint8_t *access(std::vector<uint8_t> &memory, uint64_t offset, size_t count);

/// Its addresses are no host's. Each allocation lies far from the next.
class GlobalMemory {
public:
  uint64_t allocate(size_t bytes);
  /// Returns the bytes that this frees.
  size_t free(uint64_t address);
  static bool contains(uint64_t address) { return (address & kTag) != 0; }
  /// The allocation, and the offset in it.
  std::pair<std::vector<uint8_t> &, uint64_t> find(uint64_t address);

private:
  static constexpr uint64_t kTag = uint64_t{1} << 62, kOffsetBits = 40;
  std::vector<std::vector<uint8_t>> allocations;
};

struct Block {
  GlobalMemory &global;
  std::vector<uint8_t> shared;
  /// Groups of eight lanes whose 16-byte accesses shared a bank.
  int64_t &bankConflicts;
};

/// An index into a thread's registers, where immediates live too.
using Slot = uint32_t;

struct Thread {
  template <typename T>
  T get(Slot slot) const {
    T value;
    std::memcpy(&value, &registers[slot], sizeof(T));
    return value;
  }
  /// A signed value fills a wider register with its sign.
  template <typename T>
  void set(Slot slot, T value) {
    uint64_t bits = 0;
    if constexpr (std::is_integral_v<T>)
      bits =
          static_cast<uint64_t>(value); // NOLINT(bugprone-signed-char-misuse)
    else
      std::memcpy(&bits, &value, sizeof(T));
    registers[slot] = bits;
  }

  struct Copy {
    uint8_t *target;
    std::array<uint8_t, 16> bytes;
    int64_t group;
  };

  Block *block;
  uint64_t *registers;
  size_t next = 0;
  /// Those of cp.async that it has not waited for.
  std::vector<Copy> copies;
  int64_t committedGroups = 0;
};

/// One line of PTX.
struct Statement {
  bool has(const std::string &word) const;
  /// The slot of an operand that has only one.
  Slot operator[](size_t operand) const { return operands.at(operand).at(0); }

  /// Such as {"ld", "global", "b32"}.
  std::vector<std::string> words;
  /// A vector has its elements, and an address its base and offset.
  std::vector<std::vector<Slot>> operands;
};

using ThreadAction = std::function<void(Thread &)>;
/// Takes the first of a warp's threads.
using WarpAction = std::function<void(Thread *)>;

/// Each is null unless it knows the statement.
ThreadAction decodeArithmetic(const Statement &statement);
ThreadAction decodeTransfer(const Statement &statement);
WarpAction decodeCollective(const Statement &statement);

struct Instruction {
  enum class Kind : uint8_t { Thread, Branch, Warp, Barrier, Return };

  Kind kind = Kind::Thread;
  /// It is skipped unless the predicate in `guard` equals `runsIf`.
  bool runsIf = true;
  Slot guard = 0;
  size_t target = 0;
  ThreadAction onThread;
  WarpAction onWarp;
  std::string text;
};

struct Entry {
  /// The slots that every kernel has. Its parameters follow.
  enum : uint8_t { kTrue, kThreadIndex, kBlockIndex, kFirstParameter };

  std::string name;
  size_t numParameters = 0, numSlots = 0, maxThreads = 1024;
  std::map<Slot, uint64_t> immediates;
  std::vector<Instruction> instructions;
};

struct Module {
  int capability = 0;
  std::map<std::string, Entry> entries;
};

Module parsePtx(const char *text);

struct Grid {
  unsigned blocks, threads, sharedBytes;
  std::vector<uint64_t> arguments;
};

void runGrid(const Entry &entry, const Grid &grid, GlobalMemory &memory,
             int64_t &bankConflicts);

} // namespace qopt::emulator

#endif // QOPT_TEST_EMULATOR_MACHINE_H
