#include "lib/calibration/Renaming.h"

#include "dialects/qnn/Annotations.h"
#include "dialects/qnn/QnnOps.h"

using namespace mlir;

namespace qopt {

Renaming::Renaming(Operation *function) {
  qnn::forEachValue(function, [&](Value value) {
    auto slice = value.getDefiningOp<qnn::SliceOp>();
    if (StringAttr name = qnn::getTensorName(value);
        name && !(slice && slice.getOwnScale()))
      set(name, name);
  });
}

void Renaming::set(StringRef name, StringRef stored) {
  names[name] = stored.str();
}

std::string Renaming::apply(StringRef key) const {
  for (size_t end = key.size(); end != StringRef::npos;
       end = key.find_last_of("[,/_", end))
    if (auto found = names.find(key.take_front(end)); found != names.end())
      return found->second.empty() ? "" : found->second + key.substr(end).str();
  return key.str();
}

} // namespace qopt
