#include "passes/gpu/TileChoices.h"

#include "lib/data/TextFile.h"
#include "lib/runtime/cuda/Tuning.h"

#include "mlir/IR/Diagnostics.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace qopt::simt {

LogicalResult TileChoices::read(Location loc, StringRef file) {
  path = file;
  llvm::Expected<std::string> text = readTextFile(path);
  if (!text)
    return emitError(loc) << "cannot read '" << path
                          << "': " << toString(text.takeError());
  auto [header, lines] = StringRef(*text).split('\n');
  if (header.trim() != runtime::cuda::kTilesHeader)
    return emitError(loc)
           << "'" << path
           << "' is not from qopt-run --tune: it does not start with '"
           << runtime::cuda::kTilesHeader << "'";
  for (StringRef line : llvm::split(lines, '\n')) {
    auto [problem, tile] = line.trim().rsplit(' ');
    if (!problem.empty() && tile.empty())
      return emitError(loc)
             << "'" << path << "' has no tile for '" << problem << "'";
    if (!problem.empty())
      byProblem[problem.rtrim()] = tile;
  }
  return success();
}

size_t TileChoices::choose(StringRef problem, ArrayRef<std::string> names) {
  if (auto tuned = byProblem.find(problem); tuned != byProblem.end()) {
    isUsed = true;
    if (const auto *found = llvm::find(names, tuned->second);
        found != names.end())
      return found - names.begin();
    unknownTile = tuned->second;
  }
  return std::min(rank, names.size() - 1);
}

LogicalResult TileChoices::verifyUse(Location loc) const {
  if (!unknownTile.empty())
    return emitError(loc) << "'" << path << "' names the tile " << unknownTile
                          << " for a layer that cannot have it; was it tuned "
                             "for another --gpu-arch?";
  if (!isUsed && !byProblem.empty())
    return emitError(loc)
           << "'" << path
           << "' names no layer of this model; was it tuned for other shapes?";
  return success();
}

} // namespace qopt::simt
