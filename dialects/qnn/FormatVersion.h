// The version of the format in which a model is saved.

#ifndef QOPT_DIALECTS_QNN_FORMATVERSION_H
#define QOPT_DIALECTS_QNN_FORMATVERSION_H

#include "mlir/IR/BuiltinOps.h"

#define GET_ATTRDEF_CLASSES
#include "dialects/qnn/FormatVersion.h.inc"

namespace qopt::qnn {

/// Rises whenever an older qopt would misread what this one writes.
/// Version 2 has packed constants.
constexpr unsigned kFormatVersion = 2;
constexpr llvm::StringLiteral kFormatVersionAttr = "qnn.format_version";

void stampFormatVersion(mlir::ModuleOp model);

} // namespace qopt::qnn

#endif // QOPT_DIALECTS_QNN_FORMATVERSION_H
