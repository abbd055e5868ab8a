#include "lib/runtime/onednn/Kernels.h"

namespace qopt::runtime {

const Backend qopt_onednn_backend = {QOPT_VERSION, createConv, createMatMul};

} // namespace qopt::runtime
