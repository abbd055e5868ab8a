// Quantized element types as plain values, and questions about element types.

#ifndef QOPT_DIALECTS_QNN_QUANTPARAMS_H
#define QOPT_DIALECTS_QNN_QUANTPARAMS_H

#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Value.h"
#include "llvm/ADT/APFloat.h"

#include <optional>

namespace qopt::qnn {

/// The contents of a per-tensor or per-axis `!quant.uniform` type.
struct QuantParams {
  /// `type` is a quantized element type, or a tensor of one.
  static QuantParams of(mlir::Type type);
  static QuantParams of(mlir::Value value) { return of(value.getType()); }
  /// Uses the whole range of the storage type.
  static QuantParams perTensor(unsigned width, bool isSigned, double scale,
                               int64_t zeroPoint = 0);

  mlir::Type toType(mlir::MLIRContext *context) const;

  size_t getNumChannels() const { return scales.size(); }
  /// A per-tensor type has the same answer for every channel.
  double getScale(size_t channel = 0) const {
    return scales[axis ? channel : 0];
  }
  int64_t getZeroPoint(size_t channel = 0) const {
    return zeroPoints[axis ? channel : 0];
  }
  /// Rounds ties to even and saturates.
  int64_t quantize(double real, size_t channel = 0) const;
  /// The same, for the attributes that hold stored values as f64.
  llvm::APFloat quantize(const llvm::APFloat &real) const {
    return llvm::APFloat(static_cast<double>(quantize(real.convertToDouble())));
  }
  /// Signed, 32 bits, no zero point: integers that can simply be added.
  bool isAccumulator() const;
  /// Signed, with no zero point.
  bool isSymmetric() const {
    return isSigned && llvm::all_of(zeroPoints, std::logical_not<>());
  }

  llvm::SmallVector<double, 1> scales;
  llvm::SmallVector<int64_t, 1> zeroPoints;
  std::optional<int64_t> axis;
  unsigned width = 0;
  bool isSigned = true;
  int64_t min = 0;
  int64_t max = 0;
};

bool isSupportedQuantizedType(mlir::Type elementType);
/// These take an element type or a tensor type.
bool isQuantized(mlir::Type type);
bool isPerAxis(mlir::Type type);
bool isUnsigned(mlir::Type type);

/// The float or signless integer type that holds an element in memory.
mlir::Type getStorageType(mlir::Type type);

/// The lowest and highest value of an element, as stored; infinite for floats.
std::pair<double, double> getStorageLimits(mlir::Type type);

/// Whether two quantized tensors that broadcast together have the same scales,
/// to f32 precision, in the same places.
bool haveSameScales(mlir::RankedTensorType a, mlir::RankedTensorType b);

/// The type of a transposed tensor; per-axis scales move with their axis.
mlir::RankedTensorType permuteType(mlir::RankedTensorType type,
                                   llvm::ArrayRef<int64_t> permutation);

} // namespace qopt::qnn

#endif // QOPT_DIALECTS_QNN_QUANTPARAMS_H
