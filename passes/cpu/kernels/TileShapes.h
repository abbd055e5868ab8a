// The sizes of AMX's eight registers, as `ldtilecfg` reads them.

#ifndef QOPT_PASSES_CPU_KERNELS_TILESHAPES_H
#define QOPT_PASSES_CPU_KERNELS_TILESHAPES_H

#include <cstdint>

namespace qopt::cpu {

struct TileShapes {
  static constexpr int64_t kCount = 8, kMaxRows = 16, kMaxRowBytes = 64;

  void set(int64_t tile, int64_t rows, int64_t rowBytes) {
    heights[tile] = static_cast<uint8_t>(rows);
    widths[tile] = static_cast<uint16_t>(rowBytes);
  }

  uint8_t palette = 1, reserved[15] = {};
  uint16_t widths[16] = {};
  uint8_t heights[16] = {};
};

} // namespace qopt::cpu

#endif // QOPT_PASSES_CPU_KERNELS_TILESHAPES_H
