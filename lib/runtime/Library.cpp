#include "lib/runtime/Library.h"

#include "lib/runtime/CpuFeatures.h"
#include "lib/runtime/Failure.h"

#include <cerrno>
#include <cstring>
#include <dlfcn.h>
#include <elf.h>
#include <fstream>
#include <sstream>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <system_error>
#include <unistd.h>

namespace qopt::runtime {

static bool cpuSupports(const std::string &feature) {
#ifdef __aarch64__
  return feature == "dotprod" && (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
#else
  // Linux lends the matrix registers only to a process that asks.
  constexpr int kRequestPermission = 0x1023, kTileData = 18;
  if (feature == "amx-tile" &&
      syscall(SYS_arch_prctl, kRequestPermission, kTileData) != 0)
    return false;
#define QOPT_TEST_FEATURE(name)                                                \
  if (feature == (name))                                                       \
    return __builtin_cpu_supports(name);
  QOPT_FOR_EACH_CPU_FEATURE(QOPT_TEST_FEATURE)
#undef QOPT_TEST_FEATURE
  return false;
#endif
}

static void checkCompatible(const Image &image) {
  if (image.abiVersion < 1 || image.abiVersion > kNewestImageVersion)
    throw Failure(QOPT_ERROR_INCOMPATIBLE,
                  "the library has ABI version " +
                      std::to_string(image.abiVersion) +
                      ", but this runtime reads up to version " +
                      std::to_string(kNewestImageVersion) +
                      "; use the runtime of the qopt that compiled it");
  std::string needed, missing;
  std::istringstream features(image.cpuFeatures);
  for (std::string feature; features >> feature;) {
    needed += (needed.empty() ? "" : ", ") + feature;
    if (!cpuSupports(feature))
      missing += (missing.empty() ? "" : ", ") + feature;
  }
  if (!missing.empty())
    throw Failure(QOPT_ERROR_INCOMPATIBLE,
                  std::string("the library was compiled for '") + image.cpu +
                      "', and this processor lacks " + missing + " (it needs " +
                      needed + "); compile it with another --cpu");
}

Library openLinkedLibrary(const Image &image, BackendLoader loadBackend) {
  checkCompatible(image);
  auto model = std::make_shared<Model>();
  model->program = image.program;
  model->sizes = image.abiVersion >= 3 ? image.sizes : nullptr;
  model->backend = image.usesOneDnn ? loadBackend() : nullptr;
  model->isMapped = true;
  Library library{&image, std::move(model),
                  image.abiVersion >= 5 ? image.script : nullptr};
  for (int64_t i = 0; library.script && i < library.script->numStages; ++i)
    library.stages.push_back(
        openLinkedLibrary(*library.script->stages[i], loadBackend));
  return library;
}

/// dlopen maps a truncated file without complaint, and reading it then crashes.
static struct stat checkFile(const std::string &path) {
  auto refuse = [](const std::string &cause) {
    return Failure(QOPT_ERROR_FILE, cause);
  };
  struct stat status = {};
  if (stat(path.c_str(), &status) != 0)
    throw refuse(std::generic_category().message(errno));
  if (!S_ISREG(status.st_mode))
    throw refuse("not a regular file");
  std::ifstream file(path, std::ios::binary);
  if (!file)
    throw refuse(std::generic_category().message(errno));
  Elf64_Ehdr header = {};
  file.read(reinterpret_cast<char *>(&header), sizeof(header));
  if (std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
    throw refuse("not a shared library; qopt-compile writes one from a model");
#ifdef __aarch64__
  constexpr int kMachine = EM_AARCH64;
#else
  constexpr int kMachine = EM_X86_64;
#endif
  if (file && header.e_machine != kMachine)
    throw Failure(QOPT_ERROR_INCOMPATIBLE,
                  "the library is for another kind of processor; compile it "
                  "with another --cpu");
  // The table of sections comes last.
  if (!file || header.e_shoff + uint64_t{header.e_shnum} * header.e_shentsize >
                   static_cast<uint64_t>(status.st_size))
    throw refuse("the file is truncated");
  return status;
}

/// Given a name that it has open, dlopen returns the old library even if the
/// file has been replaced. So this spells the file's identity into its path,
/// in steps that lead nowhere.
static std::string spellUniquely(const std::string &path,
                                 const struct stat &status) {
  std::string spelling = path[0] == '/' ? "/" : "./";
  for (uint64_t number : {status.st_dev, status.st_ino})
    for (int bit = 0; bit < 64; ++bit)
      spelling += (number >> bit & 1) != 0 ? "./" : "/";
  return spelling + path;
}

static Library loadFile(const std::string &path, BackendLoader loadBackend) {
  std::string spelling = spellUniquely(path, checkFile(path));
  void *handle = dlopen(spelling.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!handle) {
    std::string cause = dlerror();
    if (cause.rfind(spelling + ": ", 0) == 0)
      cause.erase(0, spelling.size() + 2);
    throw Failure(QOPT_ERROR_FILE, cause);
  }
  std::shared_ptr<void> owner(handle, dlclose);
  const auto *image = static_cast<const Image *>(dlsym(handle, kImageSymbol));
  if (!image)
    throw Failure(QOPT_ERROR_FILE, "not a library that qopt-compile wrote");
  Library library = openLinkedLibrary(*image, loadBackend);
  for (Library &stage : library.stages)
    stage.model->owner = owner;
  library.model->owner = std::move(owner);
  return library;
}

Library loadLibrary(const std::string &path, BackendLoader loadBackend) {
  try {
    return loadFile(path, loadBackend);
  } catch (const Failure &failure) {
    throw Failure(failure.status,
                  "cannot load '" + path + "': " + failure.what());
  }
}

} // namespace qopt::runtime
