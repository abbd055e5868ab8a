// What an ONNX file says about its model, apart from the computation.

#ifndef QOPT_DIALECTS_QNN_METADATA_H
#define QOPT_DIALECTS_QNN_METADATA_H

#include "mlir/IR/Operation.h"

namespace qopt::qnn {

/// On a function: a dictionary that no pass reads, and an export passes on.
constexpr llvm::StringLiteral kMetadataAttr = "onnx.metadata";

/// On a function: a dictionary from the name of each inlined node and tensor to
/// the numbered one that libonnx gives it. Users may write either.
constexpr llvm::StringLiteral kAliasesAttr = "qnn.former_names";

/// Null if `name` is the only one.
inline mlir::StringAttr getAlias(mlir::Operation *function,
                                 llvm::StringRef name) {
  auto aliases = function->getAttrOfType<mlir::DictionaryAttr>(kAliasesAttr);
  return aliases ? aliases.getAs<mlir::StringAttr>(name) : nullptr;
}

} // namespace qopt::qnn

#endif // QOPT_DIALECTS_QNN_METADATA_H
