#include "lib/execution/StagedCode.h"

#include "dialects/qnn/OpenSizes.h"
#include "lib/execution/Executable.h"
#include "lib/execution/Signature.h"
#include "lib/execution/Stages.h"
#include "lib/runtime/StagedContext.h"

#include <deque>

using namespace mlir;

namespace qopt {
namespace {
using runtime::Slot;

void throwIfError(llvm::Error error) {
  if (error)
    throw std::runtime_error(toString(std::move(error)));
}

Tensor copyOut(const Slot &slot, ElementType type) {
  Tensor tensor(type, slot.getShape());
  std::copy_n(static_cast<const char *>(slot.getData()), tensor.bytes.size(),
              tensor.bytes.begin());
  return tensor;
}

/// Lends each run a `State` of its own, and keeps it for the next.
template <typename State>
class StatePool {
public:
  template <typename Make, typename Use>
  std::vector<Tensor> lend(Make make, Use use) {
    std::unique_ptr<State> state;
    if (std::lock_guard lock(mutex); !idle.empty())
      state = idle.pop_back_val();
    if (!state)
      state = make();
    std::vector<Tensor> outputs = use(*state);
    std::lock_guard lock(mutex);
    idle.push_back(std::move(state));
    return outputs;
  }

private:
  std::mutex mutex;
  SmallVector<std::unique_ptr<State>> idle;
};

class CompiledStages final : public StagedCode {
public:
  CompiledStages(Stages stages, Machine machine, int threads, bool isOpen)
      : stages(std::move(stages)), forms(this->stages.models.size()),
        gpuArch(machine.gpuArch), gpuTiles(machine.gpuTiles), machine(machine),
        threads(threads), isOpen(isOpen) {
    this->machine.gpuArch = gpuArch;
    this->machine.gpuTiles = gpuTiles;
  }

  std::vector<Tensor> run(ArrayRef<TensorSpec> inputs,
                          ArrayRef<const void *> buffers,
                          ArrayRef<TensorSpec> outputs,
                          const runtime::Observer &observer) override {
    auto make = [&] {
      return std::make_unique<std::vector<Slot>>(stages.numSlots);
    };
    return pool.lend(make, [&](std::vector<Slot> &slots) {
      for (auto [slot, input, data] : llvm::zip(slots, inputs, buffers))
        slot.borrow(data, ArrayRef(input.shape).vec(),
                    getByteWidth(input.type));
      runtime::runScript(stages.words.data(), stages.words.size(), slots,
                         [&](size_t stage, const auto &from, const auto &to) {
                           runStage(stage, from, to, observer);
                         });
      std::vector<Tensor> results;
      for (auto [slot, output] :
           llvm::zip(llvm::drop_begin(slots, inputs.size()), outputs))
        results.push_back(copyOut(slot, output.type));
      return results;
    });
  }

private:
  using Code = std::shared_ptr<Executable>;

  Code compileStage(size_t stage, ArrayRef<Shape> shapes) {
    ModuleOp model = *stages.models[stage];
    func::FuncOp entry = getEntry(model);
    std::vector<TensorSpec> specs = getInputSpecs(entry);
    bool staysOpen = isOpen || !forms[stage].empty();
    for (auto [index, spec, shape] : llvm::enumerate(specs, shapes)) {
      staysOpen |= spec.isOpen() && entry.getArgAttr(index, qnn::kFoundAttr);
      spec.shape = shape;
    }
    // No caller is waiting for diagnostics by now.
    std::string cause;
    ScopedDiagnosticHandler hold(model.getContext(), [&](Diagnostic &found) {
      bool isError = found.getSeverity() == DiagnosticSeverity::Error;
      if (auto node = found.getLocation()->findInstanceOf<NameLoc>();
          isError && cause.empty())
        cause =
            (node ? "node '" + node.getName().str() + "': " : "") + found.str();
      return success(isError);
    });
    Code code = Executable::compile(model, specs, machine, threads,
                                    staysOpen ? std::optional(OpenShapes())
                                              : std::nullopt);
    if (!code)
      throw std::runtime_error(cause);
    return code;
  }

  std::pair<Code, Executable::Plan> findCode(size_t stage,
                                             ArrayRef<Shape> shapes) {
    constexpr size_t kKeptForms = 8;
    std::lock_guard lock(mutex);
    std::deque<Code> &known = forms[stage];
    for (const Code &code : known)
      if (auto plan = expectedToOptional(code->plan(shapes)))
        return {code, std::move(*plan)};
    known.push_front(compileStage(stage, shapes));
    known.resize(std::min(known.size(), kKeptForms));
    Executable::Plan plan;
    throwIfError(known.front()->plan(shapes).moveInto(plan));
    return {known.front(), std::move(plan)};
  }

  void runStage(size_t stage, ArrayRef<Slot *> inputs, ArrayRef<Slot *> outputs,
                const runtime::Observer &observer) {
    SmallVector<Shape> shapes;
    SmallVector<const void *> buffers;
    for (const Slot *input : inputs) {
      shapes.emplace_back(ArrayRef(input->getShape()));
      buffers.push_back(input->getData());
    }
    auto [code, plan] = findCode(stage, shapes);
    for (auto [output, spec, shape] :
         llvm::zip(outputs, code->getOutputSpecs(), plan.outputShapes))
      buffers.push_back(
          output->reserve(ArrayRef(shape).vec(), getByteWidth(spec.type)));
    throwIfError(code->run(buffers, observer, &plan));
  }

  Stages stages;
  /// For each stage, the latest first.
  std::vector<std::deque<Code>> forms;
  std::string gpuArch, gpuTiles;
  Machine machine;
  int threads;
  bool isOpen;
  std::mutex mutex;
  StatePool<std::vector<Slot>> pool;
};

class LinkedStages final : public StagedCode {
public:
  LinkedStages(runtime::Library library, int threads, int device)
      : library(std::move(library)), threads(threads), device(device) {
    // A library that cannot run should say so as it is loaded.
    pool.lend([&] { return makeContext(); },
              [](runtime::StagedContext &) { return std::vector<Tensor>(); });
  }

  std::string findRefusal(const std::vector<int64_t> &dims) const override {
    return runtime::checkRanges(library, dims);
  }

  std::vector<Tensor> run(ArrayRef<TensorSpec> inputs,
                          ArrayRef<const void *> buffers,
                          ArrayRef<TensorSpec> outputs,
                          const runtime::Observer &) override {
    std::vector<int64_t> dims;
    for (const TensorSpec &input : inputs)
      llvm::append_range(dims, input.shape);
    return pool.lend([&] { return makeContext(); },
                     [&](runtime::StagedContext &context) {
                       context.run(buffers.data(), dims);
                       std::vector<Tensor> results;
                       for (auto [index, output] : llvm::enumerate(outputs))
                         results.push_back(
                             copyOut(context.getOutput(index), output.type));
                       return results;
                     });
  }

private:
  std::unique_ptr<runtime::StagedContext> makeContext() {
    return std::make_unique<runtime::StagedContext>(library, threads, device);
  }

  runtime::Library library;
  int threads, device;
  StatePool<runtime::StagedContext> pool;
};
} // namespace

std::unique_ptr<StagedCode> StagedCode::compile(ModuleOp model, Machine machine,
                                                int threads, bool isOpen) {
  FailureOr<Stages> stages = cutIntoStages(model);
  if (failed(stages))
    return nullptr;
  return std::make_unique<CompiledStages>(std::move(*stages), machine, threads,
                                          isOpen);
}

std::unique_ptr<StagedCode> StagedCode::link(runtime::Library library,
                                             int threads, int device) {
  return std::make_unique<LinkedStages>(std::move(library), threads, device);
}

} // namespace qopt
