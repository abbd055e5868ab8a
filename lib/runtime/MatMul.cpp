// kernel.matmul on oneDNN.

#include "lib/runtime/Context.h"
#include "lib/runtime/Primitive.h"

namespace qopt::runtime {
namespace {

class MatMul final : public Kernel {
public:
  explicit MatMul(const dnnl::matmul::primitive_desc &descriptor)
      : primitive(descriptor) {
    primitive.bindBuffer(DNNL_ARG_SRC, descriptor.src_desc());
    primitive.bindBuffer(DNNL_ARG_WEIGHTS, descriptor.weights_desc());
    primitive.bindBuffer(DNNL_ARG_DST, descriptor.dst_desc());
  }

  size_t getScratchBytes() const override {
    return primitive.getScratchBytes();
  }

  void run(void *const *buffers, void *scratch) override {
    primitive.run({buffers[0], buffers[1], buffers[2]}, scratch);
  }

  std::string getSlowReason() const override {
    std::string reason = primitive.getSlowReason();
    return reason.empty() ? "" : "a matrix product is slow: " + reason;
  }

private:
  Primitive primitive;
};

} // namespace

void qopt_create_matmul(Context *context, int64_t batch, int64_t m, int64_t k,
                        int64_t n) {
  auto matrices = [&](int64_t rows, int64_t columns) {
    return dnnl::memory::desc({batch, rows, columns},
                              dnnl::memory::data_type::f32,
                              dnnl::memory::format_tag::abc);
  };
  context->addKernel([&] {
    return std::make_unique<MatMul>(dnnl::matmul::primitive_desc(
        getEngine(), matrices(m, k), matrices(k, n), matrices(m, n),
        makeAttributes()));
  });
}

} // namespace qopt::runtime
