#include "lib/tuning/Journal.h"

#include "lib/calibration/Json.h"
#include "lib/data/AtomicFile.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/MemoryBuffer.h"

#include <cfloat>

namespace json = llvm::json;

namespace qopt {
namespace {
constexpr int64_t kJournalVersion = 4;

struct SavedTrial {
  std::vector<uint64_t> layers, precisions, int8Weights;
  Figures figures;
  /// The judged and the assured SQNR.
  std::vector<double> verdict;
};

bool fromJSON(const json::Value &value, SavedTrial &saved, json::Path path) {
  json::ObjectMapper fields(value, path);
  Figures &figures = saved.figures;
  return fields && fields.map("layers", saved.layers) &&
         fields.map("precisions", saved.precisions) &&
         saved.precisions.size() == saved.layers.size() &&
         fields.map("verdict_db", saved.verdict) && saved.verdict.size() == 2 &&
         fields.mapOptional("int8_weights", saved.int8Weights) &&
         fields.mapOptional("assured_db", figures.outputAssuredDb) &&
         fields.map("sqnr_db", figures.sqnrDb) &&
         fields.map("score", figures.score) &&
         fields.map("agreement", figures.agreement);
}

/// JSON has no infinity, so the largest number stands for it.
json::Array toFiniteArray(llvm::ArrayRef<double> values) {
  return json::Array(llvm::map_range(values, [](double value) {
    return std::clamp(value, -DBL_MAX, DBL_MAX);
  }));
}

void restoreInfinities(std::vector<double> &values) {
  for (double &value : values)
    if (std::abs(value) == DBL_MAX)
      value *= 2;
}
} // namespace

llvm::Expected<Journal> Journal::open(std::string path,
                                      std::string fingerprint) {
  Journal journal{std::move(path), std::move(fingerprint)};
  if (journal.path.empty() || !llvm::sys::fs::exists(journal.path))
    return journal;
  auto refuse = [&](const llvm::Twine &cause) {
    return llvm::createStringError(
        "journal '" + journal.path + "': " + cause +
        "; remove it, or name another with --journal");
  };
  auto file = llvm::MemoryBuffer::getFile(journal.path);
  if (!file)
    return refuse(file.getError().message());
  llvm::Expected<json::Value> parsed = parseJson((*file)->getBuffer());
  if (!parsed)
    return refuse("not JSON: " + toString(parsed.takeError()));
  json::Path::Root root("the journal");
  json::ObjectMapper fields(*parsed, root);
  int64_t version = 0;
  std::string theirs;
  if (!fields || !fields.map("journal_version", version) ||
      !fields.map("fingerprint", theirs))
    return refuse(toString(root.getError()));
  if (version != kJournalVersion || theirs != journal.fingerprint)
    return journal;
  std::vector<SavedTrial> saved;
  std::vector<std::vector<double>> errors;
  if (!fields.map("errors", errors) || !fields.map("trials", saved))
    return refuse(toString(root.getError()));
  for (std::vector<double> &levels : errors) {
    restoreInfinities(levels);
    LayerNoise &noise = journal.errors.emplace_back();
    if (levels.size() != noise.belowFloat.size())
      return refuse("a layer's errors are incomplete");
    llvm::copy(levels, noise.belowFloat.begin());
  }
  for (auto &[layers, precisions, int8Weights, figures, verdict] : saved) {
    restoreInfinities(figures.sqnrDb);
    restoreInfinities(figures.outputAssuredDb);
    restoreInfinities(verdict);
    figures.judgedDb = verdict[0];
    figures.assuredDb = verdict[1];
    Choice choice;
    for (auto [layer, precision] : llvm::zip(layers, precisions))
      choice[layer] = static_cast<Precision>(precision);
    if (int8Weights.empty())
      journal.trials[choice] = figures;
    else
      journal.weightTrials[{choice, {int8Weights.begin(), int8Weights.end()}}] =
          figures;
  }
  return journal;
}

llvm::Error Journal::save() const {
  if (path.empty())
    return llvm::Error::success();
  json::Array saved;
  auto add = [&](const Choice &choice, const LayerSet &int8Weights,
                 const Figures &figures) {
    saved.push_back(json::Object{
        {"layers", json::Array(llvm::make_first_range(choice))},
        {"precisions", json::Array(llvm::map_range(choice,
                                                   [](auto raised) {
                                                     return static_cast<int>(
                                                         raised.second);
                                                   }))},
        {"int8_weights", json::Array(int8Weights)},
        {"assured_db", toFiniteArray(figures.outputAssuredDb)},
        {"verdict_db", toFiniteArray({figures.judgedDb, figures.assuredDb})},
        {"sqnr_db", toFiniteArray(figures.sqnrDb)},
        {"score", figures.score},
        {"agreement", figures.agreement}});
  };
  for (const auto &[choice, figures] : trials)
    add(choice, {}, figures);
  for (const auto &[choices, figures] : weightTrials)
    add(choices.first, choices.second, figures);
  json::Array noise(llvm::map_range(errors, [](const LayerNoise &layer) {
    return json::Value(toFiniteArray(layer.belowFloat));
  }));
  json::Value whole = json::Object{{"journal_version", kJournalVersion},
                                   {"fingerprint", fingerprint},
                                   {"errors", std::move(noise)},
                                   {"trials", std::move(saved)}};
  return writeAtomically(path, [&](llvm::raw_ostream &os) {
    os << whole << '\n';
    return llvm::Error::success();
  });
}

} // namespace qopt
