// kernel.matmul on tensor cores or directly.

#include "passes/gpu/Generators.h"
#include "passes/gpu/TiledProduct.h"

#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;

namespace qopt::simt {

bool usesTensorCores(kernel::MatMulOp op) {
  return getElementBytes(op.getLhs()) == 1 ||
         !isShallow(kernel::getSizes(op.getLhs()).back());
}

void generateDirectMatMul(KernelSet &set, kernel::MatMulOp op) {
  Sizes shape = kernel::getSizes(op.getInit());
  Size threads = multiplyAll(shape), blocks = divideUp(threads, kPlainBlock);
  Kernel k(set, op, "direct", blocks, kPlainBlock);
  Bounded position(k.getBlockIndex() * kPlainBlock + k.getThread(), threads,
                   blocks * kPlainBlock);
  Int row = position.clamped / shape[2], column = position.clamped % shape[2];
  int64_t depth = kernel::getSizes(op.getLhs()).back().get();
  Value sum = k.real(0);
  for (int64_t i : llvm::seq(depth)) {
    Int inMatrix =
        op.getRhsTransposed() ? column * depth + i : column + i * shape[2];
    Value left = k.load(k.getInput(op.getLhs()), row * depth + i, 1)[0];
    Value right = k.load(k.getInput(op.getRhs()),
                         row / shape[1] * (depth * shape[2]) + inMatrix, 1)[0];
    sum = math::FmaOp::create(k, left, right, sum);
  }
  Epilogue(k, op).write(column, Run{row, position.isInside, {sum}});
  k.launch();
}

void generateTensorCoreMatMul(KernelSet &set, kernel::MatMulOp op) {
  Sizes shape = kernel::getSizes(op.getInit());
  Product product{shape[0],
                  shape[1],
                  shape[2],
                  kernel::getSizes(op.getLhs()).back(),
                  getElementBytes(op.getLhs()),
                  getElementBytes(op.getInit()),
                  op.getLhsZeroPoint(),
                  op.getRhsZeroPoint()};
  std::string problem = describeProblem(op);
  Tile tile = set.chooseTile(problem, rankTiles(product, set.architecture));
  Kernel k(set, op, "matmul_" + tile.getName(), tile.countBlocks(product),
           tile.getThreads());
  k.describeTile(problem, tile.getName());
  k.describeWork(product.countWork());

  auto readRows = [&](Value operand, const Size &rows) {
    return [&, rows, buffer = k.getInput(operand)](Int batch, Int row) {
      Int start = (batch * rows + row) * product.depth;
      return RowReader([&, start, buffer](Int step, Int within) {
        return Chunk{buffer, start + within + step * product.getStageDepth(),
                     isWithinDepth(product, step, within)};
      });
    };
  };
  auto lhs = readRows(op.getLhs(), product.rows);
  auto rhs = readRows(op.getRhs(), product.columns);
  Epilogue epilogue(k, op);
  auto write = [&](Int batch, Int column, ArrayRef<Run> runs) {
    SmallVector<Run> placed(runs);
    for (Run &run : placed)
      run.row = batch * product.rows + run.row;
    epilogue.write(column, placed);
  };
  buildTiledProduct(k, product, tile, lhs, rhs, write);
  k.launch();
}

} // namespace qopt::simt
