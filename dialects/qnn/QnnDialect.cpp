#include "dialects/qnn/Annotations.h"
#include "dialects/qnn/Nibbles.h"
#include "dialects/qnn/QnnOps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Quant/IR/Quant.h"
#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;

#include "dialects/qnn/QnnDialect.cpp.inc"
#include "dialects/qnn/QnnEnums.cpp.inc"

/// Parses `<"0x...">: type`.
static ParseResult parsePackedValue(OpAsmParser &parser, ElementsAttr &value,
                                    Type &type) {
  auto emitError = [&, loc = parser.getCurrentLocation()] {
    return parser.emitError(loc);
  };
  std::string text, packed;
  if (parser.parseLess() || parser.parseString(&text) ||
      parser.parseGreater() || parser.parseColonType(type))
    return failure();
  StringRef digits = text;
  if (!digits.consume_front("0x") || digits.size() % 2 != 0 ||
      !llvm::tryGetFromHex(digits, packed))
    return emitError() << "a packed constant needs \"0x\", then two "
                          "hexadecimal digits for each byte";
  value = qopt::qnn::unpackConstant(packed, type, emitError);
  return success(value != nullptr);
}

static ParseResult parseConstantValue(OpAsmParser &parser, ElementsAttr &value,
                                      Type &type) {
  if (succeeded(parser.parseOptionalKeyword("packed")))
    return parsePackedValue(parser, value, type);
  if (parser.parseAttribute(value))
    return failure();
  type = value.getType();
  if (succeeded(parser.parseOptionalKeyword("as")))
    return parser.parseType(type);
  return success();
}

static void printConstantValue(OpAsmPrinter &printer, Operation *,
                               ElementsAttr value, Type type) {
  std::optional<std::string> packed = qopt::qnn::packConstant(value, type);
  if (packed && !OpPrintingFlags().shouldElideElementsAttr(value)) {
    printer << "packed<\"0x" << llvm::toHex(*packed) << "\"> : " << type;
    return;
  }
  printer << value;
  if (type != value.getType())
    printer << " as " << type;
}

/// Inside an oilist, the generated parser would read `[1, 2]` as an ArrayAttr.
static ParseResult parseList(OpAsmParser &parser, DenseI64ArrayAttr &list) {
  return parser.parseCustomAttributeWithFallback(list);
}

static void printList(OpAsmPrinter &printer, Operation *,
                      DenseI64ArrayAttr list) {
  printer.printStrippedAttrOrType(list);
}

#define GET_OP_CLASSES
#include "dialects/qnn/QnnOps.cpp.inc"

namespace qopt::qnn {

namespace {
/// Prints long lists of scales once, rather than at every use.
struct QnnAsmInterface final : OpAsmDialectInterface {
  using OpAsmDialectInterface::OpAsmDialectInterface;

  AliasResult getAlias(Type type, raw_ostream &os) const override {
    if (isa<ShapedType>(type) || !isPerAxis(type) ||
        QuantParams::of(type).getNumChannels() <= 4)
      return AliasResult::NoAlias;
    os << "scales";
    return AliasResult::OverridableAlias;
  }
};
} // namespace

void QnnDialect::initialize() {
  addOperations<
#define GET_OP_LIST
#include "dialects/qnn/QnnOps.cpp.inc"
      >();
  addInterfaces<QnnAsmInterface>();
  registerFormatVersion();
}

Operation *QnnDialect::materializeConstant(OpBuilder &builder, Attribute value,
                                           Type type, Location loc) {
  auto elements = dyn_cast<ElementsAttr>(value);
  if (!elements)
    return nullptr;
  return ConstantOp::create(builder, loc, type, elements);
}

LogicalResult QnnDialect::verifyOperationAttribute(Operation *op,
                                                   NamedAttribute attribute) {
  return verifyAnnotation(op, attribute);
}

LogicalResult QnnDialect::verifyRegionArgAttribute(Operation *op, unsigned,
                                                   unsigned,
                                                   NamedAttribute attribute) {
  return verifyAnnotation(op, attribute);
}

LogicalResult
QnnDialect::verifyRegionResultAttribute(Operation *op, unsigned, unsigned,
                                        NamedAttribute attribute) {
  return verifyAnnotation(op, attribute);
}

} // namespace qopt::qnn
