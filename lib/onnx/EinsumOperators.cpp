// Einsum, as transposes, sums and matrix products.

#include "lib/onnx/Operators.h"

#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace qopt::onnxio {

namespace {
/// A tensor with a label for each axis. Those of an ellipsis count back from
/// -1.
struct Labelled {
  bool has(int64_t label) const { return llvm::is_contained(labels, label); }
  int64_t find(int64_t label) const {
    return llvm::find(labels, label) - labels.begin();
  }

  Value value;
  Shape labels;
};

class EinsumImporter {
public:
  explicit EinsumImporter(NodeImporter &node) : node(node) {}

  Value import() {
    if (!parse())
      return nullptr;
    Labelled result = simplify(0);
    for (size_t i = 1; i < terms.size() && !node.hasFailed(); ++i) {
      Labelled next = simplify(i, &result);
      result = multiply(sumUnneeded(result, i - 1), next, i);
    }
    return arrange(sumUnneeded(result, terms.size()), output).value;
  }

private:
  /// An ellipsis stands for `spare` axes, or for all that `rank` leaves.
  Shape parseTerm(StringRef text, std::optional<int64_t> rank,
                  int64_t spare = 0) {
    auto [before, after] = text.split("...");
    bool hasEllipsis = before.size() != text.size();
    auto named = static_cast<int64_t>(before.size() + after.size());
    spare = !hasEllipsis ? 0 : rank ? *rank - named : spare;
    if (spare < 0 || (rank && named + spare != *rank) ||
        !llvm::all_of(before, llvm::isAlpha) ||
        !llvm::all_of(after, llvm::isAlpha))
      node.fail("has the term '" + text + "', which does not fit its tensor");
    Shape labels(before.begin(), before.end());
    labels.append(getAxes(-std::max<int64_t>(spare, 0), 0));
    labels.append(after.begin(), after.end());
    return labels;
  }

  bool parse() {
    std::string equation = node.getString("equation", "").str();
    llvm::erase(equation, ' ');
    auto [left, right] = StringRef(equation).split("->");
    SmallVector<StringRef> texts;
    left.split(texts, ',');
    if (texts.size() != node.getVariadicInputs().size())
      node.fail("needs a term for each input");
    if (node.hasFailed())
      return false;
    Shape all;
    for (auto [text, input] : llvm::zip(texts, node.inputs))
      all.append(
          terms.emplace_back(Labelled{input, parseTerm(text, getRank(input))})
              .labels);
    llvm::sort(all);
    int64_t spare = all.empty() ? 0 : std::max<int64_t>(-all.front(), 0);
    output = parseTerm(left.size() == equation.size() ? "..." : right,
                       std::nullopt, spare);
    if (left.size() == equation.size())
      llvm::copy_if(all, std::back_inserter(output), [&](int64_t label) {
        return label > 0 && llvm::count(all, label) == 1;
      });
    for (int64_t label : output)
      if (llvm::count(output, label) > 1 || !llvm::is_contained(all, label))
        node.fail("has an output label that is repeated, or in no input");
    return !node.hasFailed();
  }

  bool isNeededAfter(int64_t label, size_t term) const {
    return llvm::is_contained(output, label) ||
           llvm::any_of(
               ArrayRef(terms).drop_front(std::min(term + 1, terms.size())),
               [&](const Labelled &later) { return later.has(label); });
  }

  Labelled sum(Labelled term, function_ref<bool(size_t)> isSummed) {
    Shape axes, kept;
    for (auto [axis, label] : llvm::enumerate(term.labels))
      isSummed(axis) ? axes.push_back(static_cast<int64_t>(axis))
                     : kept.push_back(label);
    if (axes.empty())
      return term;
    return {node.createSqueeze(node.create<qnn::ReduceSumOp>(term.value, axes),
                               axes),
            kept};
  }

  Labelled sumUnneeded(const Labelled &term, size_t index,
                       const Labelled *other = nullptr) {
    return sum(term, [&](size_t axis) {
      return !isNeededAfter(term.labels[axis], index) &&
             !(other && other->has(term.labels[axis]));
    });
  }

  /// Takes its diagonals, and sums what no other term has.
  Labelled simplify(size_t index, const Labelled *earlier = nullptr) {
    Labelled term = terms[index];
    auto rank = static_cast<int64_t>(term.labels.size());
    auto positions = [&](int64_t axis) {
      return node.createUnsqueeze(
          node.createIota(node.createSize(term.value, axis)),
          getAxes(1, rank - axis));
    };
    for (int64_t axis : llvm::seq(rank))
      if (int64_t first = term.find(term.labels[axis]); first < axis)
        term.value = node.createWhere(
            node.compare<qnn::EqualOp>(positions(first), positions(axis)),
            term.value,
            node.createScalar(0, getElementTypeOrSelf(terms[index].value)));
    Labelled diagonal = sum(term, [&](size_t axis) {
      return term.find(term.labels[axis]) < static_cast<int64_t>(axis);
    });
    return sumUnneeded(diagonal, index, earlier);
  }

  Labelled arrange(const Labelled &term, const Shape &order) {
    return {node.createTranspose(
                term.value,
                llvm::map_to_vector(
                    order, [&](int64_t label) { return term.find(label); })),
            order};
  }

  /// With the axes of `batch`, and then one for each of the other two lists.
  Value toMatrices(const Labelled &term, Shape batch, const Shape &rows,
                   const Shape &columns) {
    auto first = static_cast<int64_t>(batch.size());
    auto second = first + static_cast<int64_t>(rows.size());
    SmallVector<Shape> groups;
    for (int64_t axis : llvm::seq(first))
      groups.push_back({axis});
    groups.push_back(getAxes(first, second));
    groups.push_back(
        getAxes(second, second + static_cast<int64_t>(columns.size())));
    batch.append(rows);
    batch.append(columns);
    return node.createRegrouped(arrange(term, batch).value, groups);
  }

  Labelled multiply(const Labelled &lhs, const Labelled &rhs, size_t index) {
    Shape batch, rows, depth, columns;
    for (int64_t label : lhs.labels)
      (!rhs.has(label)               ? rows
       : isNeededAfter(label, index) ? batch
                                     : depth)
          .push_back(label);
    llvm::copy_if(rhs.labels, std::back_inserter(columns),
                  [&](int64_t label) { return !lhs.has(label); });
    Value left = toMatrices(lhs, batch, rows, depth),
          right = toMatrices(rhs, batch, depth, columns);
    Value product = importWith(node, "MatMul", {left, right})[0];
    SmallVector<Value> sizes = {
        node.createSlice(node.createShapeOf(product), 0, 0, -2)};
    for (int64_t label : rows)
      sizes.push_back(node.createSize(lhs.value, lhs.find(label)));
    for (int64_t label : columns)
      sizes.push_back(node.createSize(rhs.value, rhs.find(label)));
    batch.append(rows);
    batch.append(columns);
    return {batch.empty() ? node.createReshape(product, {})
                          : node.createReshapeTo(product, sizes),
            batch};
  }

  NodeImporter &node;
  SmallVector<Labelled> terms;
  Shape output;
};
} // namespace

static Value importEinsum(NodeImporter &node) {
  return EinsumImporter(node).import();
}

ArrayRef<Operator> getEinsumOperators() {
  static const Operator operators[] = {
      Operator{"Einsum", importEinsum, Rule::Accumulates,
               "It becomes matrix products"}
          .restorableProduct(SIZE_MAX),
  };
  return operators;
}

} // namespace qopt::onnxio
