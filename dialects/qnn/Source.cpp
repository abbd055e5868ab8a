#include "dialects/qnn/Source.h"

#include "dialects/qnn/Annotations.h"
#include "dialects/qnn/QnnOps.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Interfaces/FunctionInterfaces.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/xxhash.h"

using namespace mlir;

namespace qopt::qnn {

static std::string hashText(const Twine &text) {
  return llvm::utohexstr(llvm::xxh3_64bits(text.str()), /*LowerCase=*/true, 16);
}

static StringRef getNameOrEmpty(Value value) {
  StringAttr name = getTensorName(value);
  return name ? name.strref() : "";
}

/// The same for dense data and for a blob, whatever the blob is called.
static void describeAttribute(Attribute attribute, raw_ostream &os) {
  ArrayRef<char> bytes;
  if (auto dense = dyn_cast<DenseIntOrFPElementsAttr>(attribute)) {
    bytes = dense.getRawData();
  } else if (auto blob = dyn_cast<DenseResourceElementsAttr>(attribute)) {
    bytes = blob.getData();
  } else {
    os << attribute;
    return;
  }
  // A splat may have the shape of an activation.
  ShapedType type = cast<ElementsAttr>(attribute).getShapedType();
  size_t width = llvm::divideCeil(
      type.getElementType().isIntOrFloat() ? type.getElementTypeBitWidth() : 64,
      8);
  if (bytes.size() <= width ||
      bytes.drop_front(width) == bytes.drop_back(width))
    bytes = bytes.take_front(width);
  else
    llvm::interleaveComma(type.getShape(), os);
  os << ' ' << llvm::xxh3_64bits(StringRef(bytes.data(), bytes.size()));
}

namespace {
/// Stored files hold these hashes, so what goes into them must not change.
struct OpHasher {
  /// The hashes of the op's operands must be known.
  std::string hashOp(Operation &op) {
    std::string text;
    llvm::raw_string_ostream os(text);
    os << op.getName();
    if (auto properties =
            dyn_cast_if_present<DictionaryAttr>(op.getPropertiesAsAttribute()))
      for (NamedAttribute property : properties) {
        os << ' ' << property.getName().strref() << '=';
        describeAttribute(property.getValue(), os);
      }
    for (Value operand : op.getOperands())
      os << ' ' << hashes.lookup(operand);
    for (Type type : op.getResultTypes())
      os << ' ' << describe(getElementTypeOrSelf(type));
    for (Region &region : op.getRegions())
      os << ' ' << hashRegion(region);
    return hashText(text);
  }

  std::string hashRegion(Region &region) {
    std::string text;
    llvm::raw_string_ostream os(text);
    auto define = [&](Value value) {
      std::string number = std::to_string(numValues++);
      hashes[value] = number;
      os << ' ' << hashText(getNameOrEmpty(value));
    };
    for (Block &block : region) {
      for (BlockArgument argument : block.getArguments()) {
        os << '\n' << getElementTypeOrSelf(argument);
        define(argument);
      }
      for (Operation &op : block) {
        os << '\n' << hashOp(op);
        llvm::for_each(op.getResults(), define);
      }
    }
    return hashText(text);
  }

  /// A list of scales takes long to print.
  const std::string &describe(Type type) {
    std::string &text = types[type];
    if (text.empty())
      llvm::raw_string_ostream(text) << type;
    return text;
  }

  DenseMap<Type, std::string> types;
  /// What stands for each value in the hashes of its readers.
  DenseMap<Value, std::string> hashes;
  size_t numValues = 0;
};
} // namespace

std::string hashFunction(Operation *function) {
  std::string text;
  SymbolTableCollection symbols;
  SetVector<Operation *> functions;
  functions.insert(function);
  for (size_t i = 0; i < functions.size(); ++i) {
    Region &body = functions[i]->getRegion(0);
    text += OpHasher().hashRegion(body);
    body.walk([&](CallOpInterface call) {
      if (auto callee = dyn_cast_if_present<FunctionOpInterface>(
              call.resolveCallableInTable(&symbols)))
        functions.insert(callee);
    });
  }
  return hashText(text);
}

Source getSource(Operation *function) {
  auto record = function->getAttrOfType<DictionaryAttr>(kSourceAttr);
  StringAttr hash = record ? record.getAs<StringAttr>("hash") : nullptr;
  if (!hash)
    return {hashFunction(function)};
  if (auto seal = record.getAs<StringAttr>("seal"))
    if (std::string own = hashFunction(function); own != seal.strref())
      return {own};
  Source source{hash.str()};
  if (auto derivations = record.getAs<DictionaryAttr>("derivations"))
    for (NamedAttribute entry : derivations)
      if (isa<StringAttr>(entry.getValue()))
        source.derivations.push_back(entry);
  return source;
}

void setSource(Operation *function, const Source &source) {
  Builder b(function->getContext());
  NamedAttrList record;
  record.set("hash", b.getStringAttr(source.hash));
  if (!source.derivations.empty())
    record.set("derivations", source.derivations.getDictionary(b.getContext()));
  function->setAttr(kSourceAttr, record.getDictionary(b.getContext()));
}

void unsealSources(ModuleOp module) {
  for (auto function : module.getOps<FunctionOpInterface>())
    if (!function.isExternal())
      setSource(function, getSource(function));
}

void sealSources(ModuleOp module) {
  MLIRContext *context = module.getContext();
  for (auto function : module.getOps<FunctionOpInterface>()) {
    NamedAttrList record(function->getAttrOfType<DictionaryAttr>(kSourceAttr));
    if (record.empty())
      continue;
    record.set("seal", StringAttr::get(context, hashFunction(function)));
    function->setAttr(kSourceAttr, record.getDictionary(context));
  }
}

void recordDerivations(Operation *function, ArrayRef<Value> values) {
  auto record = function->getAttrOfType<DictionaryAttr>(kSourceAttr);
  if (values.empty() || !record || record.contains("seal"))
    return;
  Source source = getSource(function);
  DenseSet<Value> added(llvm::from_range, values);
  auto isOfSource = [&](Value value) {
    StringAttr name = getTensorName(value);
    return name && !added.contains(value) && !source.derivations.get(name);
  };
  SmallVector<Value> all;
  forEachValue(function, [&](Value value) { all.push_back(value); });

  // Shapes are not hashed, so two nodes may begin alike. The named tensor that
  // a value leads to tells them apart.
  DenseMap<Value, StringRef> leadsTo;
  for (Value value : llvm::reverse(all)) {
    StringRef name =
        isOfSource(value) ? getNameOrEmpty(value) : leadsTo.lookup(value);
    if (Operation *op = value.getDefiningOp())
      for (Value operand : op->getOperands())
        leadsTo[operand] = name;
  }

  OpHasher hasher;
  for (Value value : all) {
    std::string hash;
    // Whether a reshape is static, dynamic or absent depends on the input
    // shapes.
    bool isReshape =
        isa_and_present<ReshapeOp, DynamicReshapeOp>(value.getDefiningOp());
    if (isOfSource(value)) {
      hash = hashText("tensor " + getNameOrEmpty(value));
    } else if (isReshape) {
      hash = hasher.hashes.lookup(value.getDefiningOp()->getOperand(0));
    } else if (auto result = dyn_cast<OpResult>(value)) {
      hasher.numValues = 0;
      hash = hashText(hasher.hashOp(*result.getOwner()) +
                      Twine(result.getResultNumber()));
    } else {
      hash =
          hashText("input " + Twine(cast<BlockArgument>(value).getArgNumber()));
    }
    hasher.hashes[value] = hash;
    if (added.contains(value))
      source.derivations.set(
          getTensorName(value),
          StringAttr::get(function->getContext(),
                          hashText(hash + (isReshape ? " reshaped " : " ") +
                                   leadsTo.lookup(value))));
  }
  setSource(function, source);
}

} // namespace qopt::qnn
