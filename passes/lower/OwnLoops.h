// Builds a `kernel.loops`.

#ifndef QOPT_PASSES_LOWER_OWNLOOPS_H
#define QOPT_PASSES_LOWER_OWNLOOPS_H

#include "dialects/qnn/Number.h"
#include "passes/lower/LinalgBuilders.h"

namespace qopt::lower {

using qnn::Number;
using Numbers = llvm::SmallVector<Number>;

inline Number buildNumber(Builder &b, const Size &size) {
  return {&b, buildIndex(b, size)};
}

/// The elements of a tensor, in row-major order.
struct FlatBuffer {
  Number operator[](Number index) const;
  void set(Number index, Number element) const;

  mlir::Value buffer;
};

/// Builds in the body, which is in no op until `finish`.
class OwnLoops : public Builder {
public:
  OwnLoops(lower::Builder &outer, mlir::ValueRange inputs, mlir::Value init);

  FlatBuffer getInput(unsigned index) { return {body.getArgument(index)}; }
  FlatBuffer getOutput() { return getInput(operands.size() - 1); }
  /// All jobs share it.
  FlatBuffer addScratch(mlir::Type element, const Size &count);
  Number getJob() { return {this, body.getArguments().back()}; }
  Number number(const Size &size) { return buildNumber(*this, size); }

  /// Passes `carried` through `step` for each of `[0, count)`.
  Numbers loop(Number count, const Numbers &carried,
               llvm::function_ref<Numbers(Number, Numbers)> step);
  void loop(Number count, llvm::function_ref<void(Number)> step);
  /// The same, for as long as `holds` says.
  Numbers loopWhile(const Numbers &carried,
                    llvm::function_ref<Number(Numbers)> holds,
                    llvm::function_ref<Numbers(Numbers)> step);
  void when(Number condition, llvm::function_ref<void()> then);

  /// Gives the result. With `updates`, the body reads what `init` held.
  mlir::Value finish(llvm::StringRef title, const Size &jobs, bool updates);

private:
  Numbers wrap(mlir::ValueRange values);

  lower::Builder &outer;
  llvm::SmallVector<mlir::Value> operands;
  Sizes scratch;
  mlir::Region body;
};

} // namespace qopt::lower

#endif // QOPT_PASSES_LOWER_OWNLOOPS_H
