// libzip's errors, as lower-case text.

#ifndef QOPT_LIB_DATA_ZIPERROR_H
#define QOPT_LIB_DATA_ZIPERROR_H

#include "llvm/ADT/StringRef.h"

#include <zip.h>

namespace qopt {

inline std::string describeZipError(zip_error_t *error) {
  return llvm::StringRef(zip_error_strerror(error)).lower();
}

inline std::string describeZipError(int code) {
  zip_error_t error;
  zip_error_init_with_code(&error, code);
  std::string text = describeZipError(&error);
  zip_error_fini(&error);
  return text;
}

} // namespace qopt

#endif // QOPT_LIB_DATA_ZIPERROR_H
