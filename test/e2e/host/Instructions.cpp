// AVX-512's and AMX's integer instructions in plain C++, from Intel's manual.

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <limits>

namespace {
constexpr int kBytes = 64, kRows = 16;

struct Tile {
  int rows = 0, bytes = 0;
  uint8_t data[kRows][kBytes] = {};
} tiles[8];

/// The processor would fault.
void require(bool holds) {
  if (!holds)
    std::abort();
}

Tile &use(uint8_t index) {
  require(index < 8 && tiles[index].rows > 0);
  return tiles[index];
}

template <typename Left, typename Right>
void multiplyTiles(uint8_t sums, uint8_t left, uint8_t right) {
  Tile &c = use(sums), &a = use(left), &b = use(right);
  require(&a != &b && &a != &c && &b != &c && c.rows == a.rows &&
          c.bytes == b.bytes && a.bytes == 4 * b.rows);
  for (int m = 0; m < c.rows; ++m) {
    for (int n = 0; n < c.bytes; n += 4) {
      uint32_t sum = 0;
      std::memcpy(&sum, &c.data[m][n], sizeof sum);
      for (int k = 0; k < a.bytes; ++k)
        sum += static_cast<Left>(a.data[m][k]) *
               static_cast<Right>(b.data[k / 4][n + k % 4]);
      std::memcpy(&c.data[m][n], &sum, sizeof sum);
    }
  }
}

/// Each 128 bits of the result come from those of `a`, and then of `b`.
template <typename To, typename From>
void pack(To *out, const From *a, const From *b) {
  constexpr int kCount = 16 / sizeof(From);
  for (int part = 0; part < 4; ++part)
    for (const From *source : {a, b})
      for (int i = 0; i < kCount; ++i)
        *out++ = std::clamp<From>(source[part * kCount + i],
                                  std::numeric_limits<To>::min(),
                                  std::numeric_limits<To>::max());
}
} // namespace

// NOLINTBEGIN(readability-identifier-naming): LLVM's names.
extern "C" {
void x86_ldtilecfg(const uint8_t *config) {
  require(config[0] == 1);
  for (int i = 0; i < 8; ++i) {
    tiles[i] = {config[48 + i], config[16 + 2 * i] | config[17 + 2 * i] << 8};
    require(tiles[i].rows <= kRows && tiles[i].bytes <= kBytes);
  }
}
void x86_tilerelease() { std::fill_n(tiles, 8, Tile()); }
void x86_tilezero(uint8_t tile) {
  std::memset(use(tile).data, 0, sizeof(Tile::data));
}
void x86_tileloadd64(uint8_t tile, const char *from, int64_t stride) {
  for (int row = 0; row < use(tile).rows; ++row)
    std::memcpy(tiles[tile].data[row], from + row * stride, tiles[tile].bytes);
}
void x86_tileloaddt164(uint8_t tile, const char *from, int64_t stride) {
  x86_tileloadd64(tile, from, stride);
}
void x86_tilestored64(uint8_t tile, char *to, int64_t stride) {
  for (int row = 0; row < use(tile).rows; ++row)
    std::memcpy(to + row * stride, tiles[tile].data[row], tiles[tile].bytes);
}
void x86_tdpbusd(uint8_t c, uint8_t a, uint8_t b) {
  multiplyTiles<uint8_t, int8_t>(c, a, b);
}
void x86_tdpbsud(uint8_t c, uint8_t a, uint8_t b) {
  multiplyTiles<int8_t, uint8_t>(c, a, b);
}

// Vectors come by address, after that of the result.
void x86_avx512_vpdpbusd_512(uint32_t *out, const uint32_t *sums,
                             const uint8_t *a, const int8_t *b) {
  std::memcpy(out, sums, kBytes);
  for (int i = 0; i < kBytes; ++i)
    out[i / 4] += a[i] * b[i];
}
void x86_avx512_pmaddw_d_512(uint32_t *out, const int16_t *a,
                             const int16_t *b) {
  std::memset(out, 0, kBytes);
  for (int i = 0; i < kBytes / 2; ++i)
    out[i / 2] += a[i] * b[i];
}
void x86_avx512_packssdw_512(int16_t *out, const int32_t *a, const int32_t *b) {
  pack(out, a, b);
}
void x86_avx512_packsswb_512(int8_t *out, const int16_t *a, const int16_t *b) {
  pack(out, a, b);
}
void x86_avx512_packuswb_512(uint8_t *out, const int16_t *a, const int16_t *b) {
  pack(out, a, b);
}
}
// NOLINTEND(readability-identifier-naming)
