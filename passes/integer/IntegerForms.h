// The integers that stand for each float tensor of a function.

#ifndef QOPT_PASSES_INTEGER_INTEGERFORMS_H
#define QOPT_PASSES_INTEGER_INTEGERFORMS_H

#include "dialects/qnn/QnnOps.h"
#include "passes/integer/Tables.h"

namespace qopt::integer {

/// A quantized tensor, and the largest real value that matters in it.
struct Form {
  mlir::Value stored;
  double magnitude = 0;
};

inline qnn::QuantParams getAccumulatorOf(double scale) {
  return qnn::QuantParams::perTensor(32, /*isSigned=*/true, scale);
}
/// 32 bits on a power of two, in which `magnitude` takes 23. Sums then have
/// room to spare, and move between such scales by shifts.
qnn::QuantParams getWideParams(double magnitude);
/// Up to 16 `bits`, on a power of two.
qnn::QuantParams getNarrowParams(double magnitude, int bits = 16);

/// Builds each form when it is first asked for, at the builder's position.
/// After an error it goes on with stand-ins, so callers check only `hasFailed`.
class IntegerForms {
public:
  explicit IntegerForms(mlir::MLIRContext *context)
      : b(mlir::UnknownLoc::get(context), context) {}

  /// Its magnitude is cut down to what calibration saw, with some room.
  void set(mlir::Value real, Form form);
  void setUncut(mlir::Value real, Form form) { forms[real] = form; }
  /// `real` will come from a table, if anything needs it.
  void setTabulated(mlir::Value real) { tables[real]; }
  bool isTabulated(mlir::Value real) const { return tables.contains(real); }
  /// Whether `real` is computed in integers.
  bool contains(mlir::Value real) const {
    return forms.contains(real) || isTabulated(real);
  }

  /// It may be infinite.
  double getMagnitude(mlir::Value real);
  double getFiniteMagnitude(mlir::Value real);

  mlir::Value get(mlir::Value real);
  /// The same, with one scale.
  mlir::Value getPerTensor(mlir::Value real);
  /// The same, within `bits` of its zero point.
  mlir::Value getNarrow(mlir::Value real, int bits = 16);
  mlir::Value getAs(mlir::Value real, const qnn::QuantParams &params);

  mlir::Value convert(mlir::Value value, const qnn::QuantParams &params);
  mlir::Value buildConstant(llvm::ArrayRef<int64_t> shape,
                            llvm::ArrayRef<int64_t> stored,
                            const qnn::QuantParams &params);
  /// Reports an error about a tensor.
  mlir::InFlightDiagnostic fail(mlir::Value real);

  mlir::ImplicitLocOpBuilder b;
  UnaryFunctions functions;
  bool hasFailed = false;

private:
  struct Table {
    mlir::Value index;
    std::vector<float> entries;
    double magnitude = 0;
  };
  const Table &getTable(mlir::Value real);
  mlir::Value getTableIndex(mlir::Value source, int bits);

  llvm::DenseMap<mlir::Value, Form> forms;
  llvm::DenseMap<mlir::Value, Table> tables;
};

/// Gives `stored` the name of `real`, and its range if `withRange`.
void copyIdentity(mlir::Value real, mlir::Value stored, bool withRange = true);

} // namespace qopt::integer

#endif // QOPT_PASSES_INTEGER_INTEGERFORMS_H
