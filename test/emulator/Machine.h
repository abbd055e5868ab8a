// The state of an emulated GPU. Whatever real hardware would leave undefined
// throws a `Fault`, or gives bytes that are plainly wrong.

#ifndef QOPT_TEST_EMULATOR_MACHINE_H
#define QOPT_TEST_EMULATOR_MACHINE_H

#include <array>
#include <cstdint>
#include <cstring>
#include <functional>
#include <map>
#include <optional>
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
  /// Whether any kernel has written to the allocation.
  std::vector<bool>::reference isVariable(uint64_t address) {
    return variables.at((address ^ kTag) >> kOffsetBits);
  }

private:
  static constexpr uint64_t kTag = uint64_t{1} << 62, kOffsetBits = 40;
  std::vector<std::vector<uint8_t>> allocations;
  std::vector<bool> variables;
};

/// What the mock driver keeps in a CUtensorMap. Axes count from the innermost.
struct TensorLayout {
  uint64_t address, strides[4];
  uint32_t sizes[5], boxElements, boxRows;
  int16_t steps[3], lower[3], upper[3];
  uint8_t rank, elementBytes, swizzleBytes;
  bool isWindows;
};

struct Counters {
  /// Groups of eight lanes whose 16-byte accesses shared a bank.
  int64_t bankConflicts = 0;
  /// The emulator's clock.
  int64_t instructions = 0;
};

struct Mbarrier {
  struct Copy {
    uint64_t target;
    std::vector<uint8_t> bytes;
  };

  int64_t arrivals, missingArrivals, missingBytes = 0, phase = 0;
  /// They arrive as late as they may: when a thread waits.
  std::vector<Copy> copies = {};
};

/// The part of shared memory that a wgmma may still be reading.
struct PendingRead {
  uint64_t begin, end;
  size_t warp;
  int64_t group;
};

struct Block {
  GlobalMemory &global;
  Counters &counters;
  std::vector<uint8_t> shared = {};
  /// By their address.
  std::map<uint64_t, Mbarrier> mbarriers = {};
  std::vector<PendingRead> reads = {};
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

  uint64_t getAddress(const std::vector<Slot> &address) const {
    return registers[address[0]] + registers[address[1]];
  }
  uint8_t *accessGlobal(uint64_t address, size_t count,
                        bool writes = false) const;

  struct Copy {
    uint8_t *target;
    std::array<uint8_t, 16> bytes;
    int64_t group;
  };

  Block *block;
  uint64_t *registers;
  /// Whether the kernel before may still be running.
  bool isEarly = false;
  /// An instruction sets it to be tried again after other threads have run.
  bool isBlocked = false;
  size_t next = 0;
  /// Those of cp.async that it has not waited for.
  std::vector<Copy> copies = {};
  int64_t committedGroups = 0;
};

/// One line of PTX.
struct Statement {
  bool has(const std::string &word) const;
  /// The slot of an operand that has only one.
  Slot operator[](size_t operand) const { return operands.at(operand).at(0); }

  /// Such as {"ld", "global", "b32"}.
  std::vector<std::string> words;
  /// A vector has its elements, and an address its base and offset. The
  /// coordinates of a tensor follow those.
  std::vector<std::vector<Slot>> operands;
};

using ThreadAction = std::function<void(Thread &)>;
/// Takes the first of a warp's threads.
using WarpAction = std::function<void(Thread *)>;

/// Each is null unless it knows the statement.
ThreadAction decodeArithmetic(const Statement &statement);
ThreadAction decodeTransfer(const Statement &statement);
WarpAction decodeCollective(const Statement &statement);
ThreadAction decodeBulkTransfer(const Statement &statement);
WarpAction decodeWarpgroup(const Statement &statement);

/// What tensor cores read of a float.
constexpr uint32_t kTf32Bits = 0xFFFFE000;
/// To the nearest, with ties away from zero.
inline uint32_t roundToTf32(uint32_t bits) {
  return (bits & INT32_MAX) > 0x7F800000 ? INT32_MAX
                                         : (bits + 0x1000) & kTf32Bits;
}
/// The part of a row that one instruction of the tensor cores reads.
using Step = std::array<uint32_t, 8>;
/// Adds the dot product of two steps to the bits of a sum.
using Multiplier = uint32_t (*)(const Step &, const Step &, uint32_t);
/// Takes the words of an instruction, such as "u8", "s8" and "m16n8k32".
Multiplier findMultiplier(const std::string &left, const std::string &right,
                          const std::string &shape);

struct Instruction {
  enum class Kind : uint8_t { Thread, Branch, Warp, Barrier, Return };

  Kind kind = Kind::Thread;
  /// It is skipped unless the predicate in `guard` equals `runsIf`.
  bool runsIf = true;
  Slot guard = 0;
  size_t target = 0;
  /// Of a barrier: its number, and its threads unless that is all.
  std::vector<Slot> operands;
  ThreadAction onThread;
  WarpAction onWarp;
  std::string text;
};

struct Entry {
  /// The slots that every kernel has. Its parameters follow.
  enum : uint8_t {
    kTrue,
    kThreadIndex,
    kBlockIndex,
    kNumBlocks,
    kFirstParameter
  };

  std::string name;
  size_t numParameters = 0, numSlots = 0, maxThreads = 1024;
  /// The parameter that is a tensor map. Its slot has the address of a copy.
  std::optional<size_t> mapParameter;
  std::map<Slot, uint64_t> immediates;
  std::vector<Instruction> instructions;
};

struct Module {
  int capability = 0;
  /// Whether no later GPU runs it.
  bool isSpecific = false;
  std::map<std::string, Entry> entries;
};

Module parsePtx(const char *text);

struct Grid {
  unsigned blocks, threads, sharedBytes;
  /// Whether it may start before the kernel before it ends.
  bool overlaps;
  std::vector<uint64_t> arguments;
};

void runGrid(const Entry &entry, const Grid &grid, GlobalMemory &memory,
             Counters &counters);

} // namespace qopt::emulator

#endif // QOPT_TEST_EMULATOR_MACHINE_H
