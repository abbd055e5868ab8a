#include "passes/prepare/Config.h"

#include "dialects/qnn/Recipe.h"
#include "lib/data/TextFile.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/Diagnostics.h"

#define TOML_EXCEPTIONS 0
#include <toml++/toml.h>

#include <sstream>

using namespace mlir;

namespace qopt {

std::string suggestNearest(StringRef text, ArrayRef<StringRef> candidates) {
  if (candidates.empty())
    return "";
  auto distances = llvm::map_to_vector(candidates, [&](StringRef candidate) {
    return text.edit_distance_insensitive(candidate);
  });
  return "; the nearest is '" +
         candidates[llvm::min_element(distances) - distances.begin()].str() +
         "'";
}

/// Drops the string or the comment that `text` starts with.
static StringRef skipTomlText(StringRef text) {
  char opener = text.front();
  if (opener == '#')
    return text.drop_until([](char letter) { return letter == '\n'; });
  std::string triple(3, opener);
  StringRef quotes = text.take_front(text.starts_with(triple) ? 3 : 1);
  text = text.drop_front(quotes.size());
  while (!text.empty() && !text.starts_with(quotes))
    text = text.substr(opener == '"' && text.front() == '\\' ? 2 : 1);
  // A long string may end in quotes of its own.
  return quotes.size() == 3 ? text.ltrim(opener) : text.substr(1);
}

/// toml++ limits how deep values nest, but recurses once for each part of a
/// dotted key. Returns where a key gets too deep.
static std::optional<size_t> findDeepKey(StringRef text) {
  constexpr int kMaxDots = 16;
  int dots = 0;
  for (StringRef rest = text; !rest.empty();) {
    char letter = rest.front();
    if (letter == '.' && ++dots > kMaxDots)
      return text.size() - rest.size();
    if (StringRef("=,\n").contains(letter))
      dots = 0;
    rest = StringRef("#'\"").contains(letter) ? skipTomlText(rest)
                                              : rest.drop_front();
  }
  return std::nullopt;
}

namespace {
class ConfigReader {
public:
  ConfigReader(MLIRContext *context, StringRef path) : b(context), path(path) {}

  FailureOr<Config> read(StringRef text) {
    if (std::optional<size_t> offset = findDeepKey(text))
      return emitError(
          FileLineColLoc::get(b.getContext(), path,
                              text.take_front(*offset).count('\n') + 1, 1),
          "the key nests too deep");
    toml::parse_result parsed = toml::parse(std::string_view(text));
    if (!parsed)
      return emitError(locate(parsed.error().source()))
             << "not TOML: " << StringRef(parsed.error().description());
    Config config;
    for (const auto &[key, value] : parsed.table())
      if (failed(key == "rules" ? readRules(value, config.rules)
                                : readKey(key, value, /*isInRule=*/false,
                                          config.defaults)))
        return failure();
    return config;
  }

private:
  Location locate(const toml::source_region &region) {
    return FileLineColLoc::get(b.getContext(), path, region.begin.line,
                               region.begin.column);
  }

  /// A unit attribute, which no key takes, for a date or a table.
  Attribute convert(const toml::node &node) {
    if (const auto *flag = node.as_boolean())
      return b.getBoolAttr(flag->get());
    if (const auto *integer = node.as_integer())
      return b.getI64IntegerAttr(integer->get());
    if (const auto *real = node.as_floating_point())
      return b.getF64FloatAttr(real->get());
    if (const auto *text = node.as_string())
      return b.getStringAttr(text->get());
    if (const toml::array *list = node.as_array()) {
      SmallVector<Attribute> entries;
      for (const toml::node &entry : *list)
        entries.push_back(convert(entry));
      return b.getArrayAttr(entries);
    }
    return b.getUnitAttr();
  }

  LogicalResult readKey(const toml::key &name, const toml::node &value,
                        bool isInRule, NamedAttrList &keys) {
    Location loc = locate(name.source());
    const qnn::RecipeKey *key = qnn::findRecipeKey(name.str());
    if (!key) {
      SmallVector<StringRef> known = {"rules"};
      if (isInRule)
        known = {"names", "tensors", "ops", "except"};
      for (const qnn::RecipeKey &other : qnn::getRecipeKeys())
        known.push_back(other.name);
      return emitError(loc) << "unknown key '" << StringRef(name.str()) << "'"
                            << suggestNearest(name.str(), known);
    }
    if (isInRule && key->scope == qnn::RecipeKey::Scope::Model)
      return emitError(loc) << "'" << key->name
                            << "' is for the whole model, so it goes above the "
                               "first [[rules]]";
    if (qnn::Recipe scratch; !key->set(scratch, convert(value)))
      return emitError(loc)
             << "'" << key->name << "' must be " << key->expected;
    keys.set(key->name, convert(value));
    return success();
  }

  LogicalResult readSelectors(const toml::key &name, const toml::node &value,
                              std::vector<Config::Selector> &selectors) {
    const toml::array *list = value.as_array();
    if (!list || !list->is_homogeneous(toml::node_type::string))
      return emitError(locate(name.source()))
             << "'" << StringRef(name.str())
             << "' must be a list of one or more strings";
    for (const toml::node &entry : *list)
      selectors.push_back({entry.as_string()->get(), locate(entry.source())});
    return success();
  }

  LogicalResult readEntry(const toml::key &name, const toml::node &value,
                          Config::Rule &rule) {
    if (name == "names" || name == "ops")
      return readSelectors(name, value, name == "ops" ? rule.ops : rule.names);
    if (name == "tensors")
      return readSelectors(name, value, rule.tensors);
    if (name != "except")
      return readKey(name, value, /*isInRule=*/true, rule.keys);
    if (!value.is_boolean())
      return emitError(locate(name.source()), "'except' must be true or false");
    rule.isInverted = value.as_boolean()->get();
    return success();
  }

  LogicalResult readRules(const toml::node &list,
                          std::vector<Config::Rule> &rules) {
    const toml::array *tables = list.as_array();
    if (!tables || !(tables->empty() || tables->is_array_of_tables()))
      return emitError(locate(list.source()),
                       "each rule must start with [[rules]]");
    for (const toml::node &table : *tables) {
      Config::Rule &rule = rules.emplace_back();
      for (const auto &[name, value] : *table.as_table())
        if (failed(readEntry(name, value, rule)))
          return failure();
      if (rule.names.empty() && rule.tensors.empty() && rule.ops.empty())
        return emitError(locate(table.source()),
                         "a rule needs 'names' or 'ops', or else 'tensors'");
    }
    return success();
  }

  Builder b;
  StringRef path;
};

FailureOr<Config> readFile(MLIRContext *context, StringRef path) {
  llvm::Expected<std::string> text = readTextFile(path);
  if (!text)
    return emitError(UnknownLoc::get(context))
           << "cannot read '" << path << "': " << toString(text.takeError());
  return ConfigReader(context, path).read(*text);
}

void appendToml(toml::array &list, Attribute value) {
  if (auto flag = dyn_cast<BoolAttr>(value)) {
    list.push_back(flag.getValue());
  } else if (auto integer = dyn_cast<IntegerAttr>(value)) {
    list.push_back(integer.getInt());
  } else if (auto real = dyn_cast<FloatAttr>(value)) {
    list.push_back(real.getValueAsDouble());
  } else if (auto text = dyn_cast<StringAttr>(value)) {
    list.push_back(text.str());
  } else {
    toml::array entries;
    for (Attribute entry : cast<ArrayAttr>(value))
      appendToml(entries, entry);
    list.push_back(std::move(entries));
  }
}

toml::table toToml(const NamedAttrList &keys) {
  toml::table table;
  for (NamedAttribute key : keys) {
    toml::array holder;
    appendToml(holder, key.getValue());
    table.insert(key.getName().str(), std::move(holder.front()));
  }
  return table;
}
} // namespace

FailureOr<Config> Config::read(MLIRContext *context,
                               const ConfigOptions &options) {
  FailureOr<Config> config =
      options.config.empty() ? Config() : readFile(context, options.config);
  if (failed(config))
    return failure();
  for (NamedAttribute key : qnn::parseRecipeOptions(context, options.keys))
    // --slice-step is for the layers that the file gives no step.
    if (key.getName() != "slice_step" || !config->defaults.get(key.getName()))
      config->defaults.set(key.getName(), key.getValue());
  config->addRule(context, "restore", &Rule::names, options.exclude);
  config->addRule(context, "restore", &Rule::ops, options.excludeOps);
  return config;
}

void Config::addRule(MLIRContext *context, StringRef key,
                     std::vector<Selector> Rule::*kind,
                     ArrayRef<std::string> texts, Attribute value) {
  if (texts.empty())
    return;
  Rule &rule = rules.emplace_back();
  for (const std::string &text : texts)
    (rule.*kind).push_back({text, UnknownLoc::get(context)});
  rule.keys.set(key, value ? value : BoolAttr::get(context, true));
}

void Config::write(raw_ostream &os) const {
  toml::table root = toToml(defaults);
  toml::array tables;
  for (const Rule &rule : rules) {
    toml::table table = toToml(rule.keys);
    for (auto [key, selectors] : {std::pair("names", &rule.names),
                                  {"tensors", &rule.tensors},
                                  {"ops", &rule.ops}}) {
      toml::array texts;
      for (const Selector &selector : *selectors)
        texts.push_back(selector.text);
      if (!texts.empty())
        table.insert(key, std::move(texts));
    }
    if (rule.isInverted)
      table.insert("except", true);
    tables.push_back(std::move(table));
  }
  if (!tables.empty())
    root.insert("rules", std::move(tables));
  std::ostringstream text;
  text << root << '\n';
  os << text.str();
}

} // namespace qopt
