#include "lib/runtime/StagedContext.h"

#include <algorithm>

namespace qopt::runtime {

std::string checkRanges(const Library &library,
                        const std::vector<int64_t> &dims) {
  size_t index = 0;
  for (int64_t i = 0; i < library.image->numInputs; ++i) {
    const Port &port = library.image->ports[i];
    for (int64_t axis = 0; axis < port.rank; ++axis, ++index) {
      int64_t least = library.script->least[index];
      int64_t most = library.script->most[index];
      if (dims[index] < least || dims[index] > most)
        return "axis " + std::to_string(axis) + " of input '" + port.name +
               "' must be from " + std::to_string(least) + " to " +
               std::to_string(most);
    }
  }
  return "";
}

StagedContext::StagedContext(Library own, int threads, int device)
    : library(std::move(own)), slots(library.script->numSlots) {
  for (const Library &stage : library.stages)
    contexts.push_back(std::make_unique<Context>(stage.model, threads, device));
}

void StagedContext::run(const void *const *inputs,
                        const std::vector<int64_t> &dims) {
  auto next = dims.begin();
  for (int64_t i = 0; i < library.image->numInputs; ++i) {
    const Port &port = library.image->ports[i];
    slots[i].borrow(inputs[i], {next, next + port.rank},
                    getElementBytes(port.type));
    next += port.rank;
  }
  runScript(library.script->words, library.script->numWords, slots,
            [&](size_t stage, const auto &from, const auto &to) {
              runStage(stage, from, to);
            });
}

void StagedContext::runStage(size_t stage, const std::vector<Slot *> &inputs,
                             const std::vector<Slot *> &outputs) {
  auto refuse = [](const std::string &cause) {
    return Failure(QOPT_ERROR_RUN,
                   "the library has no code for the sizes that came up, as " +
                       cause);
  };
  const Port *port = library.stages[stage].image->ports;
  std::vector<int64_t> dims;
  std::vector<const void *> buffers;
  for (const Slot *input : inputs) {
    const std::vector<int64_t> &shape = input->getShape();
    if (!std::equal(
            shape.begin(), shape.end(), port->shape,
            [](int64_t size, int64_t own) { return own < 0 || size == own; }))
      throw refuse(std::string("tensor '") + port->name + "' needs one shape");
    dims.insert(dims.end(), shape.begin(), shape.end());
    buffers.push_back(input->getData());
    ++port;
  }
  const SizeTable *table = library.stages[stage].model->sizes;
  if (table) {
    if (const char *refusal = sizes.compute(*table, dims))
      throw refuse(refusal);
    contexts[stage]->reserveArena(sizes.arenaBytes);
  }
  const int64_t *computed = sizes.outputDims.data();
  for (Slot *output : outputs) {
    const int64_t *shape = table ? computed : port->shape;
    computed += table ? port->rank : 0;
    buffers.push_back(output->reserve({shape, shape + port->rank},
                                      getElementBytes(port->type)));
    ++port;
  }
  buffers.push_back(sizes.numbers.data());
  contexts[stage]->run(buffers.data());
}

std::vector<std::string> StagedContext::getSlowReasons() const {
  std::vector<std::string> reasons;
  for (const auto &context : contexts)
    for (std::string &reason : context->getSlowReasons())
      reasons.push_back(std::move(reason));
  return reasons;
}

bool StagedContext::usesGpu() const {
  return std::any_of(contexts.begin(), contexts.end(),
                     std::mem_fn(&Context::getGraph));
}

} // namespace qopt::runtime
