// kernel.matmul on oneDNN.

#include "lib/runtime/Threads.h"
#include "lib/runtime/onednn/Kernels.h"
#include "lib/runtime/onednn/Primitive.h"

namespace qopt::runtime {
namespace {

using Type = dnnl::memory::data_type;

dnnl::matmul::primitive_desc selectKernel(const MatMulDescriptor &product) {
  bool isFloat = product.outputType == DataType::F32;
  auto matrices = [&](int64_t rows, int64_t columns, Type integer) {
    return dnnl::memory::desc({product.batch, rows, columns},
                              isFloat ? Type::f32 : integer,
                              dnnl::memory::format_tag::abc);
  };
  dnnl::primitive_attr attributes = makeAttributes();
  if (product.lhsZeroPoint != 0)
    attributes.set_zero_points_mask(DNNL_ARG_SRC, 0);
  if (product.rhsZeroPoint != 0)
    attributes.set_zero_points_mask(DNNL_ARG_WEIGHTS, 0);
  return {getEngine(), matrices(product.rows, product.depth, Type::u8),
          matrices(product.depth, product.columns, Type::s8),
          matrices(product.rows, product.columns, Type::s32), attributes};
}

/// Its buffers are the two operands and the output.
Primitive preparePrimitive(const MatMulDescriptor &product) {
  dnnl::matmul::primitive_desc kernel = selectKernel(product);
  Primitive primitive(kernel);
  primitive.bindBuffer(DNNL_ARG_SRC, kernel.src_desc());
  primitive.bindBuffer(DNNL_ARG_WEIGHTS, kernel.weights_desc());
  primitive.bindBuffer(DNNL_ARG_DST, kernel.dst_desc());
  for (auto [argument, zeroPoint] :
       {std::pair(DNNL_ARG_SRC, product.lhsZeroPoint),
        std::pair(DNNL_ARG_WEIGHTS, product.rhsZeroPoint)})
    if (zeroPoint != 0)
      primitive.bind(DNNL_ARG_ATTR_ZERO_POINTS | argument,
                     copyVector(&zeroPoint, 1));
  return primitive;
}

class MatMul : public Kernel {
public:
  explicit MatMul(const MatMulDescriptor &product)
      : primitive(preparePrimitive(product)) {}

  size_t getScratchBytes() const override {
    return primitive.getScratchBytes();
  }

  void run(void *const *buffers, void *scratch) override {
    primitive.run({buffers[0], buffers[1], buffers[2]}, scratch);
  }

  std::string getImplementation() const override {
    return primitive.getImplementation();
  }

  std::string getSlowReason() const override {
    std::string reason = primitive.getSlowReason();
    return reason.empty() ? "" : "a matrix product is slow: " + reason;
  }

private:
  Primitive primitive;
};

/// For processors whose pairs of products may saturate. The right operand is
/// data, so it cannot be bounded ahead of time. Each of its values is split in
/// two halves, which no pair can saturate, and each left value is repeated.
class HalvedMatMul final : public MatMul {
public:
  explicit HalvedMatMul(const MatMulDescriptor &product)
      : MatMul(withHalves(product)), product(product) {}

  size_t getScratchBytes() const override {
    return getOperandBytes() + MatMul::getScratchBytes();
  }

  void run(void *const *buffers, void *scratch) override {
    auto *lhs = static_cast<uint8_t *>(scratch);
    uint8_t *rhs = lhs + 2 * product.batch * product.rows * product.depth;
    void *arguments[] = {&product, buffers[0], buffers[1], lhs, rhs};
    runParallel(split, arguments, product.batch);
    void *operands[] = {lhs, rhs, buffers[2]};
    MatMul::run(operands, lhs + getOperandBytes());
  }

private:
  /// An odd zero point is raised by 1 before it is halved, and so is the data.
  static MatMulDescriptor withHalves(MatMulDescriptor product) {
    product.depth *= 2;
    product.rhsZeroPoint = (product.rhsZeroPoint + 1) >> 1;
    return product;
  }

  size_t getOperandBytes() const {
    size_t bytes =
        2 * product.batch * product.depth * (product.rows + product.columns);
    return (bytes / kAlignment + 1) * kAlignment;
  }

  static void split(void *const *arguments, int64_t begin, int64_t end) {
    const auto &product = *static_cast<MatMulDescriptor *>(arguments[0]);
    int64_t rows = product.rows, depth = product.depth;
    const auto *lhs = static_cast<uint8_t *>(arguments[1]);
    auto *repeated = static_cast<uint8_t *>(arguments[3]);
    for (int64_t row = 2 * begin * rows; row < 2 * end * rows; ++row)
      std::memcpy(repeated + row * depth, lhs + row / 2 * depth, depth);

    int64_t size = depth * product.columns;
    int raise = product.rhsZeroPoint & 1;
    for (int64_t matrix = begin; matrix < end; ++matrix) {
      const int8_t *rhs = static_cast<int8_t *>(arguments[2]) + matrix * size;
      int8_t *halves = static_cast<int8_t *>(arguments[4]) + 2 * matrix * size;
      for (int64_t i = 0; i < size; ++i) {
        int value = rhs[i] + raise;
        halves[i] = static_cast<int8_t>(value >> 1);
        halves[size + i] = static_cast<int8_t>(value - (value >> 1));
      }
    }
  }

  MatMulDescriptor product;
};

} // namespace

std::unique_ptr<Kernel> createMatMul(const MatMulDescriptor &product) {
  if (product.outputType != DataType::F32 &&
      addsPairsIn16Bits(selectKernel(product).impl_info_str()))
    return withExactSums(std::make_unique<HalvedMatMul>(product), product);
  return withExactSums(std::make_unique<MatMul>(product), product);
}

} // namespace qopt::runtime
