#include "lib/execution/Transform.h"

#include "dialects/qnn/Elements.h"

using namespace mlir;

namespace qopt {

LogicalResult transform(ModuleOp model,
                        function_ref<void(OpPassManager &)> build) {
  PassManager pm(model.getContext());
  build(pm);
  if (failed(pm.run(model)))
    return failure();
  qnn::releaseUnusedBlobs(model);
  return success();
}

} // namespace qopt
