// A reduction along rows and the ops around it on the same rows, as in a
// softmax or a norm. One kernel can run them all, without the memory in
// between.

#ifndef QOPT_PASSES_CODEGEN_ROWGROUP_H
#define QOPT_PASSES_CODEGEN_ROWGROUP_H

#include "passes/codegen/LoopNest.h"

#include <deque>

namespace qopt {

/// Its nests are split into columns, along, and rows, across.
class RowGroup {
public:
  enum class Kind : uint8_t { PerRow, PerElement, Reduction };
  struct Member {
    mlir::Value getResult() const { return nest.accesses.back().root; }

    LoopNest nest;
    Kind kind;
  };

  /// Whether a target can generate the group, to which a member was just added.
  using Accepts = bool (*)(const RowGroup &, const Member &);
  /// A group of only `seed`, if that is a reduction.
  static std::optional<RowGroup> start(const LoopNest &seed, Accepts accepts);
  /// A group of one elementwise op, which is already split. It cannot grow.
  static RowGroup wrap(const LoopNest &nest, const Size &columns);

  /// These add `nest` at either end, if each row then needs only its own
  /// results.
  bool prepend(const LoopNest &nest);
  bool append(const LoopNest &nest);

  /// Whether `op` gives the same result before the group as after it.
  bool isIndependentOf(mlir::Operation *op) const;
  /// Whether anything outside the group may use `buffer`.
  bool escapes(mlir::Value buffer) const;

  Size rows, columns;
  std::deque<Member> members;

private:
  std::optional<Member> fit(LoopNest nest) const;
  bool keepsRowsApart() const;

  Accepts accepts = nullptr;
};

} // namespace qopt

#endif // QOPT_PASSES_CODEGEN_ROWGROUP_H
