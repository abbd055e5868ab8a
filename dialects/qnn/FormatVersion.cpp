#include "dialects/qnn/FormatVersion.h"

#include "dialects/qnn/QnnOps.h"

#include "mlir/Bytecode/BytecodeImplementation.h"
#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

static ParseResult parseCurrentVersion(AsmParser &parser, unsigned &number) {
  return parser.parseInteger(number);
}

static void printCurrentVersion(AsmPrinter &printer, unsigned /*number*/) {
  printer << qopt::qnn::kFormatVersion;
}

#define GET_ATTRDEF_CLASSES
#include "dialects/qnn/FormatVersion.cpp.inc"

namespace qopt::qnn {

LogicalResult VersionAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                                  unsigned number) {
  if (number == 0)
    return emitError() << "format versions start at 1";
  if (number > kFormatVersion)
    return emitError() << "the model has format version " << number
                       << ", but this qopt reads up to " << kFormatVersion
                       << "; use a newer qopt";
  return success();
}

void stampFormatVersion(ModuleOp model) {
  model->setAttr(kFormatVersionAttr,
                 VersionAttr::get(model.getContext(), kFormatVersion));
}

namespace {
struct BytecodeVersion final : DialectVersion {
  uint64_t number = 0;
};

/// Bytecode holds an op's properties by position, so reading an older layout
/// needs the version while the op is read, whatever the module's attributes.
struct QnnBytecodeInterface final : BytecodeDialectInterface {
  explicit QnnBytecodeInterface(Dialect *dialect)
      : BytecodeDialectInterface(dialect) {}

  void writeVersion(DialectBytecodeWriter &writer) const override {
    writer.writeVarInt(kFormatVersion);
  }

  std::unique_ptr<DialectVersion>
  readVersion(DialectBytecodeReader &reader) const override {
    auto version = std::make_unique<BytecodeVersion>();
    if (failed(reader.readVarInt(version->number)) ||
        failed(
            VersionAttr::verify([&] { return reader.emitError(); },
                                std::min<uint64_t>(version->number, UINT_MAX))))
      return nullptr;
    return version;
  }
};
} // namespace

void QnnDialect::registerFormatVersion() {
  addAttributes<VersionAttr>();
  addInterfaces<QnnBytecodeInterface>();
}

} // namespace qopt::qnn
