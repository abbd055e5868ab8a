// What the runtime throws. The C ABI turns it into a status.

#ifndef QOPT_LIB_RUNTIME_FAILURE_H
#define QOPT_LIB_RUNTIME_FAILURE_H

#include "qopt/runtime.h"

#include <stdexcept>
#include <string>

namespace qopt::runtime {

struct Failure : std::runtime_error {
  Failure(qopt_status status, const std::string &message)
      : std::runtime_error(message), status(status) {}

  qopt_status status;
};

} // namespace qopt::runtime

#endif // QOPT_LIB_RUNTIME_FAILURE_H
