// What reports call the source of an op.

#ifndef QOPT_PASSES_CODEGEN_LAYERNAME_H
#define QOPT_PASSES_CODEGEN_LAYERNAME_H

#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/Location.h"

namespace qopt {

inline std::string findLayerName(mlir::Location loc) {
  if (auto named = loc->findInstanceOf<mlir::NameLoc>())
    return named.getName().str();
  if (auto place = loc->findInstanceOf<mlir::FileLineColLoc>())
    return "line " + std::to_string(place.getLine());
  return "";
}

} // namespace qopt

#endif // QOPT_PASSES_CODEGEN_LAYERNAME_H
