#include "dialects/qnn/Conditions.h"

using namespace mlir;

namespace qopt::qnn {

ConditionList::ConditionList(Operation *function) : function(function) {
  auto old = function->getAttrOfType<ArrayAttr>(kRefusalsAttr);
  std::optional<Sizes> known = readSizes(function->getAttr(kConditionsAttr));
  if (old && known)
    for (auto [size, text] :
         llvm::zip(*known, old.getAsValueRange<StringAttr>()))
      add(size, text);
}

void ConditionList::add(const Size &size, const Twine &refusal) {
  if (size.isNeverNegative() || !seen.insert(size.str()).second)
    return;
  sizes.push_back(size);
  refusals.push_back(StringAttr::get(function->getContext(), refusal));
}

void ConditionList::save() {
  MLIRContext *context = function->getContext();
  function->setAttr(kConditionsAttr, writeSizes(context, sizes));
  function->setAttr(kRefusalsAttr, ArrayAttr::get(context, refusals));
}

} // namespace qopt::qnn
