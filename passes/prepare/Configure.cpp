#include "dialects/qnn/Builders.h"
#include "dialects/qnn/Graph.h"
#include "dialects/qnn/Metadata.h"
#include "dialects/qnn/Recipe.h"
#include "lib/calibration/Table.h"
#include "lib/calibration/Version1.h"
#include "passes/prepare/Config.h"
#include "passes/prepare/ConstantValues.h"
#include "passes/prepare/Passes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/ADT/EquivalenceClasses.h"
#include "llvm/ADT/StringSwitch.h"
#include "llvm/Support/GlobPattern.h"

using namespace mlir;

namespace qopt {
#define GEN_PASS_DEF_CONFIGUREPASS
#include "passes/prepare/Passes.h.inc"

namespace {
using KeyScope = qnn::RecipeKey::Scope;

/// Takes qnn's name for an op type, or ONNX's.
bool isOfType(StringRef type, StringRef requested) {
  if (requested == "MatMul" && type == "dense")
    return true;
  requested = llvm::StringSwitch<StringRef>(requested)
                  .Case("Gemm", "dense")
                  .Case("LayerNormalization", "layer_norm")
                  .Default(requested);
  std::string joined = type.str();
  llvm::erase(joined, '_');
  return requested == type || requested.equals_insensitive(joined);
}

/// The computed tensors of a module, by what rules can call them.
class Targets {
public:
  explicit Targets(ModuleOp module) : module(module), constants(module) {
    for (auto function : module.getOps<func::FuncOp>())
      qnn::forEachValue(function, [&](Value value) {
        if (!constants.contains(value) && qnn::isFloatTensor(value))
          add(value);
      });
  }

  void apply(const Config::Rule &rule) const {
    llvm::BitVector selected(targets.size(), true);
    if (!rule.names.empty())
      selected &= selectAny(rule.names, &Targets::selectByName);
    if (!rule.tensors.empty())
      selected &= selectAny(rule.tensors, &Targets::selectTensor);
    if (!rule.ops.empty())
      selected &= selectAny(rule.ops, &Targets::selectByType);
    applyKeys(rule, selected, KeyScope::Layer, layers);
    applyKeys(rule, selected, KeyScope::Tensor, tensors);
  }

private:
  struct Target {
    Value value;
    /// Of the tensor and of its node, and their aliases.
    SmallVector<StringRef, 2> names;
    StringRef type;
  };
  using Groups = llvm::EquivalenceClasses<Value>;

  /// A folded batch norm's bias is not yet one constant op.
  bool addsBias(Operation *op, qnn::ContractionOpInterface layer) const {
    Value result = layer.getResult();
    if (!isa<qnn::AddOp>(op) || !result.hasOneUse())
      return false;
    Value bias = op->getOperand(op->getOperand(0) == result ? 1 : 0);
    return constants.contains(bias) &&
           qnn::isChannelwise(bias, result, layer.getAxes().result);
  }

  void add(Value value) {
    Target &target = targets.emplace_back(Target{value, {}, ""});
    if (StringAttr name = qnn::getTensorName(value))
      target.names.push_back(name);
    layers.insert(value);
    tensors.insert(value);
    Operation *op = value.getDefiningOp();
    if (!op)
      return;
    if (auto node = op->getLoc()->findInstanceOf<NameLoc>())
      target.names.push_back(node.getName());
    for (StringRef name : llvm::to_vector(target.names))
      if (StringAttr alias = qnn::getAlias(op->getParentOp(), name))
        target.names.push_back(alias);
    target.type = op->getName().stripDialect();

    // The results of one op make up one layer.
    layers.unionSets(*llvm::find_if(op->getResults(), qnn::isFloatTensor),
                     value);
    // A separated bias or pad is still a part of its layer.
    for (Value operand : op->getOperands()) {
      auto layer = operand.getDefiningOp<qnn::ContractionOpInterface>();
      if (layer && addsBias(op, layer)) {
        target.type = layer->getName().stripDialect();
        layers.unionSets(operand, value);
        tensors.unionSets(operand, value);
      }
    }
    Operation *reader = qnn::getOnlyReader(value);
    if (isa<qnn::PadOp>(op) && !qnn::getTensorName(value) &&
        isa_and_present<qnn::WindowOpInterface>(reader)) {
      target = {value, {}, ""};
      layers.unionSets(value, reader->getResult(0));
    }
    if (qnn::getQuantizationRule(op) == qnn::QuantizationRule::KeepsScale &&
        qnn::getOnlyReader(op->getOperand(0)) == op)
      tensors.unionSets(op->getOperand(0), value);
  }

  /// A configuration may use the names of a table of version 1.
  bool selectAsVersion1(const Config::Selector &selector,
                        llvm::BitVector &selected) const {
    for (auto function : ModuleOp(module).getOps<func::FuncOp>()) {
      Value value = findVersion1Tensor(function, selector.text);
      for (auto [index, target] : llvm::enumerate(targets)) {
        if (target.value != value)
          continue;
        selected.set(index);
        emitWarning(selector.loc)
            << "'" << selector.text << "' is taken to mean the tensor '"
            << qnn::getTensorName(value).strref() << "'; use that name";
      }
    }
    return selected.any();
  }

  llvm::BitVector selectByName(const Config::Selector &selector) const {
    llvm::BitVector selected;
    for (const Target &target : targets)
      selected.push_back(llvm::is_contained(target.names, selector.text));
    if (selected.any())
      return selected;
    std::optional<llvm::GlobPattern> glob =
        llvm::expectedToOptional(llvm::GlobPattern::create(selector.text));
    SmallVector<StringRef> all;
    for (auto [index, target] : llvm::enumerate(targets)) {
      all.append(target.names);
      for (StringRef name : target.names)
        if (glob && glob->match(name))
          selected.set(index);
    }
    if (selected.none() && !selectAsVersion1(selector, selected))
      emitWarning(selector.loc)
          << "no tensor or node matches '" << selector.text << "'"
          << suggestNearest(selector.text, all);
    return selected;
  }

  llvm::BitVector selectTensor(const Config::Selector &selector) const {
    llvm::BitVector selected;
    for (const Target &target : targets) {
      StringAttr name = qnn::getTensorName(target.value);
      StringAttr alias =
          name ? qnn::getAlias(
                     Value(target.value).getParentBlock()->getParentOp(), name)
               : nullptr;
      selected.push_back(
          llvm::any_of(std::array{name, alias}, [&](StringAttr each) {
            return each && getTableKey(each) == selector.text;
          }));
    }
    if (selected.none() && !selectAsVersion1(selector, selected))
      emitWarning(selector.loc) << "no tensor is '" << selector.text << "'";
    return selected;
  }

  llvm::BitVector selectByType(const Config::Selector &selector) const {
    llvm::BitVector selected;
    SmallVector<StringRef> all;
    for (const Target &target : targets) {
      selected.push_back(!target.type.empty() &&
                         isOfType(target.type, selector.text));
      if (!target.type.empty())
        all.push_back(target.type);
    }
    if (selected.none())
      emitWarning(selector.loc) << "no op has the type '" << selector.text
                                << "'" << suggestNearest(selector.text, all);
    return selected;
  }

  llvm::BitVector
  selectAny(ArrayRef<Config::Selector> selectors,
            llvm::BitVector (Targets::*select)(const Config::Selector &)
                const) const {
    llvm::BitVector selected(targets.size());
    for (const Config::Selector &selector : selectors)
      selected |= (this->*select)(selector);
    return selected;
  }

  /// One selected member selects its whole group.
  void applyKeys(const Config::Rule &rule, const llvm::BitVector &selected,
                 KeyScope scope, const Groups &groups) const {
    auto keys = llvm::filter_to_vector(rule.keys, [&](NamedAttribute key) {
      return qnn::findRecipeKey(key.getName())->scope == scope;
    });
    DenseSet<Value> leaders;
    for (unsigned index : selected.set_bits())
      leaders.insert(groups.getLeaderValue(targets[index].value));
    for (const Target &target : targets)
      if (leaders.contains(groups.getLeaderValue(target.value)) !=
              rule.isInverted &&
          (scope == KeyScope::Tensor || target.value.getDefiningOp()))
        qnn::addRecipeKeys(target.value, keys);
  }

  ModuleOp module;
  ConstantValues constants;
  std::vector<Target> targets;
  /// The values that make up one layer, and those that share one scale.
  Groups layers, tensors;
};

/// Gives a pass an option for each key of a recipe that has one.
class KeyOptions {
public:
  explicit KeyOptions(Pass &pass) {
    for (const qnn::RecipeKey &key : qnn::getRecipeKeys()) {
      if (key.option.empty())
        continue;
      if (key.kind == qnn::RecipeKey::Kind::Flag)
        flags.try_emplace(key.name, pass, key.option, llvm::cl::desc(key.help));
      else
        texts.try_emplace(key.name, pass, key.option, llvm::cl::desc(key.help));
    }
  }

  void assign(const qnn::RecipeOptions &values) {
    for (const auto &[name, text] : values) {
      if (auto flag = flags.find(name); flag != flags.end())
        flag->second = !text.empty();
      else
        texts.at(name) = text;
    }
  }

  qnn::RecipeOptions getValues() const {
    qnn::RecipeOptions values;
    for (const auto &[name, flag] : flags)
      values.emplace(name, flag ? "true" : "");
    for (const auto &[name, text] : texts)
      values.emplace(name, text.getValue());
    return values;
  }

private:
  std::map<StringRef, Pass::Option<bool>> flags;
  std::map<StringRef, Pass::Option<std::string>> texts;
};

struct ConfigurePass final : impl::ConfigurePassBase<ConfigurePass> {
  using Base::Base;
  ConfigurePass() = default;
  /// The pass manager copies the values of the options.
  ConfigurePass(const ConfigurePass &other) : Base(other) {}
  explicit ConfigurePass(const ConfigOptions &options) : Base(options) {
    keyOptions.assign(options.keys);
  }

  void runOnOperation() override {
    FailureOr<Config> read = Config::read(
        &getContext(),
        {{config, llvm::to_vector(exclude), llvm::to_vector(excludeOps)},
         keyOptions.getValues()});
    if (failed(read) ||
        failed(qnn::addModelKeys(getOperation(), read->defaults)))
      return signalPassFailure();
    if (read->rules.empty())
      return;
    Targets targets(getOperation());
    for (const Config::Rule &rule : read->rules)
      targets.apply(rule);
  }

  KeyOptions keyOptions{*this};
};
} // namespace

std::unique_ptr<Pass> createConfigurePass(const ConfigOptions &options) {
  return std::make_unique<ConfigurePass>(options);
}

} // namespace qopt
