#include "dialects/qnn/Size.h"

#include "mlir/IR/BuiltinTypeInterfaces.h"
#include "llvm/Support/MathExtras.h"

#include <map>
#include <numeric>

using llvm::StringRef;

namespace qopt {

/// A dimension or a quotient. Its text identifies it.
struct Size::Factor {
  bool operator<(const Factor &other) const { return text < other.text; }
  bool operator==(const Factor &other) const { return text == other.text; }

  std::string text;
  unsigned dimension = 0;
  std::optional<std::pair<Size, Size>> quotient = std::nullopt;
};

/// The coefficient of each sorted list of factors.
struct Size::Terms {
  using Factors = std::vector<Factor>;
  /// Multiplying two terms by a third keeps their order, as division needs.
  struct HighestFirst {
    bool operator()(const Factors &a, const Factors &b) const {
      return a.size() != b.size() ? a.size() > b.size() : a < b;
    }
  };
  std::map<Factors, int64_t, HighestFirst> map;
};

Size Size::fromTerms(Terms all) {
  Size size(all.map[{}]);
  for (auto term = all.map.begin(); term != all.map.end();)
    term = term->first.empty() || term->second == 0 ? all.map.erase(term)
                                                    : std::next(term);
  if (!all.map.empty())
    size.terms = std::make_shared<const Terms>(std::move(all));
  return size;
}

Size Size::fromFactor(Factor factor) {
  Terms all;
  all.map[{std::move(factor)}] = 1;
  return fromTerms(std::move(all));
}

Size::Terms Size::listTerms() const {
  Terms all = terms ? *terms : Terms();
  if (constant != 0)
    all.map[{}] = constant;
  return all;
}

/// If this is one factor plus a constant.
const Size::Factor *Size::getOnlyFactor() const {
  if (!terms || terms->map.size() != 1)
    return nullptr;
  const auto &[factors, coefficient] = *terms->map.begin();
  return coefficient == 1 && factors.size() == 1 ? factors.data() : nullptr;
}

Size Size::dimension(unsigned index, bool isBatch) {
  return fromFactor({(isBatch ? "n" : "d") + std::to_string(index), index});
}

Size Size::makeQuotient(const Size &a, const Size &b) {
  auto enclose = [](const Size &size) {
    std::string text = size.str();
    return StringRef(text).find_first_of("+*/") == StringRef::npos
               ? text
               : "(" + text + ")";
  };
  return fromFactor(
      {"(" + enclose(a) + "/" + enclose(b) + ")", 0, std::pair(a, b)});
}

std::string Size::str() const {
  std::string text;
  for (const auto &[factors, coefficient] : listTerms().map) {
    std::string term =
        coefficient != 1 || factors.empty() ? std::to_string(coefficient) : "";
    for (const Factor &factor : factors)
      term += (term.empty() ? "" : "*") + factor.text;
    text += (text.empty() ? "" : "+") + term;
  }
  return text.empty() ? "0" : text;
}

static std::optional<Size> parseSum(StringRef &text, int depth);

static std::optional<Size> parseFactor(StringRef &text, int depth) {
  constexpr int kMaxDepth = 64;
  if (text.consume_front("(")) {
    auto inner = depth < kMaxDepth ? parseSum(text, depth + 1) : std::nullopt;
    if (inner && text.consume_front("/")) {
      std::optional<Size> divisor = parseFactor(text, depth + 1);
      if (!divisor || (divisor->isFixed() && divisor->get() < 1))
        return std::nullopt;
      inner = *inner / *divisor;
    }
    return text.consume_front(")") ? inner : std::nullopt;
  }
  bool isBatch = text.consume_front("n");
  if (unsigned index = 0; isBatch || text.consume_front("d"))
    return text.consumeInteger(10, index)
               ? std::nullopt
               : std::optional(Size::dimension(index, isBatch));
  int64_t number = 0;
  if (text.consumeInteger(10, number) || number == INT64_MIN)
    return std::nullopt;
  return number;
}

static std::optional<Size> parseSum(StringRef &text, int depth) {
  Size sum;
  do {
    Size term = 1;
    do {
      std::optional<Size> factor = parseFactor(text, depth);
      if (!factor)
        return std::nullopt;
      term *= *factor;
    } while (text.consume_front("*"));
    sum += term;
  } while (text.consume_front("+"));
  return sum;
}

std::optional<Size> Size::parse(StringRef text) {
  std::optional<Size> size = parseSum(text, 0);
  return text.empty() ? size : std::nullopt;
}

bool Size::operator==(const Size &other) const {
  return constant == other.constant &&
         (terms && other.terms ? terms->map == other.terms->map
                               : terms == other.terms);
}

Size operator+(const Size &a, const Size &b) {
  if (a.isFixed() || b.isFixed()) {
    Size sum = a.isFixed() ? b : a;
    sum.constant = a.constant + b.constant;
    return sum;
  }
  Size::Terms sum = a.listTerms();
  for (const auto &[factors, coefficient] : b.listTerms().map)
    sum.map[factors] += coefficient;
  return Size::fromTerms(std::move(sum));
}

Size operator*(const Size &a, const Size &b) {
  if (a.isFixed() && b.isFixed())
    return a.constant * b.constant;
  if (a == 1 || b == 1)
    return a == 1 ? b : a;
  Size::Terms product, right = b.listTerms();
  for (const auto &[first, x] : a.listTerms().map) {
    for (const auto &[second, y] : right.map) {
      Size::Terms::Factors factors;
      std::merge(first.begin(), first.end(), second.begin(), second.end(),
                 std::back_inserter(factors));
      product.map[factors] += x * y;
    }
  }
  return Size::fromTerms(std::move(product));
}

std::optional<Size> Size::divideExactly(const Size &divisor) const {
  if (divisor == 0)
    return std::nullopt;
  if (isFixed() && divisor.isFixed())
    return constant % divisor.constant == 0
               ? std::optional<Size>(constant / divisor.constant)
               : std::nullopt;
  auto [lower, step] = *divisor.listTerms().map.begin();
  Size quotient, rest = *this;
  while (rest != 0) {
    auto [upper, coefficient] = *rest.listTerms().map.begin();
    if (coefficient % step != 0 ||
        !std::includes(upper.begin(), upper.end(), lower.begin(), lower.end()))
      return std::nullopt;
    Terms::Factors factors;
    std::set_difference(upper.begin(), upper.end(), lower.begin(), lower.end(),
                        std::back_inserter(factors));
    Size term = fromTerms({{{factors, coefficient / step}}});
    quotient += term;
    rest -= term * divisor;
  }
  return quotient;
}

/// Takes whole multiples out, cancels common factors, and merges a quotient of
/// a quotient, so that equal sizes mostly come out alike.
Size Size::divideByNumber(int64_t divisor) const {
  Terms whole = listTerms(), rest = whole;
  int64_t common = divisor;
  for (auto &[factors, coefficient] : rest.map) {
    whole.map[factors] = llvm::divideFloorSigned(coefficient, divisor);
    coefficient = llvm::mod(coefficient, divisor);
    if (!factors.empty())
      common = std::gcd(common, coefficient);
  }
  if (common == divisor)
    return fromTerms(whole);
  for (auto &term : rest.map)
    term.second /= common;
  Size left = fromTerms(rest);
  divisor /= common;
  if (const Factor *only = left.getOnlyFactor();
      only && only->quotient && only->quotient->second.isFixed()) {
    const auto &[above, below] = *only->quotient;
    return fromTerms(whole) +
           (above + below * left.constant) / (below * divisor);
  }
  return fromTerms(whole) + makeQuotient(left, divisor);
}

Size operator/(const Size &a, const Size &b) {
  if (b == 0)
    return 0;
  if (b.isFixed())
    return a.isFixed() ? llvm::divideFloorSigned(a.constant, b.constant)
                       : a.divideByNumber(b.constant);
  std::optional<Size> exact = a.divideExactly(b);
  return exact ? *exact : Size::makeQuotient(a, b);
}

template <typename T, typename Leaf, typename Combine>
T Size::reduce(Leaf leaf, Combine combine) const {
  auto join = [&](std::optional<T> &sofar, Operator how, const T &next) {
    sofar = sofar ? combine(how, *sofar, next) : next;
  };
  std::optional<T> sum;
  for (const auto &[factors, coefficient] : listTerms().map) {
    std::optional<T> term;
    for (const Factor &factor : factors) {
      if (!factor.quotient) {
        join(term, Operator::Multiply, leaf(fromFactor(factor)));
        continue;
      }
      T above = factor.quotient->first.reduce<T>(leaf, combine);
      T below = factor.quotient->second.reduce<T>(leaf, combine);
      join(term, Operator::Multiply, combine(Operator::Divide, above, below));
    }
    if (coefficient != 1 || !term)
      join(term, Operator::Multiply, leaf(coefficient));
    join(sum, Operator::Add, *term);
  }
  return sum ? *sum : leaf(0);
}

int64_t Size::fold(
    llvm::function_ref<int64_t(const Size &)> leaf,
    llvm::function_ref<int64_t(Operator, int64_t, int64_t)> combine) const {
  return reduce<int64_t>(leaf, combine);
}

Size Size::substitute(llvm::function_ref<Size(const Size &)> replace) const {
  if (isFixed())
    return *this;
  return reduce<Size>(
      [&](const Size &leaf) { return leaf.isFixed() ? leaf : replace(leaf); },
      [](Operator how, const Size &a, const Size &b) {
        return how == Operator::Add        ? a + b
               : how == Operator::Multiply ? a * b
                                           : a / b;
      });
}

int64_t Size::estimate() const {
  constexpr int64_t kTypicalLength = 256;
  auto guess = [](const Size &open) -> Size {
    return open.getOnlyFactor()->text.front() == 'n' ? 1 : kTypicalLength;
  };
  return isFixed() ? constant : std::max<int64_t>(substitute(guess).get(), 1);
}

std::optional<unsigned> Size::getDimension() const {
  const Factor *only = getOnlyFactor();
  return only && !only->quotient && constant == 0
             ? std::optional(only->dimension)
             : std::nullopt;
}

llvm::SmallVector<unsigned> Size::listDimensions() const {
  llvm::SmallVector<unsigned> indices;
  fold(
      [&](const Size &leaf) {
        if (std::optional<unsigned> index = leaf.getDimension())
          indices.push_back(*index);
        return 0;
      },
      [](Operator, int64_t, int64_t) { return 0; });
  return indices;
}

bool Size::isNeverNegative() const {
  return llvm::all_of(listTerms().map,
                      [](const auto &term) { return term.second >= 0; });
}

bool Sizes::areFixed() const {
  return llvm::all_of(*this, std::mem_fn(&Size::isFixed));
}

llvm::SmallVector<int64_t> Sizes::toShape() const {
  llvm::SmallVector<int64_t> shape;
  for (const qopt::Size &size : *this)
    shape.push_back(size.isFixed() ? size.get() : mlir::ShapedType::kDynamic);
  return shape;
}

Sizes Sizes::permute(llvm::ArrayRef<int64_t> permutation) const {
  Sizes permuted;
  for (int64_t axis : permutation)
    permuted.push_back((*this)[axis]);
  return permuted;
}

Sizes Sizes::getStrides() const {
  Sizes strides(size(), qopt::Size(1));
  for (size_t axis = size(); axis-- > 1;)
    strides[axis - 1] = strides[axis] * (*this)[axis];
  return strides;
}

Size multiplyAll(llvm::ArrayRef<Size> sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), Size(1),
                         std::multiplies<>());
}

} // namespace qopt
