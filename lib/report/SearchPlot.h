// The search's trials, as a plot of accuracy against time.

#ifndef QOPT_LIB_REPORT_SEARCHPLOT_H
#define QOPT_LIB_REPORT_SEARCHPLOT_H

#include "lib/report/Report.h"

namespace qopt {

/// A section of the page, or nothing if the report has under two trials.
void writeSearchPlot(llvm::raw_ostream &os, const Report &report);

} // namespace qopt

#endif // QOPT_LIB_REPORT_SEARCHPLOT_H
