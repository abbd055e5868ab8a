// The wheel's linker lies beside the library that holds this code.

#include "lib/aot/Link.h"

#include <dlfcn.h>
#include <filesystem>

static std::string findOwnFolder() {
  Dl_info self = {};
  dladdr(reinterpret_cast<void *>(&findOwnFolder), &self);
  std::error_code unused;
  return std::filesystem::canonical(self.dli_fname, unused).parent_path();
}
/// Found now, as the loader's path may be relative to the current folder.
static const std::string kOwnFolder = findOwnFolder();

std::string qopt::getLinkerFolder() { return kOwnFolder; }
