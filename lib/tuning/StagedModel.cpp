#include "lib/tuning/StagedModel.h"

#include "dialects/qnn/Elements.h"
#include "dialects/qnn/QnnOps.h"
#include "dialects/qnn/Recipe.h"
#include "lib/execution/Diagnostics.h"
#include "lib/execution/Signature.h"

#include "mlir/IR/BuiltinDialect.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/Support/xxhash.h"

using namespace mlir;

namespace qopt {

/// Each cached stage holds its weights, packed once more for its kernel.
static constexpr size_t kMaxCachedBytes = size_t{2} << 30;

static DialectResourceBlobManager &getBlobManager(MLIRContext *context) {
  return DenseResourceElementsHandle::getManagerInterface(context)
      .getBlobManager();
}

static llvm::StringSet<> listBlobs(MLIRContext *context) {
  llvm::StringSet<> keys;
  getBlobManager(context).getBlobMap([&](const auto &blobs) {
    for (const auto &entry : blobs)
      if (const AsmResourceBlob *blob = entry.getValue().getBlob();
          blob && !blob->getData().empty())
        keys.insert(entry.getKey());
  });
  return keys;
}

StageCache::BlobScope::BlobScope(const StageCache &cache, MLIRContext *context)
    : cache(cache), context(context), older(listBlobs(context)) {}

StageCache::BlobScope::~BlobScope() {
  llvm::StringSet<> present = listBlobs(context);
  for (StringRef key : present.keys())
    if (!older.contains(key) && !cache.usedBlobs.contains(key))
      getBlobManager(context).update(key, AsmResourceBlob());
}

/// Only integer-only arithmetic has a say in how ops are lowered.
static Attribute getLoweringRecipe(Operation *op) {
  return qnn::Recipe::ofModel(op).integerOnly
             ? op->getParentOp()->getDiscardableAttr(qnn::kRecipeAttr)
             : nullptr;
}

/// Types and attributes are unique in their context, so addresses name them.
StageCache::Key StageCache::describe(ArrayRef<Operation *> ops,
                                     ArrayRef<Value> inputs) {
  Key key;
  auto add = [&](auto handle) {
    key.push_back(reinterpret_cast<uintptr_t>(handle.getAsOpaquePointer()));
  };
  DenseMap<Value, uint64_t> numbers;
  auto define = [&](Value value) {
    numbers.try_emplace(value, numbers.size());
    add(value.getType());
  };
  add(getLoweringRecipe(ops.back()));
  llvm::for_each(inputs, define);
  for (Operation *op : ops) {
    add(op->getName());
    if (auto constant = dyn_cast<qnn::ConstantOp>(op)) {
      auto [hash, isNew] = contentHashes.try_emplace(constant.getValue());
      ArrayRef<char> bytes = qnn::getRawBytes(constant.getValue());
      if (isNew)
        hash->second = llvm::xxh3_64bits(StringRef(bytes.data(), bytes.size()));
      key.push_back(hash->second);
    } else {
      add(op->getPropertiesAsAttribute());
    }
    for (Value operand : op->getOperands())
      key.push_back(numbers.lookup(operand));
    llvm::for_each(op->getResults(), define);
  }
  return key;
}

static OwningOpRef<ModuleOp> outlineStage(ArrayRef<Operation *> ops,
                                          ValueRange inputs) {
  Operation *last = ops.back();
  OwningOpRef<ModuleOp> module = ModuleOp::create(last->getLoc());
  auto b = OpBuilder::atBlockEnd(module->getBody());
  auto function = func::FuncOp::create(
      b, last->getLoc(), "stage",
      b.getFunctionType(inputs.getTypes(), last->getResultTypes()));
  if (Attribute recipe = getLoweringRecipe(last))
    function->setDiscardableAttr(qnn::kRecipeAttr, recipe);
  b.setInsertionPointToStart(function.addEntryBlock());
  IRMapping mapping;
  mapping.map(inputs, function.getArguments());
  for (Operation *op : ops)
    b.clone(*op, mapping)->setDiscardableAttrs(b.getDictionaryAttr({}));
  func::ReturnOp::create(
      b, last->getLoc(),
      llvm::map_to_vector(last->getResults(), [&](Value result) {
        return mapping.lookup(result);
      }));
  return module;
}

std::shared_ptr<StageCode> StageCache::getOrOutline(ArrayRef<Operation *> ops,
                                                    ArrayRef<Value> inputs) {
  Key key = describe(ops, inputs);
  if (auto found = stages.find(key); found != stages.end())
    return found->second;
  auto code = std::make_shared<StageCode>(outlineStage(ops, inputs));
  if (weightBytes > kMaxCachedBytes)
    return code;
  for (Operation *op : ops) {
    auto constant = dyn_cast<qnn::ConstantOp>(op);
    if (!constant)
      continue;
    weightBytes += qnn::getByteSize(constant.getType());
    if (auto blob = dyn_cast<DenseResourceElementsAttr>(constant.getValue()))
      usedBlobs.insert(blob.getRawHandle().getKey());
  }
  return stages[std::move(key)] = code;
}

/// A layer's stage starts here, whether the layer is float or not.
static Value findStageInput(qnn::ContractionOpInterface layer) {
  Value input = layer.getInput();
  while (input.hasOneUse() &&
         isa_and_present<qnn::PadOp, qnn::QuantizeOp>(input.getDefiningOp()))
    input = input.getDefiningOp()->getOperand(0);
  return input;
}

/// The ops that each stage repeats for itself: constants, and what follows from
/// them and from shapes. A stage could not take a size as an input.
static DenseSet<Operation *> findRepeatedOps(Block &body) {
  DenseSet<Operation *> repeated;
  auto isRepeated = [&](Value value) {
    return repeated.contains(value.getDefiningOp());
  };
  for (Operation &op : body.without_terminator())
    if (isa<qnn::ShapeOfOp>(op) || (!isa<qnn::ContractionOpInterface>(op) &&
                                    llvm::all_of(op.getOperands(), isRepeated)))
      repeated.insert(&op);
  return repeated;
}

/// The other ops of each stage, under the op that ends it.
static llvm::MapVector<Operation *, SmallVector<Operation *>>
cutAtLayers(Block &body, const DenseSet<Operation *> &repeated) {
  DenseSet<Value> cuts(llvm::from_range, body.getTerminator()->getOperands());
  for (auto layer : body.getOps<qnn::ContractionOpInterface>())
    if (Value input = findStageInput(layer);
        !repeated.contains(input.getDefiningOp()))
      cuts.insert(input);
  DenseMap<Operation *, Operation *> ends;
  llvm::MapVector<Operation *, SmallVector<Operation *>> stages;
  for (Operation &op : llvm::reverse(body.without_terminator())) {
    bool isCut = llvm::any_of(
        op.getResults(), [&](Value result) { return cuts.contains(result); });
    if (repeated.contains(&op) && !isCut)
      continue;
    auto readers = llvm::map_to_vector(op.getUsers(), [&](Operation *user) {
      return repeated.contains(user) ? nullptr : ends.lookup(user);
    });
    Operation *end =
        isCut || readers.empty() || !readers[0] || !llvm::all_equal(readers)
            ? &op
            : readers[0];
    ends[&op] = end;
    stages[end].push_back(&op);
  }
  return stages;
}

StagedModel StagedModel::build(ModuleOp model, StageCache &cache) {
  Block &body = getEntry(model).front();
  StagedModel staged;
  DenseMap<Value, size_t> slots;
  for (Value argument : body.getArguments())
    slots.try_emplace(argument, slots.size());
  DenseSet<Operation *> repeated = findRepeatedOps(body);
  auto stages = cutAtLayers(body, repeated);
  for (const auto &[end, reversed] : llvm::reverse(stages)) {
    llvm::SetVector<Operation *> ops;
    llvm::SetVector<Value> inputs;
    std::function<void(Operation *)> add = [&](Operation *op) {
      for (Value operand : op->getOperands()) {
        Operation *producer = operand.getDefiningOp();
        if (repeated.contains(producer) && !ops.contains(producer))
          add(producer);
        else if (!ops.contains(producer))
          inputs.insert(operand);
      }
      ops.insert(op);
    };
    llvm::for_each(llvm::reverse(reversed), add);
    Stage &stage = staged.stages.emplace_back();
    stage.code = cache.getOrOutline(ops.getArrayRef(), inputs.getArrayRef());
    for (Value input : inputs)
      stage.inputSlots.push_back(slots.at(input));
    for (Value result : end->getResults())
      slots.try_emplace(result, slots.size());
  }
  for (Value output : body.getTerminator()->getOperands())
    staged.outputSlots.push_back(slots.at(output));
  return staged;
}

FailureOr<std::vector<SharedTensor>>
StageCode::run(ArrayRef<SharedTensor> inputs) {
  SmallVector<const void *> buffers;
  SmallVector<Shape> shapes;
  for (const SharedTensor &input : inputs) {
    buffers.push_back(input->bytes.data());
    shapes.push_back(input->shape);
  }
  std::optional<Executable::Plan> plan;
  auto form = llvm::find_if(forms, [&](const auto &code) {
    return (plan = expectedToOptional(code->plan(shapes))).has_value();
  });
  if (form == forms.end()) {
    std::vector<TensorSpec> specs = getInputSpecs(getEntry(*module));
    for (auto [spec, shape] : llvm::zip(specs, shapes))
      spec.shape = shape;
    std::unique_ptr<Executable> code = Executable::compile(
        *module, specs, {Target::OneDnn, "", Purpose::Trial},
        /*threads=*/0, OpenShapes());
    if (!code ||
        failed(check(module->getContext(), code->plan(shapes).moveInto(plan))))
      return failure();
    form = forms.insert(forms.end(), std::move(code));
  }
  std::vector<Tensor> outputs;
  if (failed(check(module->getContext(),
                   (*form)->compute(buffers, *plan).moveInto(outputs))))
    return failure();
  std::vector<SharedTensor> results;
  for (Tensor &output : outputs)
    results.push_back(std::make_shared<Tensor>(std::move(output)));
  return results;
}

FailureOr<StagedModel::Trace>
StagedModel::run(ArrayRef<SharedTensor> inputs, const Trace *base,
                 const std::optional<Override> &replaced) const {
  std::vector<SharedTensor> slots;
  auto fill = [&](const SharedTensor &value) {
    bool isReplaced = replaced && outputSlots[replaced->output] == slots.size();
    slots.push_back(isReplaced ? replaced->value : value);
  };
  llvm::for_each(inputs, fill);
  Trace trace;
  for (const Stage &stage : stages) {
    std::pair<const StageCode *, std::vector<SharedTensor>> call;
    call.first = stage.code.get();
    for (size_t slot : stage.inputSlots)
      call.second.push_back(slots[slot]);
    std::vector<SharedTensor> &results = trace.results[call];
    if (base && base->results.count(call)) {
      results = base->results.at(call);
    } else {
      FailureOr<std::vector<SharedTensor>> own = stage.code->run(call.second);
      if (failed(own))
        return failure();
      results = std::move(*own);
    }
    llvm::for_each(results, fill);
  }
  for (size_t slot : outputSlots)
    trace.outputs.push_back(slots[slot]);
  return trace;
}

} // namespace qopt
