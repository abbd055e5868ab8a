// The qnn dialect and its ops.

#ifndef QOPT_DIALECTS_QNN_QNNOPS_H
#define QOPT_DIALECTS_QNN_QNNOPS_H

#include "dialects/qnn/Elements.h"
#include "dialects/qnn/FixedPoint.h"
#include "dialects/qnn/QnnInterfaces.h"
#include "dialects/qnn/ShapeArithmetic.h"

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/PatternMatch.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

#include "dialects/qnn/QnnDialect.h.inc"
#include "dialects/qnn/QnnEnums.h.inc"

#define GET_OP_CLASSES
#include "dialects/qnn/QnnOps.h.inc"

#endif // QOPT_DIALECTS_QNN_QNNOPS_H
