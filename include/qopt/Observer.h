// Calibration methods of your own. A shared library defines
// qoptRegisterObservers, and `--load-plugin` names it. It links to nothing.

#ifndef QOPT_OBSERVER_H
#define QOPT_OBSERVER_H

#include <cstddef>
#include <functional>
#include <memory>
#include <string>

namespace qopt {

/// Watches one tensor through calibration, and chooses its range. No method may
/// throw.
class Observer {
public:
  struct Range {
    float min, max;
  };

  virtual ~Observer() = default;

  /// The tensor's values for one batch, which last until the call returns.
  virtual void update(const float *values, size_t count) = 0;
  /// After the last batch: the finite range to keep.
  virtual Range getRange() const = 0;
};

class ObserverRegistry {
public:
  /// Makes the observer of the tensor with this name.
  using Factory = std::function<std::unique_ptr<Observer>(const std::string &)>;

  /// `name` is what `--observer` and the `observer` key call it.
  virtual void add(const std::string &name, Factory factory) = 0;

protected:
  ~ObserverRegistry() = default;
};

} // namespace qopt

extern "C" __attribute__((visibility("default"))) void
qoptRegisterObservers(qopt::ObserverRegistry &registry);

#endif // QOPT_OBSERVER_H
