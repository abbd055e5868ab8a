// Measures what this machine can do at best, on the current number of threads.

#ifndef QOPT_LIB_REPORT_PEAKS_H
#define QOPT_LIB_REPORT_PEAKS_H

#include "lib/execution/Processor.h"

namespace qopt {

/// Int8 multiply-adds a second, with operands in registers.
double measureMultiplyAddRate(const Processor &host);

/// Bytes read and written a second, by copies within a buffer of that size.
double measureCopyRate(int64_t bytes);

} // namespace qopt

#endif // QOPT_LIB_REPORT_PEAKS_H
