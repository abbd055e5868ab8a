// kernel.matmul on tensor cores.

#include "passes/gpu/Generators.h"
#include "passes/gpu/TiledProduct.h"

using namespace mlir;

namespace qopt::simt {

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
