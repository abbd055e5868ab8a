// Finds the branches and the loop bodies of a graph.

#ifndef QOPT_DIALECTS_QNN_SCOPES_H
#define QOPT_DIALECTS_QNN_SCOPES_H

#include "dialects/qnn/QnnOps.h"

#include <deque>

namespace qopt::qnn {

/// The whole graph, a branch of a `qnn.choose`, or the body of a
/// `qnn.loop_end`.
struct Scope {
  /// Null for the whole graph.
  mlir::Operation *owner = nullptr;
  const Scope *parent = nullptr;
  /// For a branch: the condition under which it runs.
  bool holds = true;
  int depth = 0;
  /// In order, without those of the scopes within.
  std::vector<mlir::Operation *> ops = {};
};

/// Each op lies in the innermost scope that holds all its uses. One that no
/// result needs, such as an observer, lies with its innermost operand.
class Scopes {
public:
  /// Only the block's first `numResults` results count as uses.
  explicit Scopes(mlir::Block &block, size_t numResults = SIZE_MAX);
  Scopes(const Scopes &) = delete;
  Scopes &operator=(const Scopes &) = delete;
  ~Scopes() = default;

  const Scope &getRoot() const { return all.front(); }
  const Scope &of(mlir::Operation *op) const { return *scopeOf.at(op); }
  const Scope &of(mlir::Value value) const;
  const Scope &getBranch(ChooseOp op, bool holds) const {
    return *inner.at(op)[holds];
  }
  const Scope &getBody(LoopEndOp op) const { return *inner.at(op)[0]; }

  /// Reports a carried tensor that is read outside its loop.
  mlir::LogicalResult verify() const;

private:
  const Scope *findUse(mlir::OpOperand &use, size_t numResults) const;

  std::deque<Scope> all;
  llvm::DenseMap<mlir::Operation *, const Scope *> scopeOf;
  llvm::DenseMap<mlir::Operation *, std::array<const Scope *, 2>> inner;
};

/// Whether the graph has a branch or a loop.
bool hasControlFlow(mlir::Block &block);

} // namespace qopt::qnn

#endif // QOPT_DIALECTS_QNN_SCOPES_H
