// Builds one vector kernel for the CPU.

#ifndef QOPT_PASSES_CPU_KERNELS_KERNEL_H
#define QOPT_PASSES_CPU_KERNELS_KERNEL_H

#include "passes/cpu/Isa.h"
#include "passes/cpu/Tasks.h"

namespace qopt::cpu {

/// An element of a flat buffer. The constant part of its index stays apart, to
/// become an immediate.
struct Address {
  Address operator+(const Size &n) const {
    return n.isFixed() ? Address{buffer, index, offset + n.get()}
                       : *this + index.lift(n);
  }
  Address operator+(Int n) const { return {buffer, index + n, offset}; }

  mlir::Value buffer;
  Int index;
  int64_t offset = 0;
};

class Kernel : public TaskBuilder {
public:
  /// It will run before `anchor`.
  Kernel(TaskSet &tasks, const Isa &isa, mlir::Operation *anchor)
      : TaskBuilder(anchor->getLoc()), isa(isa), tasks(tasks), anchor(anchor) {}

  /// Builds `body` for each of `count` jobs, and runs the task.
  void runJobs(const Size &count, llvm::function_ref<void(Int)> body);
  /// The same, with `body` given one thread's range of jobs.
  void runRange(const Size &count, llvm::function_ref<void(Int, Int)> body);

  Int number(const Size &value);
  /// The first element of a view of the host's.
  Address open(mlir::Value view);
  /// The first element of a new constant.
  template <typename T>
  Address addTable(const std::vector<T> &values) {
    return addTable(makeTable<T>(values));
  }
  Address addTable(mlir::ElementsAttr elements);

  /// The first element of new memory on the stack.
  Address allocate(mlir::Type element, int64_t count);

  Int loadIndex(Address from);
  /// `count` elements, then zeros up to `width`.
  mlir::Value load(Address from, int64_t count, int64_t width);
  mlir::Value load(Address from, int64_t count) {
    return load(from, count, count);
  }
  /// The elements where `mask` is true, and zeros. It reads no others.
  mlir::Value loadWhere(Address from, mlir::Value mask);
  /// True in the lanes before `count`.
  mlir::Value maskLanes(Int count);
  /// `size` in each lane, in 32 bits.
  mlir::Value repeat(const Size &size);
  /// One element, `width` times.
  mlir::Value loadRepeated(Address from, int64_t width);
  void store(Address to, mlir::Value vector);
  void prefetch(Address line);

  /// A constant of `width` elements, or of one for each lane.
  mlir::Value splat(mlir::Type element, double value, int64_t width = 0);
  mlir::Value shuffle(mlir::Value first, mlir::Value second, int64_t width,
                      llvm::function_ref<int64_t(int64_t)> findSource);
  mlir::Value slice(mlir::Value vector, int64_t first, int64_t count);
  /// With zeros at its end.
  mlir::Value widen(mlir::Value vector, int64_t width);
  /// The same bits as a vector of `element`.
  mlir::Value reinterpret(mlir::Value vector, mlir::Type element);

  /// Passes `carried` through `body` for each of `[0, count)`.
  Values loop(const Size &count, Values carried,
              llvm::function_ref<Values(Int, Values)> body);
  Values loop(Int begin, Int end, int64_t step, const Values &carried,
              llvm::function_ref<Values(Int, Values)> body);
  void loop(const Size &count, llvm::function_ref<void(Int)> body);
  void loop(Int begin, Int end, llvm::function_ref<void(Int)> body);
  /// Cuts `total` into parts of `size`, and gives `body` the start and the size
  /// of each.
  Values loopInParts(int64_t total, int64_t size, Values carried,
                     llvm::function_ref<Values(Int, int64_t, Values)> body);
  void loopInParts(int64_t total, int64_t size,
                   llvm::function_ref<void(Int, int64_t)> body);
  /// Builds `body` for the size of part `index`, where `total` is cut into
  /// parts of `size`. An open `total` is a multiple of that.
  void withPart(Int index, const Size &total, int64_t size,
                llvm::function_ref<void(int64_t)> body);
  /// Builds `body` for the start and the size of each piece of part `index`.
  /// That is the whole part, unless `total` is open.
  void coverPart(Int index, const Size &total, int64_t size,
                 llvm::function_ref<void(Int, int64_t)> body);
  /// Cuts `total` into parts of `size`, and what those leave into powers of
  /// two.
  Values loopInPowers(Int total, int64_t size, Values carried,
                      llvm::function_ref<Values(Int, int64_t, Values)> body);
  void loopInPowers(Int total, int64_t size,
                    llvm::function_ref<void(Int, int64_t)> body);

  const Isa &isa;

private:
  TaskSet &tasks;
  mlir::Operation *anchor;
};

inline int64_t getWidth(mlir::Value vector) {
  return llvm::cast<mlir::VectorType>(vector.getType()).getNumElements();
}

} // namespace qopt::cpu

#endif // QOPT_PASSES_CPU_KERNELS_KERNEL_H
