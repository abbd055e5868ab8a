#include "lib/calibration/Version1.h"

#include "dialects/qnn/Annotations.h"
#include "dialects/qnn/Metadata.h"
#include "dialects/qnn/QnnOps.h"
#include "dialects/qnn/Source.h"

#include "mlir/Interfaces/FunctionInterfaces.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/xxhash.h"

using namespace mlir;

namespace qopt {

namespace {
/// Version 1 lost the source's name for the result of an Upsample, and for that
/// of some old Softmax nodes. It named those after their ops. The earliest
/// files also have libonnx's names for the tensors of inlined functions.
class Version1Namer {
public:
  explicit Version1Namer(Operation *function)
      : function(function), source(qnn::getSource(function)) {
    qnn::forEachValue(function, [&](Value value) {
      if (qnn::getTensorName(value))
        named.push_back(value);
    });
    auto ports = cast<FunctionOpInterface>(function);
    for (unsigned i : llvm::seq(ports.getNumResults()))
      outputs.insert(ports.getResultAttr(i, qnn::kNameAttr));
  }

  bool mayBeUpsample(Value value) const {
    return value.getDefiningOp<qnn::ResizeOp>() &&
           !outputs.contains(qnn::getTensorName(value));
  }
  static bool isSoftmax(Value value) {
    return value.getDefiningOp<qnn::SoftmaxOp>() != nullptr;
  }

  Renaming name(function_ref<bool(Value)> isLost, bool byLibonnx) const {
    Renaming names(function);
    llvm::MapVector<StringRef, SmallVector<Value>> byStem;
    llvm::StringSet<> taken, lostStems;
    for (Value value : named) {
      StringAttr name = qnn::getTensorName(value);
      Operation *op = value.getDefiningOp();
      if (source.derivations.get(name)) {
        byStem[name.strref().rtrim("0123456789").rtrim('_')].push_back(value);
      } else if (op && isLost(value)) {
        byStem[op->getName().stripDialect()].push_back(value);
        lostStems.insert(op->getName().stripDialect());
      } else {
        taken.insert(name);
        if (StringAttr alias = qnn::getAlias(function, name);
            alias && byLibonnx)
          names.set(name, alias);
      }
    }
    for (const auto &[stem, values] : byStem) {
      if (!lostStems.contains(stem))
        continue;
      int suffix = 0;
      for (Value value : values) {
        std::string name = stem.str();
        while (!taken.insert(name).second)
          name = (stem + "_" + Twine(++suffix)).str();
        names.set(qnn::getTensorName(value), name);
      }
    }
    return names;
  }

  Operation *function;
  qnn::Source source;
  SmallVector<Value> named;
  DenseSet<Attribute> outputs;
};

/// Hashes one function under any names, and reads its weights only once.
class Version1Hasher {
public:
  explicit Version1Hasher(Operation *function) {
    DenseMap<Value, size_t> numbers;
    qnn::forEachValue(function, [&](Value value) {
      numbers.try_emplace(value, numbers.size());
      llvm::raw_string_ostream os(
          lines.emplace_back(qnn::getTensorName(value), "").second);
      Operation *op = value.getDefiningOp();
      if (!op)
        return;
      os << op->getName();
      if (auto constant = dyn_cast<qnn::ConstantOp>(op)) {
        ArrayRef<char> bytes = qnn::getRawBytes(constant.getValue());
        os << llvm::xxh3_64bits(StringRef(bytes.data(), bytes.size()));
        return;
      }
      os << op->getPropertiesAsAttribute();
      for (Value operand : op->getOperands())
        os << ' ' << numbers.lookup(operand);
    });
  }

  std::string hash(const Renaming &names) const {
    std::string text;
    llvm::raw_string_ostream os(text);
    for (const auto &[name, definition] : lines)
      os << '\n'
         << (name ? StringAttr::get(name.getContext(), names.apply(name))
                  : name)
         << definition;
    return llvm::utohexstr(llvm::xxh3_64bits(text), /*LowerCase=*/true, 16);
  }

private:
  std::vector<std::pair<StringAttr, std::string>> lines;
};
} // namespace

std::vector<Version1Graph>
listVersion1Graphs(Operation *function,
                   function_ref<bool(StringRef)> isStored) {
  Version1Namer namer(function);
  Version1Hasher hasher(function);
  std::vector<Version1Graph> graphs;
  for (bool byLibonnx : {false, true})
    for (bool upsamples : {false, true})
      for (bool softmaxes : {false, true}) {
        auto isLost = [&](Value value) {
          StringAttr name = qnn::getTensorName(value);
          return ((upsamples && namer.mayBeUpsample(value)) ||
                  (softmaxes && Version1Namer::isSoftmax(value))) &&
                 !(isStored && isStored(name));
        };
        Renaming names = namer.name(isLost, byLibonnx);
        graphs.push_back({hasher.hash(names), std::move(names)});
      }
  return graphs;
}

Value findVersion1Tensor(Operation *function, StringRef name) {
  Version1Namer namer(function);
  Renaming names = namer.name(
      [&](Value value) {
        return namer.mayBeUpsample(value) || Version1Namer::isSoftmax(value);
      },
      /*byLibonnx=*/false);
  const Value *found = llvm::find_if(namer.named, [&](Value value) {
    return names.apply(qnn::getTensorName(value)) == name;
  });
  return found == namer.named.end() ? nullptr : *found;
}

} // namespace qopt
