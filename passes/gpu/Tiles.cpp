#include "passes/gpu/Tiles.h"

#include "lib/runtime/cuda/Teams.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/MathExtras.h"

using llvm::divideCeilSigned;

namespace qopt::simt {
namespace {

/// None needs over 96 KiB, which every architecture allows. A small tile's step
/// is short, so it takes more stages to cover the same latency.
constexpr Tile kTiles[] = {
    {128, 256, 64, 64, 4}, {128, 128, 64, 64, 4}, {128, 64, 32, 64, 4},
    {128, 32, 32, 32, 4},  {64, 64, 32, 32, 5},   {32, 64, 16, 32, 6},
    {32, 32, 16, 16, 8},
};

// Rough rates of one multiprocessor, per cycle. They are not measured.
constexpr int64_t kMultiplyAdds = 2560, kSharedBytes = 128, kCacheBytes = 32,
                  kFinishedResults = 8;
/// Cycles to fill the pipeline and to drain it, in which only another block can
/// work.
constexpr int64_t kBlockLatency = 2000;
constexpr int64_t kRegisterFile = 65536, kMaxRegisters = 255;

/// Sums, two sets of fragments, and addresses.
int64_t estimateRegisters(const Tile &tile, const Product &product) {
  int64_t edges = tile.warpRows + tile.warpColumns;
  bool sumsEdges = product.lhsZeroPoint != 0 || product.rhsZeroPoint != 0;
  return tile.warpRows * tile.warpColumns / kWarpSize + edges / 2 +
         (sumsEdges ? edges / 2 : 0) + (product.hasOpenImage ? 64 : 48);
}

int64_t estimateCycles(const Tile &tile, const Product &product,
                       const Architecture &architecture) {
  int64_t results = tile.rows * tile.columns;
  int64_t fragmentBytes = tile.getThreads() / kWarpSize *
                          (tile.warpRows + tile.warpColumns) * kStageBytes;
  int64_t step =
      std::max({results * kStageBytes / kMultiplyAdds,
                (fragmentBytes + tile.getStageBytes()) / kSharedBytes,
                tile.getStageBytes() / kCacheBytes});
  int64_t resident = std::min(
      kRegisterFile / (tile.getThreads() * estimateRegisters(tile, product)),
      architecture.sharedKib * int64_t{1024} /
          (tile.stages * tile.getStageBytes()));
  int64_t blocks = divideCeilSigned(tile.countBlocks(product).estimate(),
                                    int64_t{architecture.multiprocessors});
  return blocks * (product.getSteps().estimate() * step +
                   results / kFinishedResults) +
         divideCeilSigned(blocks, resident) * kBlockLatency;
}

constexpr StreamedTile kStreamedTiles[] = {
    {128, 256, 2}, {256, 128, 2}, {192, 128, 3}, {128, 192, 2},
    {128, 128, 2}, {256, 64, 4},  {128, 64, 2},  {256, 32, 4},
    {64, 128, 1},  {64, 64, 1},   {64, 32, 1},
};

/// Gives `tile` as many stages as help and fit, or too few to be of use.
void chooseStages(StreamedTile &tile, const Stream &stream,
                  const Architecture &architecture) {
  // The driver keeps 1 KiB of each block's.
  int64_t room = (architecture.sharedKib - 1) * int64_t{1024} -
                 kSpareSharedBytes - tile.getKeptBytes(stream);
  // Enough to cover the latency of memory. A block that needs less leaves room
  // for the next kernel to start beside it.
  int64_t ahead = (tile.warpgroups == 1 ? 80 : 192) * int64_t{1024};
  constexpr int64_t kMaxStages = 12, kTilesAhead = 3;
  tile.stages = std::min({std::min(room, ahead) / tile.getStageBytes(stream),
                          kTilesAhead * stream.steps, kMaxStages});
}

/// The rates are those of an H100's multiprocessor, per cycle.
double estimateCycles(const StreamedTile &tile, const Product &product,
                      const Stream &stream, const Architecture &architecture) {
  constexpr double kPeak = 4096, kOwnLoads = 56, kAllLoads = 3400;
  int64_t team = product.batches.get() *
                 divideCeilSigned(product.columns.get(), tile.columns);
  int64_t rowTiles = std::max<int64_t>(
      divideCeilSigned(product.rows.estimate(), tile.rows), 1);
  int64_t multiprocessors = architecture.multiprocessors;
  int64_t teams = runtime::cuda::countTeams(team, rowTiles, multiprocessors);
  auto real = [](int64_t number) { return static_cast<double>(number); };
  double loadRate = std::min(
      kOwnLoads, kAllLoads / real(std::min(team * teams, multiprocessors)));
  double results = real(tile.rows * tile.columns),
         depth = real(stream.steps * stream.bytes);
  double products =
      depth * std::max(results / kPeak, real(tile.rows / kWarpgroupRows *
                                             (kWarpgroupRows + tile.columns)) /
                                            kSharedBytes) +
      40 * real(stream.steps);
  double loads = (real(stream.steps * tile.getStageBytes(stream)) +
                  results * real(product.resultBytes + stream.addendBytes)) /
                 loadRate;
  double finish = 300 + results / real(tile.warpgroups + 1) / 5;
  double round = std::max(products + finish, loads) +
                 0.2 * std::min(products + finish, loads);
  return real(divideCeilSigned(team * teams, multiprocessors)) *
         (real(divideCeilSigned(rowTiles, teams)) * round +
          0.5 * real(tile.getKeptBytes(stream)) / loadRate + kBlockLatency);
}

} // namespace

std::string Tile::getName() const {
  return llvm::formatv("{0}x{1}", rows, columns);
}

Size Tile::countBlocks(const Product &product) const {
  return product.batches * divideUp(product.rows, rows) *
         divideUp(product.columns, columns);
}

llvm::SmallVector<Tile> rankTiles(const Product &product,
                                  const Architecture &architecture) {
  llvm::SmallVector<Tile> tiles;
  for (Tile tile : kTiles) {
    tile.stages = std::min(tile.stages, product.getSteps().estimate() + 1);
    if (estimateRegisters(tile, product) <= kMaxRegisters)
      tiles.push_back(tile);
  }
  llvm::stable_sort(tiles, [&](const Tile &a, const Tile &b) {
    return estimateCycles(a, product, architecture) <
           estimateCycles(b, product, architecture);
  });
  return tiles;
}

std::string StreamedTile::getName() const {
  return llvm::formatv("{0}x{1}w{2}{3}", rows, columns, warpgroups,
                       keepsWeights ? "r" : "");
}

int64_t StreamedTile::getRegisters() const {
  // The block starts with equal shares, and each share is a multiple of 8.
  int64_t all = kRegisterFile / kWarpgroupSize / (warpgroups + 1) / 8 * 8 *
                (warpgroups + 1);
  return std::min((all - getLoaderRegisters()) / warpgroups / 8 * 8,
                  kMaxRegisters);
}

bool StreamedTile::fetchesEarly(const Stream &stream) const {
  constexpr int64_t kOtherRegisters = 64;
  int64_t sums = rows * columns / (warpgroups * kWarpgroupSize);
  return sums + sums * stream.addendBytes / 4 + kOtherRegisters <=
         getRegisters();
}

llvm::SmallVector<StreamedTile>
rankStreamedTiles(const Product &product, const Stream &stream,
                  const Architecture &architecture) {
  constexpr int64_t kMinStages = 3;
  llvm::SmallVector<StreamedTile> tiles;
  for (StreamedTile tile : kStreamedTiles) {
    for (bool keepsWeights : {true, false}) {
      tile.keepsWeights = keepsWeights;
      chooseStages(tile, stream, architecture);
      if (tile.stages < kMinStages)
        continue;
      tiles.push_back(tile);
      // To load weights again pays only if it buys more stages.
      if (tile.getKeptBytes(stream) <= 64 * int64_t{1024})
        break;
    }
  }
  llvm::stable_sort(tiles, [&](const StreamedTile &a, const StreamedTile &b) {
    return estimateCycles(a, product, stream, architecture) <
           estimateCycles(b, product, stream, architecture);
  });
  return tiles;
}

} // namespace qopt::simt
