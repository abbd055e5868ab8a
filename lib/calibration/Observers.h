// The observers that plugins have registered.

#ifndef QOPT_LIB_CALIBRATION_OBSERVERS_H
#define QOPT_LIB_CALIBRATION_OBSERVERS_H

#include "qopt/Observer.h"

#include "llvm/Support/Error.h"

#include <map>

namespace qopt {

class Observers final : public ObserverRegistry {
public:
  /// The library stays loaded.
  llvm::Error loadPlugin(const std::string &path);
  void add(const std::string &name, Factory factory) override {
    factories[name] = std::move(factory);
  }

  llvm::Expected<std::unique_ptr<Observer>>
  create(llvm::StringRef name, const std::string &tensor) const;

private:
  std::map<std::string, Factory> factories;
};

} // namespace qopt

#endif // QOPT_LIB_CALIBRATION_OBSERVERS_H
