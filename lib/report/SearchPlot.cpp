#include "lib/report/SearchPlot.h"

#include "llvm/Support/FormatVariadic.h"

using llvm::formatv;
using llvm::raw_ostream;

namespace qopt {
namespace {

/// The plot's frame, within a picture of 560 by 260.
constexpr double kLeft = 64, kRight = 548, kTop = 12, kBottom = 216;

/// Places values between two coordinates, with round numbers at both ends.
class Scale {
public:
  Scale(llvm::ArrayRef<double> values, double from, double to)
      : from(from), to(to) {
    constexpr double kMostSteps = 6;
    double least = *llvm::min_element(values),
           most = *llvm::max_element(values);
    double wanted = (most > least ? most - least : 1) / kMostSteps;
    step = std::pow(10, std::floor(std::log10(wanted)));
    step *= wanted > 5 * step ? 10 : wanted > 2 * step ? 5 : 2;
    first = std::floor(least / step) * step;
    numSteps = std::max(1, static_cast<int>(std::ceil((most - first) / step)));
  }

  double place(double value) const {
    return from + (to - from) * (value - first) / (step * numSteps);
  }
  llvm::SmallVector<double> listTicks() const {
    return llvm::map_to_vector(llvm::seq(numSteps + 1),
                               [&](int i) { return first + step * i; });
  }

private:
  double from, to, first, step;
  int numSteps;
};

void writeGrid(raw_ostream &os, const Scale &x, const Scale &y) {
  for (double tick : x.listTicks())
    os << formatv(R"(<line x1="{0:F1}" x2="{0:F1}" y1="{1}" y2="{2}"/>)"
                  R"svg(<text x="{0:F1}" y="{3}">{4}</text>)svg",
                  x.place(tick), kTop, kBottom, kBottom + 16,
                  llvm::format("%.4g", tick));
  for (double tick : y.listTicks())
    os << formatv(R"(<line x1="{1}" x2="{2}" y1="{0:F1}" y2="{0:F1}"/>)"
                  R"(<text class="left" x="{3}" y="{0:F1}">{4}</text>)",
                  y.place(tick), kLeft, kRight, kLeft - 8,
                  llvm::format("%.4g", tick));
}

} // namespace

void writeSearchPlot(raw_ostream &os, const Report &report) {
  if (!report.tuning)
    return;
  const Goal &goal = report.tuning->goal;
  double unit = goal.minScore && !report.hasOwnMetric ? 100 : 1;
  auto getAccuracy = [&](const SearchPoint &point) {
    return goal.minScore ? unit * point.figures.score.value_or(NAN)
                         : point.figures.judgedDb;
  };
  double wanted =
      goal.minScore ? unit * *goal.minScore : goal.minSqnrDb.value_or(0);
  auto points = llvm::filter_to_vector<0>(
      report.tuning->result.points, [&](const SearchPoint &point) {
        return std::isfinite(getAccuracy(point));
      });
  if (points.size() < 2 || !std::isfinite(wanted))
    return;
  auto times = llvm::map_to_vector(
      points, [](const SearchPoint &point) { return 1 + point.cost; });
  auto accuracies = llvm::map_to_vector(points, getAccuracy);
  accuracies.push_back(wanted);
  Scale x(times, kLeft, kRight), y(accuracies, kBottom, kTop);

  os << R"(<h2>The search</h2><svg id="search" viewBox="0 0 560 260" )"
        R"(role="img" aria-label="Accuracy against time, for each trial">)";
  writeGrid(os, x, y);
  os << formatv(
            R"(<line class="goal" x1="{1}" x2="{2}" y1="{0:F1}" y2="{0:F1}"/>)",
            y.place(wanted), kLeft, kRight)
     << R"(<text x="306" y="254">Estimated time, as a multiple of the first )"
        R"svg(trial's</text><text transform="translate(14 114) rotate(-90)">)svg"
     << (!goal.minScore        ? "SQNR of the worst output, dB"
         : report.hasOwnMetric ? "Metric"
                               : "Top-1 accuracy, %")
     << "</text>\n";
  for (auto [point, time, accuracy] : llvm::zip(points, times, accuracies))
    os << formatv(
        R"(<circle{0} cx="{1:F1}" cy="{2:F1}" r="{3}"><title>)"
        "{4} at {5:F2}× the time; raised layers: {6}</title></circle>\n",
        point.isChosen ? R"( class="chosen")" : "", x.place(time),
        y.place(accuracy), point.isChosen ? 6 : 4,
        goal.minScore ? report.formatScore(accuracy / unit)
                      : formatSqnr(accuracy),
        time, point.numRaised);
  os << "</svg><p><small>Each dot is a model that the search measured, and the "
        "red one is the chosen model. The dashed line is the goal; a model "
        "just above it may lack the margin for other samples. Times come from "
        "a model of the kernels.</small></p>\n";
}

} // namespace qopt
