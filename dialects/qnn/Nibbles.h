// Integers of 4 bits, two to a byte, with the first in the low half. That is
// how files hold them; in memory each has a byte.

#ifndef QOPT_DIALECTS_QNN_NIBBLES_H
#define QOPT_DIALECTS_QNN_NIBBLES_H

#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/Diagnostics.h"

#include <optional>
#include <string>

namespace qopt::qnn {

std::string packNibbles(llvm::ArrayRef<char> bytes);
/// Fills `bytes`, which has at most twice the size of `packed`.
void unpackNibbles(llvm::StringRef packed, bool isSigned,
                   llvm::MutableArrayRef<char> bytes);

/// Whether `value` holds the integers of a quantized `type` whose range fits 4
/// bits, and they are all within that range.
bool fitsNibbles(mlir::ElementsAttr value, mlir::Type type);

/// The packed form of a constant. Nothing if it does not fit, or is short
/// enough to be left readable.
std::optional<std::string> packConstant(mlir::ElementsAttr value,
                                        mlir::Type type);
/// The reverse, for data from a file. Null after an error.
mlir::ElementsAttr
unpackConstant(llvm::StringRef packed, mlir::Type type,
               llvm::function_ref<mlir::InFlightDiagnostic()> emitError);

} // namespace qopt::qnn

#endif // QOPT_DIALECTS_QNN_NIBBLES_H
