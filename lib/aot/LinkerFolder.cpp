#include "lib/aot/Link.h"

std::string qopt::getLinkerFolder() { return QOPT_LLVM_TOOLS_DIR; }
