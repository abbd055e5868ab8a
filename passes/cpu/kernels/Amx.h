// Products on Intel's matrix unit. One instruction takes a block of up to 16
// steps for 16 rows and one vector of columns.

#ifndef QOPT_PASSES_CPU_KERNELS_AMX_H
#define QOPT_PASSES_CPU_KERNELS_AMX_H

#include "passes/cpu/kernels/Product.h"

namespace qopt::cpu {

/// The bytes of the equal blocks that cover a `run` of the input, where at most
/// `extent` can be read at once; or 0 if vectors would be faster. Each pixel
/// has `runs` of them.
int64_t chooseAmxBlock(const Isa &isa, const Pixels &pixels, int64_t run,
                       int64_t runs, int64_t extent);

/// The registers that `pixels` take, for each block.
int64_t countAmxStrips(const Pixels &pixels);

/// Sets `rows` and `vectors`.
void chooseAmxTile(const Isa &isa, Product &product);

/// As `Product::build`.
void buildWithAmx(Kernel &k, const Product &product, Address input,
                  Address weights, Address output, Product::Start start,
                  Product::Finish finish);

} // namespace qopt::cpu

#endif // QOPT_PASSES_CPU_KERNELS_AMX_H
