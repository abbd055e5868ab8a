// The constant weights of `qnn.block_dense` and `qnn.block_gather`.

#ifndef QOPT_DIALECTS_QNN_BLOCKS_H
#define QOPT_DIALECTS_QNN_BLOCKS_H

#include "dialects/qnn/Elements.h"

#include "mlir/IR/Builders.h"

namespace qopt::qnn {

struct BlockFormat {
  bool isValid() const;
  int64_t countBlocks() const {
    return llvm::divideCeilSigned(columns, blockSize);
  }
  int64_t getRowBytes() const { return countBlocks() * blockSize * bits / 8; }
  uint8_t getMiddle() const { return 1 << (bits - 1); }

  int64_t rows, columns, bits, blockSize;
};

struct BlockWeights : BlockFormat {
  /// Nothing for any other op, or if they are no constants.
  static std::optional<BlockWeights> of(mlir::Operation *op);
  /// Whether the attributes have the types that the format needs.
  bool isConsistent() const;

  mlir::Value createDense(mlir::OpBuilder &b, mlir::Location loc,
                          mlir::Value input) const;
  mlir::Value createGather(mlir::OpBuilder &b, mlir::Location loc,
                           mlir::Value indices) const;

  /// The last may be null.
  mlir::ElementsAttr values, scales, zeroPoints;
};

/// The same in memory, to read or to fill. Threads may set different rows.
class BlockMatrix : public BlockFormat {
public:
  /// All zeros.
  explicit BlockMatrix(const BlockFormat &format);
  explicit BlockMatrix(const BlockWeights &weights);

  uint8_t getLevel(int64_t row, int64_t column) const {
    return (values[locate(row, column)] >> getShift(column)) & getLargest();
  }
  void setLevel(int64_t row, int64_t column, uint8_t level) {
    uint8_t &byte = values[locate(row, column)];
    byte = (byte & ~(getLargest() << getShift(column))) |
           level << getShift(column);
  }
  float getReal(int64_t row, int64_t column) const;

  /// Leaves out zero points that are all in the middle, and stores the scales
  /// in 16 bits if that changes none.
  BlockWeights store(mlir::MLIRContext *context) const;

  /// Row by row.
  std::vector<uint8_t> values, zeroPoints;
  std::vector<float> scales;

private:
  int getLargest() const { return (1 << bits) - 1; }
  int getShift(int64_t column) const { return bits == 4 && column & 1 ? 4 : 0; }
  int64_t locate(int64_t row, int64_t column) const {
    return row * rowBytes + (bits == 4 ? column >> 1 : column);
  }

  int64_t rowBytes = getRowBytes();
};

} // namespace qopt::qnn

#endif // QOPT_DIALECTS_QNN_BLOCKS_H
