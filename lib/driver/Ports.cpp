#include "lib/driver/Ports.h"

#include "dialects/qnn/Annotations.h"
#include "dialects/qnn/Builders.h"
#include "lib/execution/Diagnostics.h"
#include "lib/execution/Signature.h"
#include "lib/onnx/Import.h"
#include "passes/lower/Passes.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/GlobPattern.h"

using namespace mlir;

namespace qopt {

LogicalResult applyShapes(func::FuncOp entry,
                          const llvm::StringMap<SmallVector<int64_t>> &shapes) {
  std::vector<std::string> names = getNames(getInputSpecs(entry));
  for (StringRef name : shapes.keys())
    if (!llvm::is_contained(names, name))
      return fail(entry.getContext())
             << "--shape names '" << name << "', but the model's inputs are '"
             << llvm::join(names, "', '") << "'";
  SmallVector<SmallVector<int64_t>> ordered;
  for (auto [name, type] : llvm::zip(names, entry.getArgumentTypes()))
    ordered.push_back(shapes.contains(name)
                          ? shapes.at(name)
                          : llvm::to_vector(cast<ShapedType>(type).getShape()));
  return specializeShapes(entry, ordered);
}

static bool matchesName(StringRef pattern, StringRef name) {
  std::optional<llvm::GlobPattern> glob =
      expectedToOptional(llvm::GlobPattern::create(pattern));
  return pattern == name || (glob && glob->match(name));
}

/// A dimension that the model fixes stays so, if the range includes it.
static LogicalResult narrowAxis(MLIRContext *context, const TensorSpec &input,
                                size_t axis, int64_t least, int64_t most,
                                ShapeRange &range) {
  int64_t own = input.shape[axis];
  if (least != kAnySize && own != kAnySize && (own < least || own > most))
    return fail(context) << "input '" << input.name << "' has shape "
                         << formatShape(input.shape) << ", so its axis " << axis
                         << " cannot be from " << least << " to " << most;
  if (least != kAnySize && own == kAnySize) {
    range.least[axis] = least;
    range.most[axis] = most;
  }
  return success();
}

FailureOr<std::vector<ShapeRange>> findRanges(func::FuncOp entry,
                                              const ImportOptions &options) {
  MLIRContext *context = entry.getContext();
  std::vector<TensorSpec> inputs = getInputSpecs(entry);
  std::vector<ShapeRange> ranges;
  for (const TensorSpec &input : inputs)
    ranges.push_back({input.shape, input.shape});

  for (const auto &[pattern, given] : options.shapeRanges) {
    bool isUsed = false;
    for (auto [input, range] : llvm::zip(inputs, ranges)) {
      if (!matchesName(pattern, input.name))
        continue;
      isUsed = true;
      if (given.least.size() != input.shape.size())
        return fail(context)
               << "--shape gives " << given.least.size()
               << " dimensions for input '" << input.name
               << "', which has shape " << formatShape(input.shape);
      for (auto [axis, least, most] : llvm::enumerate(given.least, given.most))
        if (failed(narrowAxis(context, input, axis, least, most, range)))
          return failure();
    }
    if (!isUsed)
      return fail(context) << "--shape names '" << pattern
                           << "', but the model's inputs are '"
                           << llvm::join(getNames(inputs), "', '") << "'";
  }

  for (const auto &[wanted, given] : options.dimRanges) {
    llvm::SetVector<StringRef> known;
    for (auto [argument, input, range] :
         llvm::zip(entry.getArguments(), inputs, ranges)) {
      auto names = dyn_cast_if_present<ArrayAttr>(
          qnn::getAnnotation(argument, qnn::kDimsAttr));
      for (size_t axis :
           llvm::seq(names ? std::min(names.size(), input.shape.size()) : 0)) {
        StringRef name = cast<StringAttr>(names[axis]);
        if (!name.empty())
          known.insert(name);
        if (name == wanted &&
            failed(narrowAxis(context, input, axis, given.least[0],
                              given.most[0], range)))
          return failure();
      }
    }
    if (!known.contains(wanted))
      return fail(context) << "--dim names '" << wanted
                           << "', but the model's inputs name "
                           << (known.empty()
                                   ? "no dimensions"
                                   : "'" + llvm::join(known, "', '") + "'");
  }
  return ranges;
}

LogicalResult applyRanges(func::FuncOp entry, const ImportOptions &options) {
  if (options.shapeRanges.empty() && options.dimRanges.empty())
    return success();
  FailureOr<std::vector<ShapeRange>> ranges = findRanges(entry, options);
  if (failed(ranges))
    return failure();
  SmallVector<SmallVector<int64_t>> shapes(ranges->size());
  for (auto [shape, range] : llvm::zip(shapes, *ranges))
    for (auto [least, most] : llvm::zip(range.least, range.most))
      shape.push_back(
          least == most && least != kAnySize ? least : ShapedType::kDynamic);
  return specializeShapes(entry, shapes);
}

/// An unnamed input goes by its position, so the others get their names first.
static LogicalResult eraseUnused(func::FuncOp entry) {
  qnn::eraseDeadOps(entry.front());
  llvm::BitVector unused;
  for (auto [argument, name] :
       llvm::zip(entry.getArguments(), getNames(getInputSpecs(entry)))) {
    qnn::setTensorName(argument, name);
    unused.push_back(argument.use_empty());
  }
  return entry.eraseArguments(unused);
}

LogicalResult applyOutputs(func::FuncOp entry,
                           ArrayRef<std::string> requested) {
  if (requested.empty())
    return success();
  MLIRContext *context = entry.getContext();
  llvm::StringMap<Value> tensors;
  bool isQuantized = false;
  qnn::forEachValue(entry, [&](Value value) {
    isQuantized |= qnn::isQuantized(value.getType());
    if (StringAttr name = qnn::getTensorName(value))
      tensors[name] = value;
  });
  Operation *terminator = entry.front().getTerminator();
  std::vector<std::string> own = getNames(getOutputSpecs(entry));
  for (auto [name, value] : llvm::zip(own, terminator->getOperands()))
    tensors[name] = value;
  std::vector<std::string> names;
  if (failed(check(context, selectOutputs(requested, own,
                                          {llvm::from_range, tensors.keys()})
                                .moveInto(names))))
    return failure();

  SmallVector<Value> results;
  SmallVector<DictionaryAttr> attributes;
  for (const std::string &name : names) {
    size_t index = llvm::find(own, name) - own.begin();
    // Inner tensors are saturated to what their readers need, and transposed.
    if (index == own.size() && isQuantized)
      return fail(context)
             << "'" << name
             << "' is inside a quantized model; give --outputs when quantizing";
    NamedAttrList list(index < own.size() ? entry.getResultAttrDict(index)
                                          : nullptr);
    list.set(qnn::kNameAttr, StringAttr::get(context, name));
    attributes.push_back(list.getDictionary(context));
    results.push_back(tensors.at(name));
  }
  terminator->setOperands(results);
  entry.setType(FunctionType::get(context, entry.getArgumentTypes(),
                                  terminator->getOperandTypes()));
  entry.setAllResultAttrs(attributes);
  return eraseUnused(entry);
}

} // namespace qopt
