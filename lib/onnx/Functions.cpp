// libonnx inlines, but only numbers the names. So each node is tagged first,
// and then found again in a walk of the calls, which knows its path.

#include "lib/onnx/Functions.h"

#include "lib/onnx/Protos.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringSet.h"

#include <onnx/defs/schema.h>
#include <onnx/inliner/inliner.h>

#include <array>
#include <map>

using llvm::StringRef;
using onnx::AttributeProto;
using onnx::FunctionProto;
using onnx::NodeProto;

namespace qopt::onnxio {
namespace {

class NamePool {
public:
  void reserve(StringRef name) { suffixes.try_emplace(name, 0); }
  /// `stem`, or else `stem_1`, `stem_2` and so on.
  std::string take(const std::string &stem) {
    std::string name = stem;
    while (!suffixes.try_emplace(name, 0).second)
      name = stem + "_" + std::to_string(++suffixes[stem]);
    return name;
  }

private:
  llvm::StringMap<unsigned> suffixes;
};

/// A node as it should be named after inlining.
struct QualifiedNode {
  std::string tag, opType, name;
  std::vector<std::string> outputs;
};

/// Lists the nodes in the order in which the inliner gives them.
class CallWalker {
public:
  explicit CallWalker(const onnx::ModelProto &model) {
    for (const FunctionProto &function : model.functions())
      functions[{function.domain(), function.name(), function.overload()}] =
          &function;
    const onnx::GraphProto &graph = model.graph();
    for (const onnx::ValueInfoProto &input : graph.input())
      names.reserve(input.name());
    for (const onnx::TensorProto &tensor : graph.initializer())
      names.reserve(tensor.name());
    for (const NodeProto &node : graph.node()) {
      nodeNames.reserve(node.name());
      for (const std::string &output : node.output())
        names.reserve(output);
    }
    for (const NodeProto &node : graph.node())
      visit(node, "", {node.output().begin(), node.output().end()});
  }

  std::vector<QualifiedNode> nodes;

private:
  void visit(const NodeProto &node, const std::string &path,
             std::vector<std::string> outputs) {
    auto found =
        functions.find({node.domain(), node.op_type(), node.overload()});
    if (found == functions.end()) {
      nodes.push_back({node.doc_string(), node.op_type(),
                       path.empty() || node.name().empty()
                           ? node.name()
                           : nodeNames.take(path + node.name()),
                       std::move(outputs)});
      return;
    }
    const FunctionProto &callee = *found->second;
    std::string inner =
        paths.take(path + (node.name().empty() ? callee.name() : node.name())) +
        "/";
    // A result has the name that the caller gave it.
    llvm::StringMap<std::string> results;
    for (auto [formal, actual] : llvm::zip(callee.output(), outputs))
      results[formal] = actual;
    for (const NodeProto &member : callee.node()) {
      std::vector<std::string> qualified;
      for (const std::string &output : member.output()) {
        std::string result = results.lookup(output);
        qualified.push_back(output.empty() || !result.empty()
                                ? result
                                : names.take(inner + output));
      }
      visit(member, inner, std::move(qualified));
    }
  }

  std::map<std::array<StringRef, 3>, const FunctionProto *> functions;
  NamePool names, nodeNames, paths;
};

/// libonnx's inliner ignores the defaults of a function's attributes, so this
/// spells them out in the calls.
class DefaultBinder {
public:
  explicit DefaultBinder(onnx::ModelProto &model) {
    for (FunctionProto &function : *model.mutable_functions())
      callees[{function.domain(), function.name(), function.overload()}].body =
          &function;
    for (NodeProto &node : *model.mutable_graph()->mutable_node())
      bind(node, nullptr);
  }

private:
  /// The attribute `name` is the call's attribute `source`, or else `value`.
  struct Fallback {
    std::string name, source;
    const AttributeProto *value;
  };
  struct Callee {
    FunctionProto *body = nullptr;
    std::vector<Fallback> fallbacks;
    bool isBound = false;
  };

  template <typename Attributes>
  static auto *findAttribute(Attributes &attributes, StringRef name) {
    auto found = llvm::find_if(attributes, [&](const AttributeProto &each) {
      return each.name() == name;
    });
    return found == attributes.end() ? nullptr : &*found;
  }

  void bindBody(Callee &callee) {
    if (std::exchange(callee.isBound, true))
      return;
    for (const AttributeProto &value : callee.body->attribute_proto())
      callee.fallbacks.push_back({value.name(), value.name(), &value});
    for (NodeProto &node : *callee.body->mutable_node())
      bind(node, &callee);
  }

  /// Only the calls of `caller` show whether its attribute `source` is set. So
  /// it gets a new one, which they set to that or else to the default.
  static std::string defer(Callee &caller, const std::string &source,
                           const AttributeProto *value) {
    if (findAttribute(caller.body->attribute_proto(), source))
      return source;
    for (const Fallback &fallback : caller.fallbacks)
      if (fallback.source == source && fallback.value == value)
        return fallback.name;
    std::string name = source + "#" + std::to_string(caller.fallbacks.size());
    caller.body->add_attribute(name);
    caller.fallbacks.push_back({name, source, value});
    return name;
  }

  void bind(NodeProto &call, Callee *caller) {
    auto found = callees.find({call.domain(), call.op_type(), call.overload()});
    if (found == callees.end())
      return;
    bindBody(found->second);
    const auto written = call.attribute();
    for (const Fallback &fallback : found->second.fallbacks) {
      const AttributeProto *given = findAttribute(written, fallback.source);
      AttributeProto *bound =
          findAttribute(*call.mutable_attribute(), fallback.name);
      if (!bound)
        bound = call.add_attribute();
      *bound = given ? *given : *fallback.value;
      bound->set_name(fallback.name);
      if (caller && given && !given->ref_attr_name().empty())
        bound->set_ref_attr_name(
            defer(*caller, given->ref_attr_name(), fallback.value));
    }
  }

  std::map<std::array<StringRef, 3>, Callee> callees;
};

/// libonnx converts a function of another opset even if its operators are the
/// same in both, and then fails for want of types.
void adoptOpset(FunctionProto &function, const onnx::ModelProto &model) {
  auto isStandard = [](const auto &opset) {
    return isStandardDomain(opset.domain());
  };
  auto own = llvm::find_if(*function.mutable_opset_import(), isStandard);
  auto outer = llvm::find_if(model.opset_import(), isStandard);
  if (own == function.mutable_opset_import()->end() ||
      outer == model.opset_import().end())
    return;
  auto isSameInBoth = [&](const NodeProto &node) {
    auto findSchema = [&](int64_t version) {
      return onnx::OpSchemaRegistry::Schema(node.op_type(),
                                            static_cast<int>(version));
    };
    return !isStandardDomain(node.domain()) ||
           findSchema(own->version()) == findSchema(outer->version());
  };
  if (llvm::all_of(function.node(), isSameInBoth))
    own->set_version(outer->version());
}

/// To convert a function, libonnx looks for the types of its arguments, but not
/// among the initializers.
void declareInitializers(onnx::GraphProto &graph) {
  for (const onnx::TensorProto &tensor : graph.initializer()) {
    onnx::ValueInfoProto *value = graph.add_value_info();
    value->set_name(tensor.name());
    auto *type = value->mutable_type()->mutable_tensor_type();
    type->set_elem_type(tensor.data_type());
    onnx::TensorShapeProto *shape = type->mutable_shape();
    for (int64_t size : tensor.dims())
      shape->add_dim()->set_dim_value(size);
  }
}

} // namespace

llvm::StringMap<std::string>
inlineFunctions(onnx::ModelProto &model, llvm::ArrayRef<std::string> outputs) {
  int numTags = 0;
  auto tag = [&](NodeProto &node) {
    node.set_doc_string(std::to_string(numTags++));
  };
  llvm::for_each(*model.mutable_graph()->mutable_node(), tag);
  for (FunctionProto &function : *model.mutable_functions()) {
    llvm::for_each(*function.mutable_node(), tag);
    adoptOpset(function, model);
  }
  DefaultBinder binder(model);
  declareInitializers(*model.mutable_graph());
  std::vector<QualifiedNode> qualified = CallWalker(model).nodes;
  onnx::inliner::InlineLocalFunctions(model, /*convert_version=*/true);
  model.clear_functions();

  llvm::StringSet<> kept;
  for (const onnx::ValueInfoProto &output : model.graph().output())
    kept.insert(output.name());

  llvm::StringMap<std::string> aliases, renamed;
  auto next = qualified.begin();
  for (NodeProto &node : *model.mutable_graph()->mutable_node()) {
    walkReads(node, [&](std::string &input) {
      if (auto found = renamed.find(input); found != renamed.end())
        input = found->second;
    });
    // Converting a function's opset may add nodes, and drop some.
    if (node.doc_string().empty()) {
      if (next != qualified.end() && next->opType == "Upsample" &&
          node.op_type() == "Resize")
        node.set_name(next++->name);
      continue;
    }
    next = std::find_if(next, qualified.end(), [&](const QualifiedNode &each) {
      return each.tag == node.doc_string();
    });
    if (next == qualified.end())
      continue;
    if (!next->name.empty() && next->name != node.name())
      aliases.try_emplace(next->name,
                          std::exchange(*node.mutable_name(), next->name));
    for (auto [output, name] :
         llvm::zip(*node.mutable_output(), next->outputs)) {
      if (name.empty() || output.empty() || name == output ||
          kept.contains(output))
        continue;
      renamed[output] = name;
      aliases[name] = std::exchange(output, name);
    }
    ++next;
  }
  for (onnx::ValueInfoProto &value :
       *model.mutable_graph()->mutable_value_info())
    if (auto found = renamed.find(value.name()); found != renamed.end())
      value.set_name(found->second);
  for (StringRef output : outputs) {
    if (!renamed.contains(output))
      output.consume_front("+");
    auto found = renamed.find(output);
    if (found == renamed.end())
      continue;
    NodeProto *identity = model.mutable_graph()->add_node();
    identity->set_op_type("Identity");
    identity->add_input(found->second);
    identity->add_output(output.str());
    renamed.erase(found);
  }
  return aliases;
}

} // namespace qopt::onnxio
