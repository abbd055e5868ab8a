// A progress bar, drawn only on a terminal.

#ifndef QOPT_LIB_DRIVER_PROGRESS_H
#define QOPT_LIB_DRIVER_PROGRESS_H

#include "llvm/Support/raw_ostream.h"

#include <chrono>

namespace qopt {

class ProgressBar {
public:
  ProgressBar(llvm::StringRef label, int64_t total)
      : label(label), total(total) {}
  ProgressBar(const ProgressBar &) = delete;
  ProgressBar &operator=(const ProgressBar &) = delete;
  ~ProgressBar() { clear(); }

  void update(int64_t done) {
    auto now = std::chrono::steady_clock::now();
    if (!llvm::errs().is_displayed() || now - lastDrawn < kRedrawInterval)
      return;
    lastDrawn = now;
    auto filled = static_cast<size_t>(kWidth * done / total);
    // The cursor goes back to the start of the line, where `clear` erases it.
    llvm::errs() << label << " [" << std::string(filled, '#')
                 << std::string(kWidth - filled, '.') << "] " << done << '/'
                 << total << '\r';
  }

  /// Call before printing anything else.
  static void clear() {
    if (llvm::errs().is_displayed())
      llvm::errs() << "\033[K";
  }

private:
  static constexpr int64_t kWidth = 30;
  static constexpr std::chrono::milliseconds kRedrawInterval{100};

  llvm::StringRef label;
  int64_t total;
  std::chrono::steady_clock::time_point lastDrawn;
};

} // namespace qopt

#endif // QOPT_LIB_DRIVER_PROGRESS_H
