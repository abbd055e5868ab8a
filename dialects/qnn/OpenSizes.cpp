#include "dialects/qnn/OpenSizes.h"

#include "dialects/qnn/Annotations.h"

#include "mlir/IR/Builders.h"

using namespace mlir;

namespace qopt::qnn {

ArrayAttr writeSizes(MLIRContext *context, ArrayRef<Size> sizes) {
  return ArrayAttr::get(
      context, llvm::map_to_vector(sizes, [&](const Size &size) -> Attribute {
        return StringAttr::get(context, size.str());
      }));
}

std::optional<Sizes> readSizes(Attribute list) {
  auto entries = dyn_cast_if_present<ArrayAttr>(list);
  if (!entries)
    return std::nullopt;
  Sizes sizes;
  for (Attribute entry : entries) {
    auto text = dyn_cast<StringAttr>(entry);
    std::optional<Size> size = text ? Size::parse(text) : std::nullopt;
    if (!size)
      return std::nullopt;
    sizes.push_back(*size);
  }
  return sizes;
}

std::optional<Sizes> findNotedSizes(Value value) {
  auto type = cast<ShapedType>(value.getType());
  if (type.hasStaticShape())
    return Sizes(type.getShape());
  Operation *op = value.getDefiningOp();
  std::optional<Sizes> sizes =
      readSizes(getAnnotation(op ? op->getResult(0) : value, kSizesAttr));
  if (sizes && !type.getShape().equals(sizes->toShape()))
    return std::nullopt;
  return sizes;
}

void noteSizes(Value tensor, const Sizes &sizes) {
  tensor.setType(
      cast<RankedTensorType>(tensor.getType()).clone(sizes.toShape()));
  if (sizes.areFixed())
    return;
  Operation *op = tensor.getDefiningOp();
  setAnnotation(op ? op->getResult(0) : tensor, kSizesAttr,
                writeSizes(tensor.getContext(), sizes));
}

} // namespace qopt::qnn
