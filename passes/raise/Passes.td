// Passes from other dialects up to qnn.

include "mlir/Pass/PassBase.td"

def RaiseLinalgPass : Pass<"qopt-raise-linalg", "::mlir::ModuleOp"> {
  let summary = "Raises linalg on tensors to qnn";
  let description = [{
    Reads each op's indexing maps and body rather than its name, so named ops in
    any layout and generics are treated alike. Shapes must be static.

    | From | To |
    |---|---|
    | Sums of products of `f32` | `qnn.conv`, `qnn.matmul` |
    | Maxima, minima and sums of windows | `qnn.max_pool`, `qnn.average_pool` |
    | Other sums, maxima and minima | `qnn.reduce_*` |
    | Parallel loops of `arith` and `math` | Elementwise ops, transposes and broadcasts |
    | `tensor.extract`, if no two indices share a loop | `qnn.gather` |
    | `linalg.softmax`; `tensor`'s pad, concat, slices and reshapes | Their twins |

    An op of any other form stays as it is, and the other passes work around it.
    It gets a warning if it is a layer, and otherwise a remark.
  }];
  let options = [
    Option<"strict", "strict", "bool", "false", "Fail if an op cannot be raised">
  ];
  let dependentDialects = ["::qopt::qnn::QnnDialect"];
}
