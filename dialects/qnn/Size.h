// Sizes that may depend on the open dimensions of a model's inputs.

#ifndef QOPT_DIALECTS_QNN_SIZE_H
#define QOPT_DIALECTS_QNN_SIZE_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/ADT/SmallVector.h"
#include "llvm/ADT/StringRef.h"

#include <cassert>
#include <memory>
#include <optional>
#include <string>

namespace qopt {

/// A polynomial of dimensions and of quotients that are rounded down. It has a
/// normal form, so `==` proves that two sizes are always equal, while `!=` only
/// says that this is not known. No dimension or quotient is negative.
class Size {
public:
  Size(int64_t number = 0) : constant(number) {
    assert(number != INT64_MIN && "a dynamic dimension is no number");
  }
  /// `index` counts through the axes of all inputs.
  static Size dimension(unsigned index, bool isBatch);
  /// Reads what `str` writes, such as "64*n0*((d2+1)/2)+-1". The dimensions
  /// that start with n are batches.
  static std::optional<Size> parse(llvm::StringRef text);
  std::string str() const;

  bool isFixed() const { return !terms; }
  int64_t get() const {
    assert(isFixed() && "the size is open");
    return constant;
  }
  /// The index, if this is one dimension and no more.
  std::optional<unsigned> getDimension() const;
  llvm::SmallVector<unsigned> listDimensions() const;
  bool isNeverNegative() const;
  /// Its value for a typical input, to base choices on that only affect speed.
  int64_t estimate() const;

  bool operator==(const Size &other) const;
  bool operator!=(const Size &other) const { return !(*this == other); }
  friend Size operator+(const Size &a, const Size &b);
  friend Size operator*(const Size &a, const Size &b);
  friend Size operator-(const Size &a, const Size &b) { return a + b * -1; }
  /// Rounds down. `b` is not negative, and if it is open, nor is `a`. A
  /// quotient by 0 means nothing, but is harmless.
  friend Size operator/(const Size &a, const Size &b);
  friend Size operator%(const Size &a, const Size &b) { return a - a / b * b; }
  Size &operator+=(const Size &other) { return *this = *this + other; }
  Size &operator-=(const Size &other) { return *this = *this - other; }
  Size &operator*=(const Size &other) { return *this = *this * other; }
  std::optional<Size> divideExactly(const Size &divisor) const;

  /// Puts other sizes in the place of its dimensions.
  Size substitute(llvm::function_ref<Size(const Size &)> replace) const;

  enum class Operator : uint8_t { Add, Multiply, Divide };
  /// Computes it with numbers that stand for any kind of value. `leaf` gets
  /// each fixed size and each dimension.
  int64_t
  fold(llvm::function_ref<int64_t(const Size &)> leaf,
       llvm::function_ref<int64_t(Operator, int64_t, int64_t)> combine) const;

private:
  struct Factor;
  struct Terms;
  static Size fromTerms(Terms all);
  static Size fromFactor(Factor factor);
  static Size makeQuotient(const Size &a, const Size &b);
  Terms listTerms() const;
  const Factor *getOnlyFactor() const;
  Size divideByNumber(int64_t divisor) const;
  template <typename T, typename Leaf, typename Combine>
  T reduce(Leaf leaf, Combine combine) const;

  int64_t constant;
  /// All but the constant one. Null if there are none.
  std::shared_ptr<const Terms> terms;
};

inline Size divideUp(const Size &a, const Size &b) {
  return b.isFixed() ? (a + (b - 1)) / b
                     : a.divideExactly(b).value_or((a + (b - 1)) / b);
}

/// A shape, or its offsets or strides.
struct Sizes : llvm::SmallVector<Size, 4> {
  using SmallVector::SmallVector;
  Sizes() = default;
  Sizes(llvm::ArrayRef<value_type> sizes) : SmallVector(sizes) {}
  Sizes(llvm::ArrayRef<int64_t> fixed)
      : SmallVector(fixed.begin(), fixed.end()) {}
  Sizes(const llvm::SmallVectorImpl<int64_t> &fixed)
      : SmallVector(fixed.begin(), fixed.end()) {}

  llvm::ArrayRef<value_type> view() const { return *this; }
  bool areFixed() const;
  /// The shape of a type, which is dynamic where these are open.
  llvm::SmallVector<int64_t> toShape() const;
  Sizes permute(llvm::ArrayRef<int64_t> permutation) const;
  /// Those of a row-major buffer of this shape.
  Sizes getStrides() const;
};

Size multiplyAll(llvm::ArrayRef<Size> sizes);

} // namespace qopt

#endif // QOPT_DIALECTS_QNN_SIZE_H
