#include "passes/codegen/RowGroup.h"

#include "passes/codegen/Views.h"

using namespace mlir;

namespace qopt {

std::optional<RowGroup> RowGroup::start(const LoopNest &seed, Accepts accepts) {
  RowGroup group;
  group.rows = seed.count(seed.getParallelLoops());
  group.columns = seed.count(seed.getReductionLoops());
  group.accepts = accepts;
  if (group.columns == 1 || !group.append(seed))
    return std::nullopt;
  return group;
}

RowGroup RowGroup::wrap(const LoopNest &nest, const Size &columns) {
  RowGroup group;
  group.rows = nest.count(nest.getParallelLoops()) / columns;
  group.columns = columns;
  group.members.push_back({nest, Kind::PerElement});
  return group;
}

std::optional<RowGroup::Member> RowGroup::fit(LoopNest nest) const {
  Loops across = nest.getParallelLoops(), along = nest.getReductionLoops();
  if (!accepts || nest.op.getNumDpsInits() != 1)
    return std::nullopt;
  Kind kind = Kind::Reduction;
  if (along.empty()) {
    while (!across.empty() && nest.count(across) != rows)
      along.insert(along.begin(), across.pop_back_val());
    kind = along.empty() ? Kind::PerRow : Kind::PerElement;
  }
  if (nest.count(across) != rows ||
      (kind != Kind::PerRow && nest.count(along) != columns) ||
      (kind == Kind::Reduction && !nest.findCombiner()))
    return std::nullopt;
  nest.split(along, across);
  return Member{std::move(nest), kind};
}

/// Whether all members go through each written buffer as its writer does.
bool RowGroup::keepsRowsApart() const {
  auto follows = [](const Access &access, const Access &written) {
    return access.root != written.root ||
           (access.offset == written.offset &&
            access.across == written.across &&
            (access.along == written.along ||
             (access.along.isLinear(0) && written.along.isLinear(0))));
  };
  for (const Member &writer : members)
    for (const Member &other : members)
      if (!llvm::all_of(other.nest.accesses,
                        [&](const Access &access) {
                          return follows(access, writer.nest.accesses.back());
                        }) ||
          llvm::is_contained(
              llvm::map_range(other.nest.captured, getRootBuffer),
              writer.getResult()))
        return false;
  return true;
}

bool RowGroup::prepend(const LoopNest &nest) {
  std::optional<Member> member = fit(nest);
  if (!member)
    return false;
  members.push_front(std::move(*member));
  if (keepsRowsApart() && accepts(*this, members.front()))
    return true;
  members.pop_front();
  return false;
}

bool RowGroup::append(const LoopNest &nest) {
  std::optional<Member> member = fit(nest);
  if (!member)
    return false;
  members.push_back(std::move(*member));
  if (keepsRowsApart() && accepts(*this, members.back()))
    return true;
  members.pop_back();
  return false;
}

bool RowGroup::escapes(Value buffer) const {
  return isa<BlockArgument>(buffer) ||
         llvm::any_of(buffer.getUsers(), [&](Operation *user) {
           if (isa<ViewLikeOpInterface>(user))
             return escapes(user->getResult(0));
           return llvm::none_of(members, [&](const Member &member) {
             return member.nest.op == user;
           });
         });
}

/// Whether `writer` may write a buffer that `other` uses.
static bool writesInto(Operation *writer, Operation *other) {
  auto destinations = dyn_cast<DestinationStyleOpInterface>(writer);
  if (!destinations)
    return true;
  auto written = llvm::map_to_vector(destinations.getDpsInits(), getRootBuffer);
  return other
      ->walk([&](Operation *user) {
        for (Value operand : user->getOperands())
          if (llvm::is_contained(written, getRootBuffer(operand)))
            return WalkResult::interrupt();
        return WalkResult::advance();
      })
      .wasInterrupted();
}

bool RowGroup::isIndependentOf(Operation *op) const {
  return llvm::none_of(members, [&](const Member &member) {
    return writesInto(member.nest.op, op) || writesInto(op, member.nest.op);
  });
}

} // namespace qopt
