#include "lib/calibration/Table.h"

#include "dialects/qnn/QnnOps.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/xxhash.h"

#include <cmath>

using namespace mlir;
namespace json = llvm::json;

namespace qopt {

static constexpr int64_t kTableVersion = 1;

std::string getTableKey(StringRef name) {
  return json::isUTF8(name) ? name.str() : json::fixUTF8(name);
}

std::string hashGraph(func::FuncOp function) {
  std::string text;
  llvm::raw_string_ostream os(text);
  DenseMap<Value, size_t> numbers;
  auto describe = [&](Value value) {
    numbers.try_emplace(value, numbers.size());
    os << '\n' << qnn::getTensorName(value);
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
  };
  qnn::forEachValue(function, describe);
  return llvm::utohexstr(llvm::xxh3_64bits(text), /*LowerCase=*/true, 16);
}

/// JSON has no infinity, so an unbounded end is null.
static json::Value boundToJson(float bound) {
  return std::isfinite(bound) ? json::Value(bound) : nullptr;
}

static std::optional<float> boundFromJson(const json::Value *bound,
                                          float unbounded) {
  if (!bound)
    return std::nullopt;
  if (bound->getAsNull())
    return unbounded;
  return bound->getAsNumber();
}

void CalibrationTable::write(raw_ostream &os) const {
  json::OStream out(os, 2);
  out.object([&] {
    out.attribute("format_version", kTableVersion);
    out.attribute("graph_hash", graphHash);
    out.attribute("samples", numSamples);
    out.attributeObject("tensors", [&] {
      for (const auto &[name, range] : ranges)
        out.attribute(name, json::Object{{"min", boundToJson(range.min)},
                                         {"max", boundToJson(range.max)}});
    });
    out.attributeObject("channels", [&] {
      for (const auto &[name, levels] : channels)
        out.attribute(
            name, json::Object{{"peak", levels.peaks}, {"rms", levels.rms}});
    });
  });
  os << '\n';
}

llvm::Expected<CalibrationTable> CalibrationTable::read(StringRef path) {
  auto fail = [&](const Twine &cause) {
    return llvm::createStringError("calibration table '" + path +
                                   "': " + cause);
  };
  auto file = llvm::MemoryBuffer::getFile(path);
  if (!file)
    return fail(file.getError().message());
  llvm::Expected<json::Value> parsed = json::parse((*file)->getBuffer());
  if (!parsed)
    return fail("not JSON: " + toString(parsed.takeError()));

  CalibrationTable table;
  json::Path::Root root("the table");
  json::ObjectMapper fields(*parsed, root);
  int64_t version = 0;
  if (!fields || !fields.map("format_version", version))
    return fail(toString(root.getError()));
  if (version < 1)
    return fail("format versions start at 1");
  if (version > kTableVersion)
    return fail("it has format version " + Twine(version) +
                ", but this qopt reads up to " + Twine(kTableVersion) +
                "; use a newer qopt");
  if (!fields.map("graph_hash", table.graphHash) ||
      !fields.map("samples", table.numSamples))
    return fail(toString(root.getError()));
  const json::Object *tensors = parsed->getAsObject()->getObject("tensors");
  if (!tensors)
    return fail("no 'tensors' object");
  for (const auto &[name, entry] : *tensors) {
    const json::Object *bounds = entry.getAsObject();
    auto min = boundFromJson(bounds ? bounds->get("min") : nullptr, -INFINITY);
    auto max = boundFromJson(bounds ? bounds->get("max") : nullptr, INFINITY);
    if (!min || !max || *min > *max)
      return fail("tensor '" + name.str() + "' needs a min and a max above it");
    table.ranges[name.str()] = {*min, *max};
  }
  std::map<std::string, std::map<std::string, std::vector<double>>> channels;
  if (!fields.mapOptional("channels", channels))
    return fail(toString(root.getError()));
  for (auto &[name, rows] : channels)
    table.channels[name] = {{rows["peak"].begin(), rows["peak"].end()},
                            {rows["rms"].begin(), rows["rms"].end()}};
  return table;
}

llvm::Error CalibrationTable::applyTo(ModuleOp module) const {
  auto functions = llvm::to_vector(module.getOps<func::FuncOp>());
  llvm::erase_if(functions, [&](func::FuncOp function) {
    return hashGraph(function) != graphHash;
  });
  if (functions.empty())
    return llvm::createStringError("the calibration table is for graph " +
                                   graphHash +
                                   ", which is not here; it needs the same "
                                   "model and weights, after qopt-prepare");
  for (func::FuncOp function : functions) {
    qnn::forEachValue(function, [&](Value value) {
      StringAttr name = qnn::getTensorName(value);
      if (!name)
        return;
      if (auto found = ranges.find(getTableKey(name)); found != ranges.end())
        qnn::setCalibratedRange(value, found->second);
      if (auto found = channels.find(getTableKey(name));
          found != channels.end())
        qnn::setChannelLevels(value, found->second);
    });
  }
  return llvm::Error::success();
}

} // namespace qopt
