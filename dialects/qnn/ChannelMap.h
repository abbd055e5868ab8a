// Which channel each element of a tensor belongs to, as ops move them about.

#ifndef QOPT_DIALECTS_QNN_CHANNELMAP_H
#define QOPT_DIALECTS_QNN_CHANNELMAP_H

#include "dialects/qnn/QnnOps.h"

namespace qopt::qnn {

/// A tensor of channel numbers that broadcasts to the tensor it describes. The
/// methods give nothing where the result would be unknown or too large.
struct ChannelMap {
  /// `ids` lie along the last of `rank` axes.
  static ChannelMap alongLast(int64_t rank, std::vector<int> ids);

  bool varies(int64_t axis) const { return shape[axis] > 1; }
  bool variesOnlyLast() const {
    return !shape.empty() && static_cast<int64_t>(ids.size()) == shape.back();
  }

  std::optional<ChannelMap> broadcast(llvm::ArrayRef<int64_t> target) const;
  ChannelMap transpose(llvm::ArrayRef<int64_t> permutation) const;
  ChannelMap slice(llvm::ArrayRef<Span> spans) const;
  /// `from` and `to` are the shapes of the tensor.
  std::optional<ChannelMap> reshape(llvm::ArrayRef<int64_t> from,
                                    llvm::ArrayRef<int64_t> to) const;
  std::optional<ChannelMap> gather(GatherOp op) const;
  /// `parts` have one shape, but for `axis`.
  static ChannelMap concat(llvm::ArrayRef<ChannelMap> parts, int64_t axis);

  Shape shape;
  std::vector<int> ids;
};

} // namespace qopt::qnn

#endif // QOPT_DIALECTS_QNN_CHANNELMAP_H
