// A progress bar, drawn only on a terminal.

#ifndef QOPT_LIB_DATA_PROGRESS_H
#define QOPT_LIB_DATA_PROGRESS_H

#include "llvm/Support/raw_ostream.h"

#include <chrono>
#include <optional>

namespace qopt {

class ProgressBar {
public:
  explicit ProgressBar(llvm::StringRef label) : label(label) {}
  ProgressBar(const ProgressBar &) = delete;
  ProgressBar &operator=(const ProgressBar &) = delete;
  ~ProgressBar() { clear(); }

  /// Without a `total`, it only counts.
  void update(int64_t done, std::optional<int64_t> total) {
    auto now = std::chrono::steady_clock::now();
    if (!llvm::errs().is_displayed() || now - lastDrawn < kRedrawInterval)
      return;
    lastDrawn = now;
    llvm::errs() << label << ' ';
    if (total) {
      auto filled =
          static_cast<size_t>(kWidth * std::min(done, *total) / *total);
      llvm::errs() << '[' << std::string(filled, '#')
                   << std::string(kWidth - filled, '.') << "] " << done << '/'
                   << *total;
    } else {
      llvm::errs() << done;
    }
    // The cursor goes back to the start of the line, where `clear` erases it.
    llvm::errs() << '\r';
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
  std::chrono::steady_clock::time_point lastDrawn;
};

} // namespace qopt

#endif // QOPT_LIB_DATA_PROGRESS_H
