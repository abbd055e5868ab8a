#include "lib/calibration/Observers.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/DynamicLibrary.h"

#include <filesystem>

namespace qopt {

llvm::Error Observers::loadPlugin(const std::string &path) {
  std::string cause;
  // With no folder in its name, it would be looked for among the system's.
  auto library = llvm::sys::DynamicLibrary::getPermanentLibrary(
      (std::filesystem::path(".") / path).c_str(), &cause);
  if (!library.isValid())
    return llvm::createStringError("cannot load the plugin '" + path +
                                   "': " + cause);
  void *entry = library.getAddressOfSymbol("qoptRegisterObservers");
  if (!entry)
    return llvm::createStringError("the plugin '" + path +
                                   "' does not define qoptRegisterObservers");
  reinterpret_cast<decltype(&qoptRegisterObservers)>(entry)(*this);
  return llvm::Error::success();
}

llvm::Expected<std::unique_ptr<Observer>>
Observers::create(llvm::StringRef name, const std::string &tensor) const {
  auto found = factories.find(name.str());
  if (found == factories.end())
    return llvm::createStringError(
        "there is no observer '" + name + "'; " +
        (factories.empty()
             ? "give its library with --load-plugin"
             : "the plugins have " +
                   llvm::join(llvm::make_first_range(factories), ", ")));
  if (std::unique_ptr<Observer> observer = found->second(tensor))
    return observer;
  return llvm::createStringError("the plugin made no observer '" + name +
                                 "' for tensor '" + tensor + "'");
}

} // namespace qopt
