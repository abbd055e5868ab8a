// What a user could try next, given a report.

#ifndef QOPT_LIB_REPORT_ADVICE_H
#define QOPT_LIB_REPORT_ADVICE_H

#include "lib/report/Report.h"

namespace qopt {

struct Advice {
  std::string text;
  /// To add to the command, quoted for a shell. May be empty.
  std::string flags;
};

/// The most promising comes first.
std::vector<Advice> advise(const Report &report);

} // namespace qopt

#endif // QOPT_LIB_REPORT_ADVICE_H
