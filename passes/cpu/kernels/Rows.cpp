#include "passes/cpu/kernels/Rows.h"

#include "passes/cpu/kernels/Instructions.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"

#include <numeric>

using namespace mlir;

namespace qopt::cpu {
namespace {

/// Builds one op for one row.
class RowBuilder {
public:
  RowBuilder(Kernel &k, const RowGroup::Member &member,
             ArrayRef<Address> starts)
      : k(k), accesses(member.nest.accesses), op(member.nest.op),
        body(*op.getBlock()), combiner(member.kind == RowGroup::Kind::Reduction
                                           ? member.nest.findCombiner()
                                           : nullptr),
        starts(starts) {}

  void build(const Size &length) {
    length.isFixed() ? buildFixed(length.get())
                     : buildOpen(k.number(length), length);
  }

  /// `length` is a multiple of each power of two up to a register that `whole`
  /// is.
  void buildOpen(Int length, const Size &whole) {
    constexpr int64_t kLong = 1024;
    int64_t width = chooseWidth(kLong);
    Int end = length - length % width;
    for (int64_t count : {width, int64_t{1}}) {
      Int first = count == width ? k.number(0) : end,
          last = count == width ? end : length;
      if (count != width && whole % width == 0)
        break;
      if (combiner)
        reduceBetween(first, last, count);
      else
        k.loop(first, last, count, {}, [&](Int at, const Values &) {
          map(at, count);
          return Values();
        });
    }
  }

  void buildFixed(int64_t length) {
    int64_t width = chooseWidth(length);
    int64_t whole = length / width, left = length % width;
    if (combiner)
      return reduce(width, whole, left);
    k.loop(whole, [&](Int i) { map(i * width, width); });
    if (left > 0)
      map(k.number(whole * width), left);
  }

private:
  void map(Int first, int64_t count) {
    k.store(starts.back() + first,
            compute(body.getTerminator()->getOperand(0), first, count));
  }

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
    if (argument && accesses[argument.getArgNumber()].root) {
      Address start = starts[argument.getArgNumber()];
      return !accesses[argument.getArgNumber()].along.isLinear(0)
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
      if (&scalar != combiner && !isa<arith::ConstantOp>(scalar))
        vectors.map(scalar.getResults(),
                    vectorize(k, &scalar,
                              llvm::map_to_vector(scalar.getOperands(), get),
                              count));
    return get(wanted);
  }

  Value combine(Value first, Value second) {
    return vectorize(k, combiner, {first, second}, getWidth(first)).front();
  }

  Value getTerm() const {
    return combiner->getOperand(combiner->getOperand(0) ==
                                body.getArguments().back());
  }

  void addToResult(Value lanes) {
    for (int64_t half = getWidth(lanes) / 2; half > 0; half /= 2) {
      Value low = k.slice(lanes, 0, half);
      lanes = combine(low, k.slice(lanes, half, half));
    }
    k.store(starts.back(), combine(lanes, k.load(starts.back(), 1)));
  }

  void reduceBetween(Int first, Int end, int64_t width) {
    k.when(arith::CmpIOp::create(k, arith::CmpIPredicate::ult, first.value,
                                 end.value),
           [&] {
             Value start = compute(getTerm(), first, width);
             addToResult(k.loop(first + width, end, width, {start},
                                [&](Int at, const Values &sofar) {
                                  return Values{combine(
                                      compute(getTerm(), at, width), sofar[0])};
                                })
                             .front());
           });
  }

  void reduce(int64_t width, int64_t whole, int64_t left) {
    Value term = getTerm();
    Values total = {compute(term, k.number(0), width)};
    // Each step waits for the one before, so it takes several vectors at once.
    // A float sum would then round differently.
    int64_t done = 1;
    for (int64_t together : {isa<arith::AddFOp>(combiner) ? 1 : 4, 1}) {
      int64_t steps = (whole - done) / together;
      if (steps > 0)
        total = k.loop(steps, total, [&](Int i, const Values &sofar) {
          Int first = (i * together + done) * width;
          Value part = compute(term, first, width);
          for (int64_t next : llvm::seq<int64_t>(1, together))
            part = combine(part, compute(term, first + next * width, width));
          return Values{combine(part, sofar[0])};
        });
      done += steps * together;
    }
    Value result = total.front();
    if (left > 0) {
      Value rest = combine(compute(term, k.number(whole * width), left),
                           k.slice(result, 0, left));
      rest = k.shuffle(rest, rest, width,
                       [&](int64_t i) { return i < left ? i : -1; });
      result = k.shuffle(rest, result, width,
                         [&](int64_t i) { return i < left ? i : width + i; });
    }
    addToResult(result);
  }

  Kernel &k;
  ArrayRef<Access> accesses;
  linalg::LinalgOp op;
  Block &body;
  Operation *combiner;
  ArrayRef<Address> starts;
};

/// The buffers that only the group uses, which need room for one row.
SmallVector<Value> findLocals(const RowGroup &group) {
  llvm::SmallSetVector<Value, 8> locals;
  for (const RowGroup::Member &member : group.members)
    if (group.members.size() > 1 &&
        (group.columns.isFixed() ||
         member.kind != RowGroup::Kind::PerElement) &&
        member.getResult().getDefiningOp<memref::AllocOp>() &&
        !group.escapes(member.getResult()))
      locals.insert(member.getResult());
  return SmallVector<Value>(locals.getArrayRef());
}

/// Where each operand of each op starts its rows.
class RowStarts {
public:
  RowStarts(Kernel &k, const RowGroup &group, ArrayRef<Value> locals)
      : locals(locals) {
    for (const RowGroup::Member &member : group.members)
      for (const Access &access : member.nest.accesses)
        if (access.root && !roots.contains(access.root))
          roots[access.root] =
              llvm::is_contained(locals, access.root)
                  ? k.allocate(getElementTypeOrSelf(access.root),
                               access.along.isLinear(0) ? 1
                                                        : group.columns.get())
                  : k.open(access.root);
  }

  /// `move` gives how far an access has gone from its first element.
  SmallVector<Address> find(const RowGroup::Member &member,
                            function_ref<Int(const Access &)> move) const {
    return llvm::map_to_vector(member.nest.accesses, [&](const Access &access) {
      Address start = roots.lookup(access.root);
      if (!access.root || llvm::is_contained(locals, access.root))
        return start;
      return start + move(access) + access.offset;
    });
  }

private:
  ArrayRef<Value> locals;
  DenseMap<Value, Address> roots;
};

/// Finding a row can take divisions, so a job has several evenly spaced ones.
Size chooseRowsPerJob(const RowGroup &group) {
  // The jobs from which threads split evenly.
  constexpr int64_t kEvenSplit = 16;
  auto findCommon = [](const Size &a, const Size &b) -> Size {
    if (a.isFixed() && b.isFixed())
      return std::gcd(a.get(), b.get());
    return b.divideExactly(a) ? a : a.divideExactly(b) ? b : 1;
  };
  Size rows = group.rows;
  for (const RowGroup::Member &member : group.members)
    for (const Access &access : member.nest.accesses)
      rows = findCommon(rows, access.across.getLongestRun());
  return (group.rows / rows).estimate() >= kEvenSplit ? rows : 1;
}

} // namespace

void generateRows(TaskSet &tasks, const Isa &isa, const RowGroup &group) {
  // The elements that make a job, if there is only one row.
  constexpr int64_t kJobLength = 1024;
  SmallVector<Operation *> ops;
  for (const RowGroup::Member &member : group.members)
    ops.push_back(member.nest.op);
  SmallVector<Value> locals = findLocals(group);
  Kernel k(tasks, isa, ops.back());
  k.implementation =
      ops.size() > 1 ? std::to_string(ops.size()) + " fused rows" : "rows";
  k.work = Work::of(ops, locals);
  RowStarts starts(k, group, locals);
  const RowGroup::Member &first = group.members.front();
  if (group.rows == 1 && ops.size() == 1 &&
      first.kind == RowGroup::Kind::PerElement)
    return k.runJobs(divideUp(group.columns, kJobLength), [&](Int job) {
      auto move = [&](const Access &access) {
        return access.along.at(job * kJobLength);
      };
      SmallVector<Address> own = starts.find(first, move);
      RowBuilder builder(k, first, own);
      if (group.columns.isFixed())
        k.withPart(job, group.columns, kJobLength,
                   [&](int64_t count) { builder.buildFixed(count); });
      else
        builder.buildOpen(
            (k.number(group.columns) - job * kJobLength).atMost(kJobLength),
            group.columns);
    });

  Size rowsPerJob = chooseRowsPerJob(group);
  k.runJobs(group.rows / rowsPerJob, [&](Int job) {
    k.loop(rowsPerJob, [&](Int row) {
      auto move = [&](const Access &access) {
        Int start = access.across.at(job * rowsPerJob);
        return start + row * *access.across.getRunStride(rowsPerJob);
      };
      for (const RowGroup::Member &member : group.members)
        RowBuilder(k, member, starts.find(member, move))
            .build(member.kind == RowGroup::Kind::PerRow ? 1 : group.columns);
    });
  });
}

} // namespace qopt::cpu
