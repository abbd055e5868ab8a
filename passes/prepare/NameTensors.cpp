#include "dialects/qnn/Annotations.h"
#include "dialects/qnn/QnnOps.h"
#include "dialects/qnn/Source.h"
#include "passes/prepare/ConstantValues.h"
#include "passes/prepare/Passes.h"
#include "passes/prepare/UniqueNames.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

using namespace mlir;

namespace qopt {
#define GEN_PASS_DEF_NAMETENSORSPASS
#include "passes/prepare/Passes.h.inc"

namespace {
struct NameTensorsPass final : impl::NameTensorsPassBase<NameTensorsPass> {
  void runOnOperation() override {
    ConstantValues constants(getOperation());
    for (auto function : getOperation().getOps<func::FuncOp>()) {
      UniqueNames names(function);
      DenseSet<StringAttr> seen;
      SmallVector<Value> renamed;
      qnn::forEachValue(function, [&](Value value) {
        Operation *op = value.getDefiningOp();
        if (constants.contains(value) ||
            (op && !isa<qnn::ShapeInferenceOpInterface>(op)))
          return;
        StringAttr name = qnn::getTensorName(value);
        StringRef stem = op ? op->getName().stripDialect() : "input";
        if (name && seen.insert(name).second)
          return;
        names.assign(value, name ? name.strref() : stem);
        renamed.push_back(value);
      });
      qnn::recordDerivations(function, renamed);
    }
  }
};
} // namespace
} // namespace qopt
