#include "lib/execution/Diagnostics.h"

#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace qopt {

std::string printable(StringRef text) {
  std::string result;
  for (unsigned char byte : text) {
    if (byte < ' ' || byte == 0x7F)
      result += "\\x" + llvm::utohexstr(byte, /*LowerCase=*/true, 2);
    else
      result += static_cast<char>(byte);
  }
  return result;
}

} // namespace qopt
