#include "dialects/qnn/Limits.h"

#include "dialects/qnn/QnnInterfaces.h"

#include "mlir/Bytecode/BytecodeReader.h"

#include <cmath>

using namespace mlir;

namespace qopt::qnn {

std::string describeExcess(ArrayRef<int64_t> shape) {
  if (shape.size() > kMaxRank)
    return "rank " + std::to_string(shape.size()) + ", above the limit of " +
           std::to_string(kMaxRank);
  if (countElements(shape) > std::ldexp(1.0, kMaxElementsLog2))
    return "the shape " + formatShape(shape) + ", above the limit of 2^" +
           std::to_string(kMaxElementsLog2) + " elements";
  return "";
}

static bool nestsTooDeep(StringRef text) {
  int depth = 0;
  for (size_t i = 0; i < text.size() && depth <= kMaxNesting; ++i) {
    if (text[i] == '"')
      for (++i; i < text.size() && text[i] != '"'; ++i)
        i += text[i] == '\\';
    else if (text.substr(i).starts_with("//"))
      i = std::min(text.find('\n', i), text.size());
    else if (text.substr(i).starts_with("->"))
      ++i;
    else if (StringRef("([{<").contains(text[i]))
      ++depth;
    else if (StringRef(")]}>").contains(text[i]))
      --depth;
  }
  return depth > kMaxNesting;
}

llvm::Error checkNesting(llvm::MemoryBufferRef file) {
  if (isBytecode(file) || !nestsTooDeep(file.getBuffer()))
    return llvm::Error::success();
  return llvm::createStringError("'" + file.getBufferIdentifier() +
                                 "' nests brackets deeper than the limit of " +
                                 Twine(kMaxNesting));
}

} // namespace qopt::qnn
