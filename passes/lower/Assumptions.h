// What a graph with open shapes takes for granted about its inputs. Where the
// graph could go either way, an example decides.

#ifndef QOPT_PASSES_LOWER_ASSUMPTIONS_H
#define QOPT_PASSES_LOWER_ASSUMPTIONS_H

#include "dialects/qnn/Size.h"

#include "mlir/IR/Operation.h"

namespace qopt::lower {

class Assumptions {
public:
  struct Condition {
    /// It must not be negative.
    Size size;
    mlir::Location source;
    /// The model also takes shapes that break it, but would need other code.
    bool isChoice;
  };

  /// Both have all dimensions of all inputs.
  Assumptions(Sizes dims, llvm::ArrayRef<int64_t> example, mlir::Location loc)
      : dims(std::move(dims)), example(example), source(loc) {}

  /// Starts a walk through the graph.
  void restart();
  void setSource(mlir::Location loc) { source = loc; }
  /// Whether `dims` have changed, so that the walk must start again.
  bool isStale() const { return hasChanged; }

  int64_t evaluate(const Size &size) const;
  /// Gives up on the dimensions that `size` depends on, and takes the
  /// example's.
  void fix(const Size &size);
  void requireAtLeast(const Size &size, const Size &bound,
                      bool isChoice = false);
  /// Gives the one to go on with.
  Size requireEqual(const Size &a, const Size &b);
  Size broadcast(const Size &a, const Size &b);

  /// Whether `size` depends on one of `foundDims`.
  bool isFound(const Size &size) const;

  /// Nothing unless all shapes give one answer.
  static std::optional<bool> proveAtLeast(const Size &size, const Size &bound);
  bool chooseAtLeast(const Size &size, const Size &bound);
  Size chooseMin(const Size &a, const Size &b);
  Size chooseMax(const Size &a, const Size &b);

  /// Each in terms of those that are still free.
  Sizes dims;
  /// Those that may follow from values, so that the example says little.
  llvm::DenseSet<unsigned> foundDims;
  std::vector<Condition> conditions;
  /// The op for which each dimension was fixed.
  llvm::DenseMap<unsigned, mlir::LocationAttr> fixers;

private:
  void replace(unsigned dimension, const Size &size);
  bool chooseFirstIfLess(const Size &a, const Size &b, bool isFirstOnTie);

  llvm::ArrayRef<int64_t> example;
  mlir::Location source;
  bool hasChanged = false;
};

/// For fixed `dims`.
int64_t evaluateSize(const Size &size, llvm::ArrayRef<int64_t> dims);

} // namespace qopt::lower

#endif // QOPT_PASSES_LOWER_ASSUMPTIONS_H
