#include "lib/calibration/Table.h"

#include "dialects/qnn/QnnOps.h"
#include "dialects/qnn/Source.h"
#include "lib/calibration/Json.h"
#include "lib/calibration/Methods.h"
#include "lib/calibration/Version1.h"
#include "lib/data/TextFile.h"

#include "llvm/ADT/SetOperations.h"

#include <cmath>

using namespace mlir;
namespace json = llvm::json;

namespace qopt {

std::string getTableKey(StringRef name) {
  return json::isUTF8(name) ? name.str() : json::fixUTF8(name);
}

std::optional<std::string> getChannelsKey(Value value) {
  if (StringAttr name = qnn::getTensorName(value))
    return getTableKey(name);
  auto transpose = value.getDefiningOp<qnn::TransposeOp>();
  StringAttr source =
      transpose ? qnn::getTensorName(transpose.getInput()) : nullptr;
  if (!source || transpose.getPermutation().empty())
    return std::nullopt;
  return getTableKey(source) + ", axis " +
         std::to_string(transpose.getPermutation().back());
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

/// Leaves out the empty bins at both ends.
static json::Value toJSON(const Distribution &distribution) {
  const Histogram &histogram = distribution.histogram;
  ArrayRef<uint64_t> counts =
      ArrayRef(histogram.counts).drop_while(std::logical_not<>());
  size_t first = histogram.counts.size() - counts.size();
  while (!counts.empty() && counts.back() == 0)
    counts = counts.drop_back();
  return json::Object{{"count", distribution.count},
                      {"sum", distribution.sum},
                      {"sum_of_squares", distribution.sumOfSquares},
                      {"batches", distribution.averageMin.batches},
                      {"average_min", distribution.averageMin.value},
                      {"average_max", distribution.averageMax.value},
                      {"zeros", histogram.zeros},
                      {"exponent", histogram.exponent},
                      {"first_bin", first},
                      {"bins", json::Array(counts)}};
}

static bool fromJSON(const json::Value &value, Distribution &distribution,
                     json::Path path) {
  Histogram &histogram = distribution.histogram;
  json::ObjectMapper fields(value, path);
  uint64_t first = 0;
  std::vector<uint64_t> counts;
  if (!fields || !fields.map("count", distribution.count) ||
      !fields.map("sum", distribution.sum) ||
      !fields.map("sum_of_squares", distribution.sumOfSquares) ||
      !fields.map("batches", distribution.averageMin.batches) ||
      !fields.map("batches", distribution.averageMax.batches) ||
      !fields.map("average_min", distribution.averageMin.value) ||
      !fields.map("average_max", distribution.averageMax.value) ||
      !fields.map("zeros", histogram.zeros) ||
      !fields.map("exponent", histogram.exponent) ||
      !fields.map("first_bin", first) || !fields.map("bins", counts))
    return false;
  if (first > Histogram::kBins || counts.size() > Histogram::kBins - first ||
      histogram.exponent < Histogram::kMinExponent ||
      histogram.exponent > Histogram::kMaxExponent) {
    path.report("bins out of range");
    return false;
  }
  llvm::copy(counts, histogram.counts.data() + first);
  return true;
}

static json::Value describeLevels(const qnn::ChannelLevels &levels) {
  return json::Object{{"peak", levels.peaks},
                      {"rms", levels.rms},
                      {"min", levels.mins},
                      {"max", levels.maxs},
                      {"mean", levels.means}};
}

static bool fromJSON(const json::Value &value,
                     CalibrationTable::Observed &observed, json::Path path) {
  json::ObjectMapper fields(value, path);
  double min = 0, max = 0;
  if (!fields || !fields.map("observer", observed.observer) ||
      !fields.map("min", min) || !fields.map("max", max))
    return false;
  observed.range = {static_cast<float>(min), static_cast<float>(max)};
  if (observed.range.isFinite() && min <= max)
    return true;
  path.report("not a finite range");
  return false;
}

/// On one line, not one for each number.
static void writeLine(json::OStream &out, StringRef key,
                      const json::Value &value) {
  out.attributeBegin(key);
  out.rawValue([&](raw_ostream &line) { line << value; });
  out.attributeEnd();
}

void CalibrationTable::write(raw_ostream &os) const {
  json::OStream out(os, 2);
  out.object([&] {
    out.attribute("format_version", kVersion);
    out.attribute("source_hash", hash);
    out.attribute("samples", numSamples);
    if (floatLayers)
      out.attribute("float_layers", json::Array(*floatLayers));
    if (!int8WeightLayers.empty())
      out.attribute("int8_weight_layers", json::Array(int8WeightLayers));
    if (trustsChannels)
      out.attribute("trust_channels", true);
    if (!inputForms.empty())
      out.attributeObject("input_forms", [&] {
        for (const auto &[name, form] : inputForms)
          out.attribute(name, form);
      });
    out.attributeObject("tensors", [&] {
      for (const auto &[name, range] : ranges)
        out.attribute(name, json::Object{{"min", boundToJson(range.min)},
                                         {"max", boundToJson(range.max)}});
    });
    out.attributeObject("derivations", [&] {
      for (const auto &[name, derivation] : derivations)
        out.attribute(name, derivation);
    });
    out.attributeObject("channels", [&] {
      for (const auto &[name, levels] : channels)
        writeLine(out, name, describeLevels(levels));
    });
    out.attributeObject("distributions", [&] {
      for (const auto &[name, distribution] : distributions)
        writeLine(out, name, toJSON(distribution));
    });
    out.attributeObject("observed", [&] {
      for (const auto &[name, chosen] : observed)
        writeLine(out, name,
                  json::Object{{"observer", chosen.observer},
                               {"min", chosen.range.min},
                               {"max", chosen.range.max}});
    });
  });
  os << '\n';
}

llvm::Expected<CalibrationTable> CalibrationTable::read(StringRef path) {
  auto fail = [&](const Twine &cause) {
    return llvm::createStringError("calibration table '" + path +
                                   "': " + cause);
  };
  llvm::Expected<std::string> text = readTextFile(path);
  if (!text)
    return fail(toString(text.takeError()));
  llvm::Expected<json::Value> parsed = parseJson(*text);
  if (!parsed)
    return fail("not JSON: " + toString(parsed.takeError()));

  CalibrationTable table;
  json::Path::Root root("the table");
  json::ObjectMapper fields(*parsed, root);
  int64_t &version = table.version;
  if (!fields || !fields.map("format_version", version))
    return fail(toString(root.getError()));
  if (version < 1)
    return fail("format versions start at 1");
  if (version > kVersion)
    return fail("it has format version " + Twine(version) +
                ", but this qopt reads up to " + Twine(kVersion) +
                "; use a newer qopt");
  if (!(version == 1 ? fields.map("graph_hash", table.hash)
                     : fields.map("source_hash", table.hash)) ||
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
  std::optional<std::vector<std::string>> floatLayers;
  std::vector<std::string> int8WeightLayers;
  if (!fields.map("float_layers", floatLayers) ||
      !fields.mapOptional("derivations", table.derivations) ||
      !fields.mapOptional("int8_weight_layers", int8WeightLayers) ||
      !fields.mapOptional("input_forms", table.inputForms) ||
      !fields.mapOptional("trust_channels", table.trustsChannels) ||
      !fields.mapOptional("channels", channels) ||
      !fields.mapOptional("distributions", table.distributions) ||
      !fields.mapOptional("observed", table.observed))
    return fail(toString(root.getError()));
  if (floatLayers)
    table.floatLayers.emplace(floatLayers->begin(), floatLayers->end());
  table.int8WeightLayers = {int8WeightLayers.begin(), int8WeightLayers.end()};
  for (auto &entry : channels) {
    auto row = [&](const char *key) {
      return std::vector<float>(entry.second[key].begin(),
                                entry.second[key].end());
    };
    table.channels[entry.first] = {row("peak"), row("rms"), row("min"),
                                   row("max"), row("mean")};
  }
  return table;
}

/// Keeps the entries that both have, as the others describe only some samples.
template <typename Map, typename Merge>
static void mergeEntries(Map &entries, const Map &others, Merge merge) {
  for (auto entry = entries.begin(); entry != entries.end();) {
    auto other = others.find(entry->first);
    if (other == others.end()) {
      entry = entries.erase(entry);
      continue;
    }
    merge(entry->second, other->second);
    ++entry;
  }
}

/// `share` is the part of the samples that `b` stands for.
static void mergeLevels(qnn::ChannelLevels &a, const qnn::ChannelLevels &b,
                        double share) {
  auto combine = [](std::vector<float> &xs, ArrayRef<float> ys, auto merge) {
    xs.resize(std::min(xs.size(), ys.size()));
    for (auto [x, y] : llvm::zip(xs, ys))
      x = static_cast<float>(merge(double{x}, double{y}));
  };
  auto larger = [](double x, double y) { return std::max(x, y); };
  auto mean = [&](double x, double y) { return x + share * (y - x); };
  combine(a.peaks, b.peaks, larger);
  combine(a.rms, b.rms,
          [&](double x, double y) { return std::sqrt(mean(x * x, y * y)); });
  combine(a.mins, b.mins, [](double x, double y) { return std::min(x, y); });
  combine(a.maxs, b.maxs, larger);
  combine(a.means, b.means, mean);
}

static void widenRange(qnn::RealRange &a, qnn::RealRange b) {
  a = {std::min(a.min, b.min), std::max(a.max, b.max)};
}

void CalibrationTable::merge(const CalibrationTable &other) {
  numSamples += other.numSamples;
  double share = static_cast<double>(other.numSamples) /
                 static_cast<double>(std::max<int64_t>(numSamples, 1));
  trustsChannels |= other.trustsChannels;
  // Weights that either run needed exact stay so.
  if (!floatLayers)
    int8WeightLayers = other.int8WeightLayers;
  else if (other.floatLayers)
    llvm::set_intersect(int8WeightLayers, other.int8WeightLayers);
  if (!floatLayers)
    floatLayers = other.floatLayers;
  else if (other.floatLayers)
    floatLayers->insert(other.floatLayers->begin(), other.floatLayers->end());
  mergeEntries(inputForms, other.inputForms,
               [](std::string &a, const std::string &b) {
                 if (a != b)
                   a = "float";
               });
  mergeEntries(ranges, other.ranges, widenRange);
  mergeEntries(observed, other.observed, [](Observed &a, const Observed &b) {
    widenRange(a.range, b.range);
    if (a.observer != b.observer)
      a.observer.clear();
  });
  mergeEntries(distributions, other.distributions,
               std::mem_fn(&Distribution::merge));
  mergeEntries(channels, other.channels,
               [&](qnn::ChannelLevels &a, const qnn::ChannelLevels &b) {
                 mergeLevels(a, b, share);
               });
}

void CalibrationTable::setSource(func::FuncOp function) {
  qnn::Source source = qnn::getSource(function);
  hash = source.hash;
  derivations.clear();
  for (NamedAttribute entry : source.derivations)
    derivations[getTableKey(entry.getName())] =
        cast<StringAttr>(entry.getValue()).str();
}

/// What the table calls the function's tensors, if it is for that model.
std::optional<Renaming>
CalibrationTable::findNames(func::FuncOp function) const {
  if (version == 1) {
    auto isStored = [&](StringRef name) {
      return ranges.count(getTableKey(name)) > 0;
    };
    for (Version1Graph &graph : listVersion1Graphs(function, isStored))
      if (graph.hash == hash)
        return std::move(graph.names);
    return std::nullopt;
  }
  qnn::Source source = qnn::getSource(function);
  if (source.hash != hash)
    return std::nullopt;

  // A name that qopt made up is only a label. Its derivation is the key, unless
  // several tensors share that.
  Renaming names(function);
  llvm::StringMap<StringRef> byDerivation;
  for (const auto &[name, derivation] : derivations) {
    names.set(name, "");
    if (auto [entry, isNew] = byDerivation.try_emplace(derivation, name);
        !isNew)
      entry->second = "";
  }
  for (NamedAttribute entry : source.derivations) {
    StringRef name = entry.getName();
    StringRef derivation = cast<StringAttr>(entry.getValue());
    auto same = derivations.find(getTableKey(name));
    names.set(name, same != derivations.end() && same->second == derivation
                        ? name
                        : byDerivation.lookup(derivation));
  }
  return names;
}

llvm::Error CalibrationTable::refuseModel() const {
  return llvm::createStringError(
      "the calibration table is for graph " + hash +
      ", which is not here; it needs the same model and weights" +
      (version == 1 ? " and, as it has format version 1, the same outputs and "
                      "slices, after qopt-prepare"
                    : ", changed by no passes but qopt-prepare"));
}

llvm::Expected<CalibrationTable>
CalibrationTable::adaptTo(func::FuncOp function) const {
  std::optional<Renaming> names = findNames(function);
  if (!names)
    return refuseModel();
  CalibrationTable adapted;
  adapted.setSource(function);
  adapted.numSamples = numSamples;
  adapted.trustsChannels = trustsChannels;
  if (floatLayers)
    adapted.floatLayers.emplace();
  qnn::forEachValue(function, [&](Value value) {
    std::optional<std::string> key = getChannelsKey(value);
    if (!key)
      return;
    std::string stored = getTableKey(names->apply(*key));
    auto copy = [&](const auto &from, auto &to) {
      if (auto entry = from.find(stored); entry != from.end())
        to.emplace(*key, entry->second);
    };
    copy(ranges, adapted.ranges);
    copy(channels, adapted.channels);
    copy(distributions, adapted.distributions);
    copy(observed, adapted.observed);
    copy(inputForms, adapted.inputForms);
    if (floatLayers && adapted.floatLayers && floatLayers->count(stored))
      adapted.floatLayers->insert(*key);
    if (int8WeightLayers.count(stored))
      adapted.int8WeightLayers.insert(*key);
  });
  return adapted;
}

llvm::Error CalibrationTable::applyTo(ModuleOp module) const {
  bool isApplied = false;
  for (auto function : module.getOps<func::FuncOp>()) {
    std::optional<CalibrationTable> adapted =
        expectedToOptional(adaptTo(function));
    if (!adapted)
      continue;
    isApplied = true;
    std::vector<Value> values;
    qnn::forEachValue(function, [&](Value value) { values.push_back(value); });
    for (Value value : values)
      if (llvm::Error error = adapted->applyTo(value))
        return error;
  }
  return isApplied ? llvm::Error::success() : refuseModel();
}

/// The range of a constant, or of a rearranged tensor, follows from the graph.
static bool needsEntry(Value value) {
  return getElementTypeOrSelf(value).isF32() &&
         !isa_and_present<qnn::ConstantOp, qnn::ReshapeOp, qnn::TransposeOp>(
             value.getDefiningOp());
}

llvm::Error CalibrationTable::applyTo(Value value) const {
  if (std::optional<std::string> key = getChannelsKey(value);
      key && channels.count(*key))
    qnn::setChannelLevels(value, channels.at(*key));
  if (!qnn::getTensorName(value))
    return llvm::Error::success();
  std::string key = getTableKey(qnn::getTensorName(value));
  auto range = ranges.find(key);
  if (range == ranges.end())
    return needsEntry(value)
               ? llvm::createStringError(
                     "the calibration table has no range for tensor '" + key +
                     "'; calibrate again, with these options and this qopt")
               : llvm::Error::success();
  qnn::setCalibratedRange(value, range->second);

  qnn::Recipe recipe = qnn::Recipe::of(value);
  if (!range->second.isFinite())
    return llvm::Error::success();
  if (!recipe.observer.empty()) {
    auto chosen = observed.find(key);
    if (chosen == observed.end() || chosen->second.observer != recipe.observer)
      return llvm::createStringError("the calibration table has no range from "
                                     "observer '" +
                                     recipe.observer + "' for tensor '" + key +
                                     "'");
    qnn::setChosenRange(value, chosen->second.range);
    return llvm::Error::success();
  }
  if (!recipe.needsDistribution())
    return llvm::Error::success();
  auto distribution = distributions.find(key);
  if (distribution == distributions.end())
    return llvm::createStringError("the calibration table has only the range "
                                   "of tensor '" +
                                   key + "', but its method needs more");
  qnn::setChosenRange(value,
                      chooseRange(distribution->second, range->second, recipe));
  return llvm::Error::success();
}

} // namespace qopt
