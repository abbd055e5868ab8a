// The steps of a recurrent layer. A job takes a few sequences through all
// steps, with their states on its stack, so threads never wait for each other.

#include "dialects/qnn/Cells.h"
#include "passes/cpu/kernels/Generators.h"
#include "passes/cpu/kernels/Instructions.h"
#include "passes/cpu/kernels/Pairing.h"
#include "passes/cpu/kernels/Product.h"

#include "mlir/Dialect/Math/IR/Math.h"

#include <cfloat>

using namespace mlir;

namespace qopt::cpu {
namespace {
using qnn::Number;

/// The sequences of a job share each pass over the weights.
constexpr int64_t kJobSequences = 8;

/// Multiplies states by the weights of some gates.
class StateProduct {
public:
  /// A state and a gate are `width` wide, with their padding.
  StateProduct(Kernel &k, kernel::RecurrentOp op, int64_t width,
               int64_t firstGate, int64_t numGates)
      : k(k), op(op), width(width), firstGate(firstGate),
        columns(numGates * width) {
    if (!inBytes) {
      weights = k.addTable(pack<float>());
      return;
    }
    weights = k.addTable(pack<int8_t>());
    std::vector<int32_t> firstSums(columns);
    std::vector<float> factors(columns);
    qnn::ElementsView<int8_t> stored(op.getWeights());
    forEachColumn([&](int64_t column, int64_t row) {
      factors[column] = op.getScales()[row];
      for (int64_t i : llvm::seq(hidden))
        firstSums[column] -=
            (kZeroPoint - getInputShift(k.isa)) * stored[row * hidden + i];
    });
    starts = k.addTable(firstSums);
    scales = k.addTable(factors);
    bytes = k.allocate(k.getI8Type(), kJobSequences * width);
    steps = k.allocate(k.getF32Type(), kJobSequences * lanes);
  }

  /// Each of the `count` rows of `sums` has all gates, and is `stride` long.
  void multiply(Address states, Int count, int64_t mostRows, Address sums,
                int64_t stride) {
    if (inBytes)
      k.loop(k.number(0), count, [&](Int row) { round(states, row); });
    int64_t tileRows = std::min(
        mostRows, std::max<int64_t>(k.isa.registers / kMaxRowVectors - 1, 1));
    k.loopInParts(columns, panelWidth, [&](Int column, int64_t size) {
      k.loopInPowers(count, tileRows, [&](Int row, int64_t rows) {
        Values tile = accumulate((inBytes ? bytes : states) + row * width, rows,
                                 column, size);
        Value *sum = tile.begin();
        for (int64_t i : llvm::seq(rows))
          for (int64_t at = 0; at < size; at += lanes)
            k.store(sums + (row + i) * stride + column +
                        (firstGate * width + at),
                    toReal(*sum++, row + i, column + at));
      });
    });
  }

private:
  static constexpr int32_t kZeroPoint = 128;

  /// Gives each column that is no padding, and its row of the weights.
  void forEachColumn(function_ref<void(int64_t, int64_t)> visit) const {
    for (int64_t column : llvm::seq(columns))
      if (column % width < hidden)
        visit(column, (firstGate + column / width) * hidden + column % width);
  }

  template <typename T>
  std::vector<T> pack() {
    std::vector<T> packed(columns * width);
    qnn::ElementsView<T> stored(op.getWeights());
    forEachColumn([&](int64_t column, int64_t row) {
      int64_t first = column / panelWidth * panelWidth;
      int64_t size = std::min(panelWidth, columns - first);
      for (int64_t i : llvm::seq(hidden))
        packed[first * width + (i / depth * size + column - first) * depth +
               i % depth] = stored[row * hidden + i];
    });
    return packed;
  }

  void round(Address states, Int row) {
    auto read = [&](Int part) {
      return Number{&k, k.load(states + row * width + part * lanes, lanes)};
    };
    Number peak{&k, k.loop(width / lanes,
                           {k.splat(k.getF32Type(), FLT_MIN * INT8_MAX)},
                           [&](Int part, Values most) {
                             return Values{read(part)
                                               .apply<math::AbsFOp>()
                                               .atLeast(Number{&k, most[0]})
                                               .value};
                           })[0]};
    for (int64_t distance = lanes / 2; distance > 0; distance /= 2)
      peak = peak.atLeast(
          Number{&k, k.shuffle(peak.value, peak.value, lanes,
                               [&](int64_t i) { return i ^ distance; })});
    k.store(steps + row * lanes, (peak / INT8_MAX).value);
    Number factor = peak.lift(INT8_MAX) / peak;
    k.loop(width / lanes, [&](Int part) {
      Number levels{&k, roundToIntegers(k, (read(part) * factor).value)};
      k.store(bytes + row * width + part * lanes,
              k.slice(saturateToBytes(k, (levels + kZeroPoint).value,
                                      /*isUnsigned=*/true),
                      0, lanes));
    });
  }

  Values accumulate(Address input, int64_t rows, Int column, int64_t size) {
    Values sums;
    for (int64_t at = 0; at < rows * size; at += lanes)
      sums.push_back(inBytes ? k.load(starts + column + at % size, lanes)
                             : k.splat(k.getF32Type(), 0));
    Address panel = weights + column * width;
    return k.loop(llvm::divideCeilSigned(hidden, depth), sums,
                  [&](Int step, Values next) {
                    Values vectors;
                    for (int64_t at = 0; at < size; at += lanes)
                      vectors.push_back(
                          k.load(panel + step * (size * depth) + at * depth,
                                 lanes * depth));
                    Value *sum = next.begin();
                    for (int64_t row : llvm::seq(rows)) {
                      Value lane = broadcastLane(
                          k, k.load(input + step * depth + row * width, depth));
                      for (Value vector : vectors) {
                        *sum = multiplyAdd(k, *sum, lane, vector);
                        ++sum;
                      }
                    }
                    return next;
                  });
  }

  Value toReal(Value sums, Int row, Int column) {
    if (!inBytes)
      return sums;
    Number real{&k, arith::SIToFPOp::create(
                        k, VectorType::get(lanes, k.getF32Type()), sums)};
    real = real * Number{&k, k.load(scales + column, lanes)};
    return (real * Number{&k, k.load(steps + row * lanes, lanes)}).value;
  }

  Kernel &k;
  kernel::RecurrentOp op;
  int64_t width, firstGate, columns;
  int64_t lanes = k.isa.lanes, panelWidth = kMaxRowVectors * lanes;
  int64_t hidden = op.getWeights().getShapedType().getDimSize(1);
  int64_t depth = getStepDepth(op.getWeights().getElementType());
  bool inBytes = depth > 1;
  Address weights = {}, starts = {}, scales = {};
  /// The rounded states, and each one's scale in all lanes.
  Address bytes = {}, steps = {};
};

class RecurrentBuilder {
public:
  RecurrentBuilder(Kernel &k, kernel::RecurrentOp op) : k(k), op(op) {
    if (op.getLengths())
      lengths = k.open(op.getLengths());
    if (op.getDiagonal())
      diagonal = k.open(op.getDiagonal());
    if (!resetsFirst)
      return;
    afterReset.emplace(k, op, width, 2, 1);
    reset = k.allocate(k.getF32Type(), kJobSequences * width);
  }

  void build() {
    // Few sequences are better spread over the threads than kept together.
    int64_t rows =
        batch.isFixed()
            ? std::min(kJobSequences, llvm::divideCeilSigned(batch.get(), 2))
            : kJobSequences;
    k.runJobs(divideUp(batch, rows), [&](Int job) {
      first = job * rows;
      count = (k.number(batch) - first).atMost(rows);
      forEachPart([&](const Part &part) { loadState(part); });
      k.loop(time, [&](Int step) {
        now = step;
        product.multiply(states, count, rows, sums, cell.gates * width);
        if (resetsFirst) {
          forEachPart([&](const Part &part) { applyReset(part); });
          afterReset->multiply(reset, count, rows, sums, cell.gates * width);
        }
        forEachPart([&](const Part &part) { advance(part); });
      });
      forEachPart([&](const Part &part) { storeState(part); });
    });
  }

private:
  /// One vector of one sequence.
  struct Part {
    Int row, column;
    int64_t size;
  };

  void forEachPart(function_ref<void(const Part &)> body) {
    k.loop(k.number(0), count, [&](Int row) {
      k.loopInParts(hidden, lanes, [&](Int column, int64_t size) {
        body({row, column, size});
      });
    });
  }

  Number load(Address from, const Part &part) {
    return {&k, k.load(from + part.column, part.size, lanes)};
  }
  void store(Address to, const Part &part, Number vector) {
    k.store(to + part.column, k.slice(vector.value, 0, part.size));
  }
  /// Fills the padding with zeros, so that it adds nothing to a product.
  void keep(Address to, const Part &part, Number vector) {
    k.store(to + part.column,
            k.widen(k.slice(vector.value, 0, part.size), lanes));
  }
  Address getState(int64_t index, const Part &part) {
    return states + part.row * width + index * kJobSequences * width;
  }
  /// In a tensor of `? x B x size`.
  Address locate(Address tensor, Int outer, const Part &part, int64_t size) {
    return tensor + (outer * batch + first + part.row) * size;
  }

  Int getLength(const Part &part) {
    return lengths ? k.loadIndex(*lengths + first + part.row).atMost(time)
                   : k.number(time);
  }
  /// Null if every sequence is still running.
  Value isRunning(const Part &part) {
    return lengths ? (Number{&k, now.value} < Number{&k, getLength(part).value})
                         .value
                   : nullptr;
  }
  Int getPosition(const Part &part) {
    if (!op.getReverse())
      return now;
    Int mirrored = getLength(part) - now + -1;
    return k.choose(isRunning(part), mirrored, now);
  }

  void loadState(const Part &part) {
    for (int64_t i : llvm::seq(cell.states))
      keep(getState(i, part), part,
           load(locate(initial, k.number(i), part, hidden), part));
  }

  void storeState(const Part &part) {
    for (int64_t i : llvm::seq(cell.states)) {
      Number last = load(getState(i, part), part);
      if (lengths)
        last = last.where(Number{&k, getLength(part).value} > 0, 0);
      store(locate(output, k.number(time + i), part, hidden), part, last);
    }
  }

  Number loadInput(int64_t gate, const Part &part) {
    return load(locate(gates, getPosition(part), part, cell.gates * hidden) +
                    gate * hidden,
                part);
  }
  Number loadSum(int64_t gate, const Part &part) {
    return load(sums + part.row * (cell.gates * width) + gate * width, part);
  }
  Number loadGate(int64_t gate, const Part &part) {
    Number input = loadInput(gate, part);
    return input + loadSum(gate, part);
  }

  Number apply(unsigned function, Number x) {
    return qnn::findGateFunction(
               cast<StringAttr>(op.getActivations()[function]))
        ->build(x, op.getAlphas()[function], op.getBetas()[function]);
  }
  Number activate(unsigned function, Number x) {
    if (std::optional<APFloat> clip = op.getClip())
      x = x.atLeast(-clip->convertToDouble()).atMost(clip->convertToDouble());
    return apply(function, x);
  }

  void applyReset(const Part &part) {
    Number gate = activate(0, loadGate(1, part));
    keep(reset + part.row * width, part, gate * load(getState(0, part), part));
  }

  SmallVector<Number> stepLstm(const Part &part) {
    Number old = load(getState(1, part), part);
    auto open = [&](int64_t gate, Number seen) {
      Number x = loadGate(gate, part);
      return activate(
          0, diagonal ? x + seen * load(*diagonal + gate * hidden, part) : x);
    };
    Number input = open(0, old);
    Number forget = op.getInputForget() ? input.lift(1) - input : open(2, old);
    Number added = input * activate(1, loadGate(3, part));
    Number next = forget * old + added, shown = open(1, next);
    return {shown * apply(2, next), next};
  }

  Number stepGru(const Part &part) {
    Number recalled = loadSum(2, part);
    if (diagonal) {
      recalled = recalled + load(*diagonal, part);
      recalled = recalled * activate(0, loadGate(1, part));
    }
    Number fresh = activate(1, recalled + loadInput(2, part));
    Number kept = activate(0, loadGate(0, part));
    return fresh + kept * (load(getState(0, part), part) - fresh);
  }

  void advance(const Part &part) {
    SmallVector<Number> next =
        &cell == &qnn::kLstm
            ? stepLstm(part)
            : SmallVector<Number>{&cell == &qnn::kGru
                                      ? stepGru(part)
                                      : activate(0, loadGate(0, part))};
    Number runs{&k, isRunning(part)};
    store(locate(output, getPosition(part), part, hidden), part,
          lengths ? next[0].where(runs, 0) : next[0]);
    k.when(runs.value, [&] {
      for (int64_t i : llvm::seq(cell.states))
        keep(getState(i, part), part, next[i]);
    });
  }

  Kernel &k;
  kernel::RecurrentOp op;
  const qnn::Cell &cell =
      *qnn::findCell(op.getWeights().getShapedType().getShape());
  int64_t hidden = op.getWeights().getShapedType().getDimSize(1);
  int64_t lanes = k.isa.lanes,
          width = llvm::divideCeilSigned(hidden, lanes) * lanes;
  Size time = kernel::getSizes(op.getGates())[0];
  Size batch = kernel::getSizes(op.getGates())[1];
  /// Such a GRU needs its reset gate for the product of its last.
  bool resetsFirst = &cell == &qnn::kGru && !op.getDiagonal();

  Address gates = k.open(op.getGates()), initial = k.open(op.getInitial());
  Address output = k.open(op.getInit());
  std::optional<Address> lengths, diagonal;
  Address states =
      k.allocate(k.getF32Type(), cell.states * kJobSequences * width);
  Address sums = k.allocate(k.getF32Type(), cell.gates * kJobSequences * width);
  Address reset = {};
  StateProduct product{k, op, width, 0, resetsFirst ? 2 : cell.gates};
  std::optional<StateProduct> afterReset;
  /// The job's sequences, and its step.
  Int first = {}, count = {}, now = {};
};

bool hasSaturatingPair(ElementsAttr weights) {
  qnn::ElementsView<int8_t> stored(weights);
  int64_t hidden = weights.getShapedType().getDimSize(1);
  return llvm::any_of(llvm::seq(weights.getNumElements()), [&](int64_t i) {
    return i % hidden % 2 == 1 &&
           std::abs(stored[i - 1] + stored[i]) > kMaxWeightSum;
  });
}

} // namespace

void generateRecurrent(TaskSet &tasks, const Isa &isa, kernel::RecurrentOp op) {
  bool inBytes = op.getWeights().getElementType().isInteger();
  Isa exact = isa;
  if (inBytes && isa.dot == Dot::Pairs && hasSaturatingPair(op.getWeights()))
    exact.dot = Dot::Words;
  Kernel k(tasks, exact, op);
  k.implementation = "recurrent";
  k.work = Work::of(op);
  if (inBytes)
    k.work.multiplyAdds = kernel::getCount(op.getGates()).estimate() *
                          op.getWeights().getShapedType().getDimSize(1);
  RecurrentBuilder(k, op).build();
}

} // namespace qopt::cpu
