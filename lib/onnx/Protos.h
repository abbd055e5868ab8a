// Small questions about ONNX's messages. Only for the files that call libonnx.

#ifndef QOPT_LIB_ONNX_PROTOS_H
#define QOPT_LIB_ONNX_PROTOS_H

#include "lib/onnx/Opsets.h"

#include "llvm/ADT/StringRef.h"

#include <algorithm>

namespace qopt::onnxio {

/// ONNX Runtime has this operator in the standard domain, where ONNX's checker
/// does not know it. So it is in `com.microsoft` until it is written.
constexpr llvm::StringLiteral kMisplacedOperator =
    "SimplifiedLayerNormalization";

template <typename List, typename Predicate>
void eraseIf(List *list, Predicate predicate) {
  list->erase(std::remove_if(list->begin(), list->end(), predicate),
              list->end());
}

inline std::string getOpType(const onnx::NodeProto &node) {
  return (isStandardDomain(node.domain()) ? "" : node.domain() + ".") +
         node.op_type();
}

inline std::string getName(const onnx::NodeProto &node) {
  return node.name().empty() && node.output_size() ? node.output(0)
                                                   : node.name();
}

/// Visits `node`, and then the nodes in its graphs.
template <typename Visit>
void walkNodes(onnx::NodeProto &node, const Visit &visit) {
  visit(node);
  for (onnx::AttributeProto &attribute : *node.mutable_attribute())
    if (attribute.has_g())
      for (onnx::NodeProto &inner : *attribute.mutable_g()->mutable_node())
        walkNodes(inner, visit);
}

/// Visits the names that `node` reads, in its graphs too.
template <typename Visit>
void walkReads(onnx::NodeProto &node, const Visit &visit) {
  walkNodes(node, [&](onnx::NodeProto &each) {
    for (std::string &input : *each.mutable_input())
      visit(input);
    for (onnx::AttributeProto &attribute : *each.mutable_attribute())
      if (attribute.has_g())
        for (onnx::ValueInfoProto &output :
             *attribute.mutable_g()->mutable_output())
          visit(*output.mutable_name());
  });
}

} // namespace qopt::onnxio

#endif // QOPT_LIB_ONNX_PROTOS_H
