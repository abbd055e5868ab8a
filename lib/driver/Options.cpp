#include "lib/driver/Options.h"

#include "lib/runtime/Threads.h"
#include "passes/gpu/Architecture.h"
#include "passes/lower/Passes.h"

#include "llvm/ADT/StringExtras.h"

using llvm::Error;
using llvm::StringRef;
namespace cl = llvm::cl;

namespace qopt {
namespace {
using Kind = Option::Kind;

Error expect(bool holds, const llvm::Twine &form) {
  return holds ? Error::success() : llvm::createStringError(form);
}

Error parseCount(StringRef value, int min, int max, int &number) {
  return expect(llvm::to_integer(value, number, 10) && number >= min &&
                    number <= max,
                "from " + llvm::Twine(min) + " to " + llvm::Twine(max));
}

// Each `field` takes the settings, and returns a reference into them.
#define QOPT_FIELD(path) [](Settings &s) -> auto & { return s.path; }

template <typename Field>
Option flag(Step step, StringRef name, Field field, StringRef help) {
  return {
      step, name, Kind::Flag, "", help, {}, [=](Settings &s, StringRef value) {
        field(s) = value == "true";
        return expect(field(s) || value == "false", "true or false");
      }};
}

template <typename Field>
Option count(Step step, StringRef name, StringRef valueName, Field field,
             int min, int max, StringRef help) {
  return {step,
          name,
          Kind::Count,
          valueName,
          help,
          {},
          [=](Settings &s, StringRef value) {
            return parseCount(value, min, max, field(s));
          }};
}

template <typename Field>
Option number(Step step, StringRef name, StringRef valueName, Field field,
              int min, int max, StringRef help) {
  return {step,
          name,
          Kind::Number,
          valueName,
          help,
          {},
          [=](Settings &s, StringRef value) {
            double real = 0;
            bool fits = llvm::to_float(value, real) && !value.empty() &&
                        real >= min && real <= max;
            field(s) = real;
            return expect(fits, "a number from " + llvm::Twine(min) + " to " +
                                    llvm::Twine(max));
          }};
}

template <typename Field>
Option names(Step step, StringRef name, StringRef valueName, Field field,
             StringRef help) {
  return {step,
          name,
          Kind::Names,
          valueName,
          help,
          {},
          [=](Settings &s, StringRef value) {
            field(s).push_back(value.str());
            return Error::success();
          }};
}

template <typename Field>
Option text(Step step, StringRef name, Kind kind, StringRef valueName,
            Field field, StringRef help) {
  return {
      step, name, kind, valueName, help, {}, [=](Settings &s, StringRef value) {
        field(s) = value.str();
        return expect(!value.empty(), "a name");
      }};
}

template <typename Field>
Option numbers(Step step, StringRef name, StringRef valueName, Field field,
               StringRef help) {
  return {step,
          name,
          Kind::Numbers,
          valueName,
          help,
          {},
          [=](Settings &s, StringRef value) {
            return expect(llvm::to_float(value, field(s).emplace_back()),
                          "numbers");
          }};
}

std::string listChoices(llvm::ArrayRef<Option::Choice> choices) {
  return llvm::join(
      llvm::map_range(choices,
                      [](const Option::Choice &one) { return one.name; }),
      " or ");
}

/// Receives a `cl::values` list, which a pass's option may share.
struct ChoiceList {
  ChoiceList &getParser() { return *this; }
  void addLiteralOption(StringRef name, int value, StringRef help) {
    choices.push_back({name, help});
    values[name] = value;
  }

  std::vector<Option::Choice> choices;
  llvm::StringMap<int> values;
};

template <typename Enum, typename Field>
Option choice(Step step, StringRef name, Field field, StringRef help,
              const cl::ValuesClass &values) {
  ChoiceList list;
  values.apply(list);
  return {step,
          name,
          Kind::Choice,
          "",
          help,
          list.choices,
          [=](Settings &s, StringRef value) {
            field(s) = static_cast<Enum>(list.values.lookup(value));
            return expect(list.values.contains(value),
                          listChoices(list.choices));
          }};
}

/// Reads "1..8x?x3".
std::optional<ShapeRange> parseRange(StringRef text) {
  ShapeRange range;
  if (text == "scalar")
    return range;
  for (StringRef part : llvm::split(text, 'x')) {
    auto [low, high] =
        part.contains("..") ? part.split("..") : std::pair(part, part);
    int64_t least = kAnySize, most = kAnySize;
    if (part != "?" &&
        (low.getAsInteger(10, least) || high.getAsInteger(10, most) ||
         least < 0 || most < least))
      return std::nullopt;
    range.least.push_back(least);
    range.most.push_back(most);
  }
  return range;
}

Error parseNamedShape(Settings &settings, StringRef value) {
  auto [name, dims] = value.rsplit('=');
  std::optional<ShapeRange> range = parseRange(dims);
  if (range &&
      (dims.contains("..") || name.find_first_of("*?") != StringRef::npos))
    settings.import.shapeRanges.emplace_back(name, *range);
  else if (std::optional<llvm::SmallVector<int64_t>> shape = parseShape(dims))
    settings.import.inputShapes[name] = *shape;
  return expect(range.has_value(), "like name=1x3x224x224");
}

Error parseNamedDim(Settings &settings, StringRef value) {
  auto [name, size] = value.rsplit('=');
  std::optional<ShapeRange> range = parseRange(size);
  bool isValid = range && range->least.size() == 1 && !name.empty();
  if (isValid)
    settings.import.dimRanges.emplace_back(name, *range);
  return expect(isValid, "like sequence=128 or sequence=1..512");
}

Option getGpuArchOption() {
  std::vector<Option::Choice> choices;
  for (const simt::Architecture &architecture : simt::kArchitectures)
    choices.push_back({architecture.name, architecture.example});
  return {
      Step::Lower,
      "gpu-arch",
      Kind::Choice,
      "",
      "The oldest GPU to run on (default: this one to run, or sm_80 to save)",
      choices,
      [=](Settings &s, StringRef value) {
        const simt::Architecture *found = simt::findArchitecture(value);
        if (found)
          s.gpuArch = found->name;
        return expect(found, listChoices(choices));
      }};
}

/// The option that sets a key of the recipe.
Option getKeyOption(const qnn::RecipeKey &key) {
  using KeyKind = qnn::RecipeKey::Kind;
  Option option{Step::Quantize, key.option, Kind::Text, key.valueName,
                key.help,       {},         nullptr};
  auto field = [&key](Settings &s) -> auto & {
    return s.config.keys[key.name.str()];
  };
  switch (key.kind) {
  case KeyKind::Text:
    return text(option.step, option.name, Kind::Text, key.valueName, field,
                key.help);
  case KeyKind::Flag:
    option.kind = Kind::Flag;
    option.parse = [=](Settings &s, StringRef value) {
      field(s) = value == "true" ? value : "";
      return expect(value == "true" || value == "false", "true or false");
    };
    break;
  case KeyKind::Count:
    option.kind = Kind::Count;
    option.parse = [=, &key](Settings &s, StringRef value) {
      int number = 0;
      Error error = parseCount(value, key.min, key.max, number);
      field(s) = std::to_string(number);
      return error;
    };
    break;
  case KeyKind::Choice:
    option.kind = Kind::Choice;
    option.choices = key.choices;
    option.parse = [=, &key](Settings &s, StringRef value) {
      field(s) = value;
      auto isChosen = [&](const Option::Choice &one) {
        return one.name == value;
      };
      return expect(llvm::any_of(key.choices, isChosen),
                    listChoices(key.choices));
    };
    break;
  }
  return option;
}

/// Those that set a key of the recipe come from its table instead.
std::vector<Option> getOwnOptions() {
  return {
      {Step::Load,
       "shape",
       Kind::Shapes,
       "name=1x3x224x224",
       "Fix the open dimensions of the inputs that a name or glob matches, or "
       "give a library ranges: 1..8x1..128",
       {},
       parseNamedShape},
      {Step::Load,
       "dim",
       Kind::Dims,
       "name=1..512",
       "The same for each dimension that the model names so",
       {},
       parseNamedDim},
      names(Step::Load, "inputs", "name,...", QOPT_FIELD(import.inputs),
            "Cut an ONNX graph at these tensors, which become inputs"),
      names(Step::Load, "outputs", "name,...", QOPT_FIELD(import.outputs),
            "Cut the graph at these tensors; +name adds one to the outputs"),

      numbers(Step::ReadImages, "mean", "r,g,b", QOPT_FIELD(images.mean),
              "Subtract this from pixel values of 0 to 255"),
      numbers(Step::ReadImages, "std", "r,g,b", QOPT_FIELD(images.std),
              "Then divide by this"),
      choice<ResizeMode>(
          Step::ReadImages, "resize", QOPT_FIELD(images.resize),
          "How an image gets the input's size",
          cl::values(
              clEnumValN(ResizeMode::Fit, "fit",
                         "Scale, then crop the centre (default)"),
              clEnumValN(ResizeMode::Crop, "crop", "Crop the centre"),
              clEnumValN(ResizeMode::Stretch, "stretch", "Scale each side"))),
      flag(Step::ReadImages, "bgr", QOPT_FIELD(images.bgr),
           "Order the channels, --mean and --std as b,g,r"),

      text(Step::Quantize, "table", Kind::Path, "file.json", QOPT_FIELD(table),
           "Write the calibration table or, without samples, read it"),
      names(Step::Quantize, "merge-tables", "a.json,...", QOPT_FIELD(shards),
            "Calibrate from the tables of shards of the samples"),
      text(Step::Quantize, "config", Kind::Path, "file.toml",
           QOPT_FIELD(config.config),
           "Settings for the model, and rules for its layers and tensors"),
      names(Step::Quantize, "load-plugin", "file.so,...", QOPT_FIELD(plugins),
            "Libraries that register observers"),
      names(Step::Quantize, "exclude", "name,...", QOPT_FIELD(config.exclude),
            "Keep these nodes or tensors in float; globs work"),
      names(Step::Quantize, "exclude-ops", "type,...",
            QOPT_FIELD(config.excludeOps), "Keep ops of these types in float"),
      number(Step::Quantize, "min-sqnr", "dB", QOPT_FIELD(minSqnr), 0, 200,
             "Raise layers until every output has this SQNR (default: 20, "
             "or 10 with under 8 bits or integer-only; 0 rounds every layer)"),
      number(Step::Quantize, "max-drop", "percent", QOPT_FIELD(maxDrop), 0, 100,
             "Or until no more than this part of the float accuracy is lost"),
      number(Step::Quantize, "max-kl", "nats", QOPT_FIELD(maxKl), 0, 100,
             "Or until a language model's KL divergence is at most this "
             "(default: 0.01, or 0.2 with 4 bits)"),
      count(Step::Quantize, "max-trials", "count", QOPT_FIELD(maxTrials), 1,
            INT_MAX, "Models to try for the goal (default: 100)"),
      number(Step::Quantize, "max-time", "seconds", QOPT_FIELD(maxTime), 0,
             100000000, "Start no new trial this long after the start"),
      text(Step::Quantize, "journal", Kind::Path, "file.json",
           QOPT_FIELD(journal),
           "Where a search keeps its progress, to resume from"),
      choice<Finetuning>(Step::Quantize, "finetune", QOPT_FIELD(finetune),
                         "Train the weights to give the float model's results",
                         getFinetuningValues()),
      count(Step::Quantize, "finetune-steps", "count",
            QOPT_FIELD(finetuneSteps), 1, INT_MAX,
            "Steps for each block of layers (default: 1000)"),
      count(Step::Quantize, "seed", "number", QOPT_FIELD(seed), 0, INT_MAX,
            "Decides the order in which fine-tuning sees the samples"),
      flag(Step::Quantize, "power-of-two", QOPT_FIELD(powerOfTwo),
           "With --finetune tqt: make the scales powers of two"),
      flag(Step::Quantize, "freeze-activations", QOPT_FIELD(freezeActivations),
           "Let fine-tuning keep the scales of activations as calibrated"),
      text(Step::Quantize, "checkpoint", Kind::Path, "file.npz",
           QOPT_FIELD(checkpoint),
           "Where fine-tuning keeps its state, to resume from"),
      text(Step::Quantize, "save-config", Kind::Path, "file.toml",
           QOPT_FIELD(savedConfig),
           "Write a configuration that gives this model again"),
      text(Step::Quantize, "report", Kind::Path, "file.html|file.json",
           QOPT_FIELD(report),
           "Write a page on each layer's noise, or the summary as JSON"),

      flag(Step::SaveOnnx, "external-data", QOPT_FIELD(externalData),
           "Put an ONNX model's weights in a .data file, even below 2 GB"),
      choice<Target>(
          Step::Lower, "target", QOPT_FIELD(target), "What runs the layers",
          cl::values(
              clEnumValN(
                  Target::OneDnn, "onednn",
                  "The fastest of oneDNN's and generated kernels (default)"),
              clEnumValN(
                  Target::Llvm, "llvm",
                  "Generated code only, with each op rounded as specified"),
              clEnumValN(Target::Cuda, "cuda",
                         "Generated kernels on an NVIDIA GPU"))),
      getGpuArchOption(),
      text(Step::Lower, "gpu-tiles", Kind::Path, "file.txt",
           QOPT_FIELD(gpuTiles), "Use the tiles that qopt-run --tune chose"),
      count(Step::Lower, "gpu-tile-rank", "count", QOPT_FIELD(gpuTileRank), 0,
            INT_MAX,
            "Pass over this many of each layer's best estimated tiles"),
      count(Step::Run, "device", "number", QOPT_FIELD(device), 0, INT_MAX,
            "The GPU to run on, in CUDA's order (default: 0)"),
      text(Step::SaveLibrary, "cpu", Kind::Text, "name", QOPT_FIELD(cpu),
           "The oldest processor to run on, such as x86-64-v3 (default: this "
           "one)"),
      flag(Step::SaveLibrary, "state", QOPT_FIELD(keepsState),
           "Keep a decoder's key/value cache in a qopt_state"),
      count(Step::Compute, "threads", "count", QOPT_FIELD(threads), 1,
            runtime::kMaxThreads,
            "Threads to compute on (default: the cores that it may use)"),
  };
}
#undef QOPT_FIELD
} // namespace

Error Option::set(Settings &settings, StringRef value) const {
  Error error = parse(settings, value);
  if (!error)
    return error;
  return llvm::createStringError("--" + name + " must be " +
                                 toString(std::move(error)) + ", not '" +
                                 value + "'");
}

std::vector<Option> getOptions(Step steps) {
  std::vector<Option> options = getOwnOptions();
  for (const qnn::RecipeKey &key : qnn::getRecipeKeys())
    if (!key.option.empty())
      options.push_back(getKeyOption(key));
  llvm::erase_if(options, [&](const Option &option) {
    return (option.step & steps) != option.step;
  });
  return options;
}

} // namespace qopt
