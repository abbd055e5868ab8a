#include "lib/runtime/Context.h"

#include <algorithm>

namespace qopt::runtime {

AlignedMemory allocateAligned(size_t bytes) {
  return AlignedMemory(
      std::aligned_alloc(kAlignment, (bytes / kAlignment + 1) * kAlignment));
}

void Context::addKernel(
    const std::function<std::unique_ptr<Kernel>()> &create) {
  if (!error.empty())
    return;
  try {
    kernels.push_back(create());
  } catch (const std::exception &exception) {
    error = exception.what();
  }
}

void Context::allocateScratch() {
  size_t bytes = 0;
  for (const auto &kernel : kernels)
    bytes = std::max(bytes, kernel->getScratchBytes());
  scratch = allocateAligned(bytes);
  if (!scratch && error.empty())
    error = "out of memory for " + std::to_string(bytes) + " bytes of scratch";
}

void Context::runKernel(int64_t index, void *const *buffers) {
  if (!error.empty())
    return;
  try {
    kernels[index]->run(buffers, scratch.get());
  } catch (const std::exception &exception) {
    error = exception.what();
  }
}

std::vector<std::string> Context::getSlowReasons() const {
  std::vector<std::string> reasons;
  for (const auto &kernel : kernels)
    if (std::string reason = kernel->getSlowReason(); !reason.empty())
      reasons.push_back(std::move(reason));
  return reasons;
}

void qopt_run_kernel(Context *context, int64_t index, void *const *buffers) {
  context->runKernel(index, buffers);
}

void qopt_check(Context *context, int64_t holds, const char *message) {
  if (!holds)
    context->fail(message);
}

void qopt_observe(Context *context, int64_t index, const float *data,
                  int64_t count) {
  if (context->observer)
    context->observer(index, data, count);
}

} // namespace qopt::runtime
