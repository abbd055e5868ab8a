// The configuration file.

#ifndef QOPT_PASSES_PREPARE_CONFIG_H
#define QOPT_PASSES_PREPARE_CONFIG_H

#include "passes/prepare/Passes.h"

#include "mlir/IR/Location.h"
#include "mlir/IR/OperationSupport.h"

namespace qopt {

struct Config {
  /// A name, a glob or an op type, and where it is written.
  struct Selector {
    std::string text;
    mlir::Location loc;
  };
  struct Rule {
    std::vector<Selector> names, tensors, ops;
    /// It applies to all that it does not select.
    bool isInverted = false;
    /// Keys of a recipe.
    mlir::NamedAttrList keys;
  };

  /// The file, if there is one, with the other options over it. Reports what is
  /// wrong with the file, and where.
  static mlir::FailureOr<Config> read(mlir::MLIRContext *context,
                                      const ConfigOptions &options);
  /// As TOML.
  void write(llvm::raw_ostream &os) const;

  /// Sets `key` on what `texts`, as selectors of this `kind`, select. Without a
  /// `value`, it is a flag.
  void addRule(mlir::MLIRContext *context, llvm::StringRef key,
               std::vector<Selector> Rule::*kind,
               llvm::ArrayRef<std::string> texts,
               mlir::Attribute value = nullptr);

  mlir::NamedAttrList defaults;
  std::vector<Rule> rules;
};

/// "; the nearest is 'x'", or nothing if there are no `candidates`.
std::string suggestNearest(llvm::StringRef text,
                           llvm::ArrayRef<llvm::StringRef> candidates);

} // namespace qopt

#endif // QOPT_PASSES_PREPARE_CONFIG_H
