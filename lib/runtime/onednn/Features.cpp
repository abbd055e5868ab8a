#include "lib/runtime/onednn/Features.h"

#include <oneapi/dnnl/dnnl.h>

namespace qopt::runtime {

OneDnnFeatures OneDnnFeatures::find() {
  // Each set has the bits of those that it includes.
  auto has = [effective = dnnl_get_effective_cpu_isa()](dnnl_cpu_isa_t isa) {
    return (effective & isa) == isa;
  };
  return {has(dnnl_cpu_isa_avx2), has(dnnl_cpu_isa_avx2_vnni),
          has(dnnl_cpu_isa_avx512_core), has(dnnl_cpu_isa_avx512_core_vnni),
          has(dnnl_cpu_isa_avx512_core_amx)};
}

} // namespace qopt::runtime
