// The instructions that compute on a thread's own registers.

#include "test/emulator/Types.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

namespace qopt::emulator {
namespace {

/// Sets the first operand to `compute` of the next three, as far as there are
/// any.
template <typename T, typename Compute>
ThreadAction apply(const Statement &s, Compute compute) {
  auto source = [&](size_t i) { return s[std::min(i, s.operands.size() - 1)]; };
  return [=, d = s[0], a = source(1), b = source(2), c = source(3)](Thread &t) {
    t.set(d, compute(t.get<T>(a), t.get<T>(b), t.get<T>(c)));
  };
}

#define QOPT_CASE(condition, Source, ...)                                      \
  if (condition)                                                               \
  return apply<Source>(                                                        \
      s, [=]([[maybe_unused]] Source a, [[maybe_unused]] Source b,             \
             [[maybe_unused]] Source c) { return __VA_ARGS__; })

template <typename T>
ThreadAction decodeComparison(const Statement &s) {
  // Whether each of these outcomes makes it true.
  enum : uint8_t { Less = 1, Equal = 2, Greater = 4, Unordered = 8 };
  static const std::map<std::string, unsigned> kOutcomes = {
      {"lt", Less},       {"le", Less | Equal},
      {"eq", Equal},      {"ne", Less | Greater},
      {"gt", Greater},    {"ge", Greater | Equal},
      {"nan", Unordered}, {"num", Less | Equal | Greater}};
  const std::string &test = s.words[1];
  bool allowsNan = test.size() == 3 && test.back() == 'u';
  unsigned outcomes = kOutcomes.at(allowsNan ? test.substr(0, 2) : test) |
                      (allowsNan ? unsigned{Unordered} : 0U);
  QOPT_CASE(s.words.size() == 3, T,
            (outcomes & (a < b    ? Less
                         : a == b ? Equal
                         : a > b  ? Greater
                                  : Unordered)) != 0);
  return nullptr;
}

template <typename T>
ThreadAction decodeFloat(const Statement &s) {
  const std::string &op = s.words[0];
  bool keepsNan = s.has("NaN");
  QOPT_CASE(op == "ex2", T, a < T(-126) ? T(0) : std::exp2(a));
  if (s.words.size() > (s.has("rn") || keepsNan ? 3U : 2U))
    return nullptr;
  QOPT_CASE(op == "add", T, a + b);
  QOPT_CASE(op == "sub", T, a - b);
  QOPT_CASE(op == "mul", T, a * b);
  QOPT_CASE(op == "div", T, a / b);
  QOPT_CASE(op == "fma", T, std::fma(a, b, c));
  QOPT_CASE(op == "rcp", T, 1 / a);
  QOPT_CASE(op == "sqrt", T, std::sqrt(a));
  QOPT_CASE(op == "neg", T, -a);
  QOPT_CASE(op == "abs", T, std::abs(a));
  QOPT_CASE(op == "copysign", T, std::copysign(b, a));
  QOPT_CASE(op == "min", T,
            keepsNan && std::isunordered(a, b) ? T(NAN) : std::fmin(a, b));
  QOPT_CASE(op == "max", T,
            keepsNan && std::isunordered(a, b) ? T(NAN) : std::fmax(a, b));
  return nullptr;
}

/// From sm_100 on, one instruction can work on both halves of a register.
ThreadAction decodeFloatPair(const Statement &s) {
  auto onHalves = [&](auto compute) {
    return apply<uint64_t>(s, [=](uint64_t a, uint64_t b, uint64_t c) {
      float x[2], y[2], z[2];
      std::memcpy(x, &a, sizeof a);
      std::memcpy(y, &b, sizeof b);
      std::memcpy(z, &c, sizeof c);
      float result[] = {compute(x[0], y[0], z[0]), compute(x[1], y[1], z[1])};
      std::memcpy(&a, result, sizeof a);
      return a;
    });
  };
  const std::string &op = s.words[0];
  if (s.words.size() != (s.has("rn") ? 3U : 2U))
    return nullptr;
  if (op == "add")
    return onHalves([](float a, float b, float) { return a + b; });
  if (op == "sub")
    return onHalves([](float a, float b, float) { return a - b; });
  if (op == "mul")
    return onHalves([](float a, float b, float) { return a * b; });
  return op == "fma" ? onHalves(fmaf) : nullptr;
}

/// From sm_90 on, the same holds for 16-bit integers.
template <typename T>
ThreadAction decodeIntegerPair(const Statement &s) {
  auto onHalves = [&](auto compute) {
    return apply<uint32_t>(s, [=](uint32_t a, uint32_t b, uint32_t) {
      return uint32_t{uint16_t(compute(T(a >> 16), T(b >> 16)))} << 16 |
             uint16_t(compute(T(a), T(b)));
    });
  };
  const std::string &op = s.words[0];
  if (s.words.size() != 2)
    return nullptr;
  if (op == "min")
    return onHalves([](T a, T b) { return std::min(a, b); });
  if (op == "max")
    return onHalves([](T a, T b) { return std::max(a, b); });
  return op == "add" ? onHalves(std::plus<T>()) : nullptr;
}

uint32_t permuteBytes(uint32_t a, uint32_t b, uint32_t selectors) {
  uint64_t bytes = uint64_t{b} << 32 | a;
  uint32_t result = 0;
  for (int i = 0; i < 4; ++i, selectors >>= 4) {
    uint32_t byte = bytes >> 8 * (selectors & 7) & 0xFF;
    result |= ((selectors & 8) != 0 ? (byte >> 7) * 0xFF : byte) << 8 * i;
  }
  return result;
}

template <typename T>
ThreadAction decodeInteger(const Statement &s) {
  using Wide = std::conditional_t<std::is_signed_v<T>, __int128_t, __uint128_t>;
  using Double = std::conditional_t<std::is_signed_v<T>, int64_t, uint64_t>;
  constexpr uint32_t kBits = 8 * sizeof(T);
  const std::string &op = s.words[0];
  if (op == "mad" && s.has("wide"))
    return [d = s[0], a = s[1], b = s[2], c = s[3]](Thread &t) {
      t.set(d, Double{t.get<T>(a)} * t.get<T>(b) + t.get<uint64_t>(c));
    };
  if (op == "bfi")
    return [d = s[0], a = s[1], b = s[2], at = s[3], size = s[4]](Thread &t) {
      Wide mask = ((Wide{1} << t.get<uint8_t>(size)) - 1) << t.get<uint8_t>(at);
      Wide field = Wide{t.get<T>(a)} << t.get<uint8_t>(at);
      t.set(d, T((t.get<T>(b) & ~mask) | (field & mask)));
    };
  QOPT_CASE(op == "mul" && s.has("wide"), T, Double{a} * b);
  QOPT_CASE(op == "mul" && s.has("hi"), T, T(Wide{a} * b >> kBits));
  QOPT_CASE(op == "mul" && s.has("lo"), uint64_t, T(a * b));
  QOPT_CASE(op == "mad" && s.has("lo"), uint64_t, T(a * b + c));
  if (s.words.size() != 2)
    return nullptr;
  QOPT_CASE(op == "add", uint64_t, T(a + b));
  QOPT_CASE(op == "sub", uint64_t, T(a - b));
  QOPT_CASE(op == "neg", uint64_t, T(0 - a));
  QOPT_CASE(op == "abs", T, T(a > 0 ? Wide{a} : 0 - Wide{a}));
  QOPT_CASE(op == "div", T, T(b == 0 ? ~Wide{0} : Wide{a} / b));
  QOPT_CASE(op == "rem", T, T(b == 0 ? ~Wide{0} : Wide{a} % b));
  QOPT_CASE(op == "min", T, std::min(a, b));
  QOPT_CASE(op == "max", T, std::max(a, b));
  QOPT_CASE(op == "and", T, T(a & b));
  QOPT_CASE(op == "or", T, T(a | b));
  QOPT_CASE(op == "xor", T, T(a ^ b));
  QOPT_CASE(op == "not", T, T(~a));
  QOPT_CASE(op == "shl", uint64_t,
            T(uint32_t(b) < kBits ? a << uint32_t(b) : 0));
  QOPT_CASE(op == "shr", uint64_t,
            T(Wide{T(a)} >> std::min(uint32_t(b), kBits)));
  QOPT_CASE(op == "bfe", T,
            T(c == 0 ? 0 : Wide{a} >> b << (128 - c) >> (128 - c)));
  QOPT_CASE(op == "clz", uint64_t,
            uint32_t(T(a) == 0 ? kBits : __builtin_clzll(a << (64 - kBits))));
  QOPT_CASE(op == "prmt", uint32_t, permuteBytes(a, b, c));
  return nullptr;
}

template <typename To, typename From>
To convert(From value, char rounding) {
  if constexpr (std::is_floating_point_v<From>) {
    value = rounding == 'n'   ? std::nearbyint(value)
            : rounding == 'z' ? std::trunc(value)
            : rounding == 'm' ? std::floor(value)
            : rounding == 'p' ? std::ceil(value)
                              : value;
    if constexpr (std::is_integral_v<To>) {
      using Limits = std::numeric_limits<To>;
      if (!(value > From(Limits::min())))
        return std::isnan(value) ? 0 : Limits::min();
      if (value >= From(Limits::max()))
        return Limits::max();
    }
  }
  return static_cast<To>(value); // NOLINT(bugprone-signed-char-misuse)
}

ThreadAction decodeConversion(const Statement &s) {
  const std::string &mode = s.words[1];
  QOPT_CASE(mode == "rna" && s.has("tf32"), uint32_t, roundToTf32(a));
  int32_t least = s.has("u8") ? 0 : INT8_MIN;
  auto saturate = [=](int32_t value) {
    return static_cast<uint32_t>(std::clamp(value, least, least + UINT8_MAX)) &
           UINT8_MAX;
  };
  QOPT_CASE(mode == "pack" && s.words.size() == 6, int32_t,
            static_cast<uint32_t>(c) << 16 | saturate(a) << 8 | saturate(b));
  char rounding = mode[0] == 'r' && mode.back() == 'i' ? mode[1] : ' ';
  if (s.words.size() > (rounding != ' ' || mode == "rn" ? 4U : 3U))
    return nullptr;
  auto halve = [](float value) {
    auto half = static_cast<_Float16>(value);
    uint16_t bits = 0;
    std::memcpy(&bits, &half, sizeof bits);
    return uint32_t{bits};
  };
  QOPT_CASE(s.has("f16x2") && s.has("f32"), float, halve(a) << 16 | halve(b));
  auto withAnyType = [](const std::string &name, auto decode) {
    return name == "f16" ? decode(_Float16()) : withType(name, decode);
  };
  return withAnyType(s.words.end()[-2], [&](auto to) {
    return withAnyType(s.words.back(), [&](auto from) -> ThreadAction {
      using From = decltype(from);
      using Exact =
          std::conditional_t<std::is_same_v<From, _Float16>, float, From>;
      return [=, d = s[0], a = s[1]](Thread &t) {
        t.set(d, convert<decltype(to), Exact>(t.get<From>(a), rounding));
      };
    });
  });
}

} // namespace

ThreadAction decodeArithmetic(const Statement &s) {
  const std::string &op = s.words[0];
  if (op == "cvt")
    return decodeConversion(s);
  if (op == "setp" && s.has("f16"))
    return decodeComparison<_Float16>(s);
  if (s.has("f32x2"))
    return decodeFloatPair(s);
  if (s.has("s16x2"))
    return decodeIntegerPair<int16_t>(s);
  if (s.has("u16x2"))
    return decodeIntegerPair<uint16_t>(s);
  QOPT_CASE(op == "selp", uint64_t, (c & 1) != 0 ? a : b);
  bool isLeft = s.has("l");
  QOPT_CASE(
      op == "shf" && s.has("wrap"), uint32_t,
      uint32_t((uint64_t{b} << 32 | a) >> (isLeft ? 32 - c % 32 : c % 32)));
  // Only the lowest bit of a predicate counts.
  return withType(s.has("pred") ? "b8" : s.words.back(), [&](auto zero) {
    using T = decltype(zero);
    if (op == "setp")
      return decodeComparison<T>(s);
    if constexpr (std::is_floating_point_v<T>)
      return decodeFloat<T>(s);
    else
      return decodeInteger<T>(s);
  });
}

#undef QOPT_CASE

} // namespace qopt::emulator
