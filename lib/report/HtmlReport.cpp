// The report as one page, with no script and nothing to fetch.

#include "lib/calibration/Table.h"
#include "lib/execution/Diagnostics.h"
#include "lib/report/Advice.h"
#include "lib/report/SearchPlot.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

using llvm::formatv;
using llvm::raw_ostream;
using llvm::StringRef;

namespace qopt {
namespace {

constexpr llvm::StringLiteral kPageHead = R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Quantization report</title>
<style>
:root { color-scheme: light dark; --line: #8884; --faint: #8882; --blue: #3b7dd8; --red: #d9534f }
body { font: 15px/1.45 system-ui, sans-serif; max-width: 76em; margin: 1.5em auto; padding: 0 1em }
h1 { font-size: 1.5em; margin: 0 } h2 { font-size: 1.1em; margin: 1.2em 0 .4em }
.top { display: flex; flex-wrap: wrap; gap: 0 3em } .top section { flex: 1 1 24em; min-width: 0 }
.scroll { overflow-x: auto } table { border-collapse: collapse; width: 100% }
th, td { padding: .3em .6em; border-bottom: 1px solid var(--line); text-align: right;
  white-space: nowrap; font-variant-numeric: tabular-nums }
thead th { white-space: normal; vertical-align: bottom }
th:first-child, .text { text-align: left; white-space: normal; overflow-wrap: anywhere; min-width: 8em }
tbody th { font-weight: normal } small { display: block; opacity: .7 }
code { background: var(--faint); padding: .1em .3em; border-radius: 3px; word-break: break-all }
ol { margin: 0; padding-left: 1.3em } li { margin-bottom: .4em } .missed { color: var(--red) }
.bar { height: 4px; background: var(--red) }
.ends { display: flex; justify-content: space-between; width: 192px }
svg { display: block; width: 192px; height: 32px }
svg path { fill: var(--blue) } svg rect { fill: var(--faint); stroke: var(--line) }
#search { width: 100%; max-width: 560px; height: auto } #search line { stroke: var(--line) }
#search text { fill: currentColor; font-size: 12px; text-anchor: middle }
#search .left { text-anchor: end; dominant-baseline: middle }
#search .goal { stroke: currentColor; stroke-dasharray: 5 4 }
#search circle { fill: var(--blue) } #search .chosen { fill: var(--red) }
</style></head><body><h1>Quantization report</h1>
)";

std::string escapeHtml(StringRef text) {
  std::string escaped;
  llvm::raw_string_ostream os(escaped);
  llvm::printHTMLEscaped(printable(getTableKey(text)), os);
  return escaped;
}

std::string formatReal(double value) {
  return formatv("{0}", llvm::format("%.3g", value));
}

std::string formatSqnrIfAny(std::optional<double> sqnrDb) {
  return sqnrDb ? formatSqnr(*sqnrDb) : "–";
}

void writeRow(raw_ostream &os, StringRef title, StringRef ofFloat,
              StringRef ofInt8, StringRef change = "") {
  os << formatv("<tr><th>{0}</th><td>{1}</td><td>{2}</td><td>{3}</td></tr>\n",
                title, ofFloat, ofInt8, change);
}

void writeComparison(raw_ostream &os, const Report &report) {
  os << "<section><h2>Float and int8</h2><table><thead><tr><td></td><th>Float"
        "</th><th>Int8</th><td></td></tr></thead><tbody>\n";
  writeRow(
      os, "Weights", formatBytes(report.floatBytes),
      formatBytes(report.int8Bytes),
      formatv("{0:P0} of the size",
              static_cast<double>(report.int8Bytes) /
                  static_cast<double>(std::max<uint64_t>(report.floatBytes, 1)))
          .str());
  if (const auto &ms = report.latencyMs)
    writeRow(os,
             formatv("Latency<small>of one batch; threads: {0}</small>",
                     report.threads)
                 .str(),
             formatReal(ms->ofFloat) + " ms", formatReal(ms->ofInt8) + " ms",
             formatv("{0:F2}× the speed", ms->ofFloat / ms->ofInt8).str());
  if (const auto &score = report.score)
    writeRow(os, report.hasOwnMetric ? "Metric" : "Top-1 accuracy",
             report.formatScore(score->ofFloat),
             report.formatScore(score->ofInt8));
  if (report.agreement)
    writeRow(os, "Same class as float", "100.0%",
             formatv("{0:P1}", *report.agreement).str());
  for (const Report::Output &output : report.outputs)
    writeRow(os, "SQNR at <code>" + escapeHtml(output.name) + "</code>",
             "exact", formatSqnr(output.sqnrDb));
  writeRow(os, "Layers in int8", "0",
           formatv("{0} of {1}", report.numInt8Layers, report.numLayers).str(),
           report.int8MacFraction
               ? formatv("{0:P1} of the work", *report.int8MacFraction).str()
               : "");
  os << "</tbody></table>";
  if (!report.outputs.empty())
    os << "<small>Accuracy is measured on " << report.describeSamples()
       << ".</small>";
  os << "</section>\n";
}

void writeAdvice(raw_ostream &os, const Report &report) {
  os << "<section><h2>What to try next</h2><ol>\n";
  for (const Advice &advice : advise(report)) {
    os << "<li>" << escapeHtml(advice.text);
    if (!advice.flags.empty())
      os << " <code>" << escapeHtml(advice.flags) << "</code>";
    os << "</li>\n";
  }
  os << "</ol></section>\n";
}

/// Counts are on a logarithmic scale, so that the tails show.
void writeHistogram(raw_ostream &os, const LayerFindings &layer) {
  if (layer.histogram.empty())
    return;
  auto bins = static_cast<double>(layer.histogram.size());
  os << formatv(R"(<svg viewBox="0 0 {0} 100" preserveAspectRatio="none" )"
                R"(role="img" aria-label="Histogram of the input">)",
                bins);
  if (const auto &held = layer.held)
    os << formatv(R"(<rect x="{0:F2}" width="{1:F2}" height="100" )"
                  R"(vector-effect="non-scaling-stroke"/>)",
                  (held->min - layer.span.min) / layer.span.getWidth() * bins,
                  held->getWidth() / layer.span.getWidth() * bins);
  double top =
      std::log1p(std::max<uint64_t>(*llvm::max_element(layer.histogram), 1));
  os << R"(<path d="M0 100)";
  for (uint64_t count : layer.histogram)
    os << formatv("V{0:F0}h1", 100 - 95 * std::log1p(count) / top);
  os << formatv(R"(V100z"/></svg><small class="ends"><span>{0}</span>)"
                "<span>{1}</span></small>",
                formatReal(layer.span.min), formatReal(layer.span.max));
}

void writePrecision(raw_ostream &os, const LayerFindings &layer) {
  if (layer.precision == Precision::PerRow ||
      layer.precision == Precision::TwoBytes)
    os << describe(layer.precision) << "<small>with 8-bit weights";
  else if (layer.precision == Precision::Words)
    os << describe(layer.precision) << "<small>summed in 32 bits";
  else if (!layer.floatReason.empty())
    os << (layer.weightBits == 8 ? "float, 8-bit weights" : "float")
       << "<small>" << escapeHtml(layer.floatReason);
  else if (layer.inputBits == 0)
    os << "int8<small>a table with a scale for each row";
  else if (layer.inputBits == 8 && layer.weightBits == 8)
    os << "int8<small>the default";
  else
    os << formatv("{0}-bit input, {1}-bit weights<small>as configured",
                  layer.inputBits, layer.weightBits);
  os << "</small>";
}

void writeLayers(raw_ostream &os, llvm::ArrayRef<LayerFindings> layers) {
  os << R"(<h2>Layers, worst first</h2><div class="scroll"><table id="layers"><thead><tr>
<th>Layer</th><th>At the outputs</th><th>Own SQNR</th><th>Accumulated SQNR</th>
<th class="text">Input</th><th>Chosen range</th><th>Clipped</th>
<th class="text">Precision</th></tr></thead><tbody>
)";
  for (const LayerFindings &layer : layers) {
    double share = layer.outputNoise / layers.front().outputNoise;
    os << formatv("<tr><th>{0}<small>{1}, {2:P1} of the work</small></th>",
                  escapeHtml(layer.name), layer.kind, layer.multiplyAddShare)
       << formatv(
              R"(<td>{0}<div class="bar" style="width: {1:P0}"></div></td>)",
              formatSqnr(-10 * std::log10(layer.outputNoise)),
              std::isnan(share) ? 0 : share)
       << formatv("<td>{0}</td><td>{1}</td><td>",
                  formatSqnrIfAny(layer.ownSqnrDb),
                  formatSqnrIfAny(layer.accumulatedSqnrDb));
    writeHistogram(os, layer);
    if (const auto &held = layer.held)
      os << formatv("</td><td>{0} to {1}</td><td>{2:P3}", formatReal(held->min),
                    formatReal(held->max), layer.clippedShare);
    else
      os << "</td><td>–</td><td>–";
    os << R"(</td><td class="text">)";
    writePrecision(os, layer);
    os << "</td></tr>\n";
  }
  os << R"(</tbody></table></div>
<p><small>SQNR is the ratio of signal to quantization noise; 3 dB more is half the noise. “At the
outputs” and “own” have only that layer in int8, even if it ends up in float, and are measured at the
model's outputs and at the layer's result. “Accumulated” is at its result in the finished model. A
histogram shows the layer's input on calibration samples, after equalization, without zeros and on a
logarithmic scale. The chosen range is shaded.</small></p>
)";
}

void writeFloatOps(raw_ostream &os, llvm::ArrayRef<Report::FloatOp> ops) {
  os << "<details><summary>Ops in float: " << ops.size()
     << R"(</summary><table><thead><tr><th>Result</th><th class="text">Op</th>)"
        R"(<th class="text">Reason</th></tr></thead><tbody>)";
  for (const Report::FloatOp &op : ops)
    os << formatv(R"(<tr><th>{0}</th><td class="text">{1}</td>)"
                  R"(<td class="text">{2}</td></tr>)"
                  "\n",
                  escapeHtml(op.name), op.kind, escapeHtml(op.reason));
  os << "</tbody></table></details>\n";
}

} // namespace

void Report::writeHtml(raw_ostream &os) const {
  os << kPageHead;
  if (tuning)
    os << (tuning->result.isMet ? "<p>" : R"(<p class="missed">)")
       << "The goal of " << describeGoal()
       << (tuning->result.isMet ? " is met: "
                                : " is missed. The best model has ")
       << describeFigures() << ".</p>\n";
  if (finetuned)
    os << "<p>Fine-tuning: " << llvm::join(describeFinetuning(), "; ")
       << ". The figures of each layer are from before it.</p>\n";
  os << R"(<div class="top">)";
  writeComparison(os, *this);
  writeAdvice(os, *this);
  os << "</div>\n";
  writeSearchPlot(os, *this);
  if (!layers.empty())
    writeLayers(os, layers);
  if (!floatOps.empty())
    writeFloatOps(os, floatOps);
  os << "</body></html>\n";
}

} // namespace qopt
