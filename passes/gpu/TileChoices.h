// Picks each layer's tile: from a file of tuned ones, or else by its rank.

#ifndef QOPT_PASSES_GPU_TILECHOICES_H
#define QOPT_PASSES_GPU_TILECHOICES_H

#include "mlir/IR/Location.h"
#include "llvm/ADT/StringMap.h"

namespace qopt::simt {

class TileChoices {
public:
  /// `rank` counts the better estimates to pass over.
  explicit TileChoices(size_t rank) : rank(rank) {}

  mlir::LogicalResult read(mlir::Location loc, llvm::StringRef path);
  /// Gives an index into `names`, which start with the best estimate.
  size_t choose(llvm::StringRef problem, llvm::ArrayRef<std::string> names);
  /// Fails if the file suits no layer, or names a tile that a layer cannot
  /// have.
  mlir::LogicalResult verifyUse(mlir::Location loc) const;

private:
  size_t rank;
  std::string path, unknownTile;
  llvm::StringMap<std::string> byProblem;
  bool isUsed = false;
};

} // namespace qopt::simt

#endif // QOPT_PASSES_GPU_TILECHOICES_H
