#include "passes/cpu/kernels/Rows.h"

#include "passes/cpu/kernels/Instructions.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace qopt::cpu {
namespace {

/// Builds one op for one row.
class RowBuilder {
public:
  RowBuilder(Kernel &k, const RowOp &row, ArrayRef<Address> starts)
      : k(k), row(row), op(row.op), body(*op.getBlock()), starts(starts) {}

  void build(int64_t length) {
    int64_t width = chooseWidth(length);
    int64_t whole = length / width, left = length % width;
    if (row.combiner)
      return reduce(width, whole, left);
    auto map = [&](Int first, int64_t count) {
      k.store(starts.back() + first,
              compute(body.getTerminator()->getOperand(0), first, count));
    };
    k.loop(whole, [&](Int i) { map(i * width, width); });
    if (left > 0)
      map(k.number(whole * width), left);
  }

private:
  /// A register of the widest type, which counts as 32 bits at most.
  int64_t chooseWidth(int64_t length) {
    unsigned bits = 8;
    auto widen = [&](TypeRange types) {
      for (Type type : types)
        bits = std::clamp(type.getIntOrFloatBitWidth(), bits, 32U);
    };
    widen(body.getArgumentTypes());
    for (Operation &each : body)
      widen(each.getResultTypes());
    return k.isa.fitRegister(length, bits);
  }

  Value read(Value scalar, Int first, int64_t count) {
    auto argument = dyn_cast<BlockArgument>(scalar);
    if (argument && row.walks[argument.getArgNumber()].root) {
      Address start = starts[argument.getArgNumber()];
      return row.walks[argument.getArgNumber()].strides.back() != 0
                 ? k.load(start + first, count)
                 : k.loadRepeated(start, count);
    }
    Attribute constant;
    matchPattern(argument ? op->getOperand(argument.getArgNumber()) : scalar,
                 m_Constant(&constant));
    return arith::ConstantOp::create(
        k, DenseElementsAttr::get(VectorType::get(count, scalar.getType()),
                                  constant));
  }

  /// A value of the body, for `count` elements from `first`.
  Value compute(Value wanted, Int first, int64_t count) {
    IRMapping vectors;
    auto get = [&](Value scalar) {
      if (!vectors.contains(scalar))
        vectors.map(scalar, read(scalar, first, count));
      return vectors.lookup(scalar);
    };
    for (Operation &scalar : body.without_terminator())
      if (&scalar != row.combiner && !isa<arith::ConstantOp>(scalar))
        vectors.map(scalar.getResults(),
                    vectorize(k, &scalar,
                              llvm::map_to_vector(scalar.getOperands(), get),
                              count));
    return get(wanted);
  }

  Value combine(Value first, Value second) {
    return vectorize(k, row.combiner, {first, second}, getWidth(first)).front();
  }

  void reduce(int64_t width, int64_t whole, int64_t left) {
    Value term = row.combiner->getOperand(row.combiner->getOperand(0) ==
                                          body.getArguments().back());
    Values total = {compute(term, k.number(0), width)};
    if (whole > 1)
      total = k.loop(whole - 1, total, [&](Int i, const Values &sofar) {
        return Values{combine(compute(term, (i + 1) * width, width), sofar[0])};
      });
    Value result = total.front();
    if (left > 0) {
      Value rest = combine(compute(term, k.number(whole * width), left),
                           k.slice(result, 0, left));
      rest = k.shuffle(rest, rest, width,
                       [&](int64_t i) { return i < left ? i : -1; });
      result = k.shuffle(rest, result, width,
                         [&](int64_t i) { return i < left ? i : width + i; });
    }
    for (int64_t half = width / 2; half > 0; half /= 2) {
      Value low = k.slice(result, 0, half);
      result = combine(low, k.slice(result, half, half));
    }
    k.store(starts.back(), combine(result, k.load(starts.back(), 1)));
  }

  Kernel &k;
  const RowOp &row;
  linalg::LinalgOp op;
  Block &body;
  ArrayRef<Address> starts;
};

/// Where each operand of each op starts its rows.
class RowStarts {
public:
  RowStarts(Kernel &k, ArrayRef<RowOp> ops, ArrayRef<Value> locals)
      : locals(locals) {
    for (const RowOp &row : ops)
      for (const Walk &walk : row.walks) {
        if (!walk.root || roots.contains(walk.root))
          continue;
        if (!llvm::is_contained(locals, walk.root)) {
          roots[walk.root] = k.open(walk.root);
          continue;
        }
        roots[walk.root] =
            k.allocate(getElementTypeOrSelf(walk.root),
                       walk.strides.back() ? row.extents.back() : 1);
      }
  }

  SmallVector<Address> find(const RowOp &row, ArrayRef<Int> position) const {
    return llvm::map_to_vector(row.walks, [&](const Walk &walk) {
      Address start = roots.lookup(walk.root);
      if (!walk.root || llvm::is_contained(locals, walk.root))
        return start;
      for (auto [index, stride] : llvm::zip(position, walk.strides))
        start = start + index * stride;
      return start + walk.offset;
    });
  }

private:
  ArrayRef<Value> locals;
  DenseMap<Value, Address> roots;
};

SmallVector<Int> splitIndex(Int index, ArrayRef<int64_t> extents) {
  SmallVector<Int> position;
  for (int64_t extent : llvm::reverse(extents)) {
    position.insert(position.begin(), index % extent);
    index = index / extent;
  }
  return position;
}

} // namespace

void generateRows(TaskSet &tasks, const Isa &isa, ArrayRef<RowOp> ops,
                  ArrayRef<Value> locals) {
  // The jobs from which threads split evenly, and the elements that make one.
  constexpr int64_t kEvenSplit = 16, kJobLength = 1024;
  Kernel k(tasks, isa, ops.back().op);
  k.implementation =
      ops.size() > 1 ? std::to_string(ops.size()) + " fused rows" : "rows";
  k.work =
      Work::of(llvm::map_to_vector(
                   ops, [](const RowOp &row) -> Operation * { return row.op; }),
               locals);
  RowStarts starts(k, ops, locals);
  const RowOp &first = ops.front();
  ArrayRef<int64_t> rows = first.getRows();
  if (rows.empty() && ops.size() == 1 && !first.combiner) {
    int64_t length = first.extents.back();
    return k.runJobs(llvm::divideCeilSigned(length, kJobLength), [&](Int job) {
      k.withPart(job, length, kJobLength, [&](int64_t count) {
        RowBuilder(k, first, starts.find(first, job * kJobLength)).build(count);
      });
    });
  }

  // Finding a row takes divisions, so a job has several where it can.
  bool hasInnerLoop = !rows.empty() && ShapedType::getNumElements(
                                           rows.drop_back()) >= kEvenSplit;
  ArrayRef<int64_t> jobs = rows.drop_back(hasInnerLoop);
  k.runJobs(ShapedType::getNumElements(jobs), [&](Int job) {
    SmallVector<Int> position = splitIndex(job, jobs);
    k.loop(hasInnerLoop ? rows.back() : 1, [&](Int inner) {
      if (hasInnerLoop)
        position.push_back(inner);
      for (const RowOp &row : ops)
        RowBuilder(k, row, starts.find(row, position))
            .build(row.extents.back());
    });
  });
}

} // namespace qopt::cpu
