// How each float op is computed in integers.

#ifndef QOPT_PASSES_INTEGER_INTEGERRULES_H
#define QOPT_PASSES_INTEGER_INTEGERRULES_H

#include "dialects/qnn/Graph.h"
#include "passes/integer/IntegerForms.h"

#include "mlir/IR/TypeUtilities.h"

namespace qopt::integer {

/// A value this large can be a mask: one that is there only to lose.
constexpr double kLeastMask = 0x1p13;

/// Each result of `op` from the forms of its operands, or nothing if it has no
/// rule. With `masks`, an operand that is huge is a mask, and may saturate.
llvm::SmallVector<Form, 1> applyRule(IntegerForms &forms, mlir::Operation *op,
                                     bool masks);

Form convertSoftmax(IntegerForms &forms, qnn::SoftmaxOp op);

/// An exact product, or a rounded quotient, in 32 bits.
mlir::Value buildProduct(IntegerForms &forms, mlir::Value lhs, mlir::Value rhs);
mlir::Value buildQuotient(IntegerForms &forms, mlir::Value lhs,
                          mlir::Value rhs);

} // namespace qopt::integer

#endif // QOPT_PASSES_INTEGER_INTEGERRULES_H
