#include "passes/gpu/RowGroup.h"

#include "passes/codegen/Views.h"

using namespace mlir;

namespace qopt::simt {

/// Runs of a row that one thread keeps in registers.
static constexpr int64_t kMaxSteps = 8;
static constexpr int64_t kMaxTeam = 512;
/// Bounds a kernel's size, and the time to compile it.
static constexpr size_t kMaxMembers = 24;

Operation *findCombiner(linalg::LinalgOp op) {
  Value sofar = op.getRegionOutputArgs().front();
  Operation *combiner =
      op.getBlock()->getTerminator()->getOperand(0).getDefiningOp();
  bool combines = sofar.hasOneUse() && *sofar.user_begin() == combiner &&
                  combiner->hasOneUse() && arith::getNeutralElement(combiner);
  return combines ? combiner : nullptr;
}

int64_t RowGroup::getTeam() const {
  int64_t runs = columns / run;
  auto team =
      std::min(kWarpSize, static_cast<int64_t>(llvm::PowerOf2Ceil(runs)));
  while (runs > team * kMaxSteps && team < kMaxTeam)
    team *= 2;
  return team;
}

int64_t RowGroup::getSteps() const {
  return llvm::divideCeilSigned(columns / run, getTeam());
}

bool RowGroup::isStreamed() const { return getSteps() > kMaxSteps; }

std::optional<RowGroup> RowGroup::start(const Nest &seed) {
  RowGroup group;
  group.rows = seed.count(seed.getParallelLoops());
  group.columns = seed.count(seed.getReductionLoops());
  group.run = chooseRun(group.columns, sizeof(float));
  if (group.columns == 1 || !group.append(seed))
    return std::nullopt;
  // Neighbouring threads do better on neighbouring results, unless those are
  // too few to fill a GPU.
  constexpr int64_t kFewRows = 8192, kLongRow = 256;
  if (group.rows == 1 || (group.rows <= kFewRows && group.columns >= kLongRow))
    return group;
  for (const Access &access : group.members.front().nest.accesses)
    if (access.along.getRunStride(1) > 1)
      return std::nullopt;
  return group;
}

std::optional<RowGroup::Member> RowGroup::fit(Nest nest) const {
  Loops across = nest.getParallelLoops(), along = nest.getReductionLoops();
  if (nest.op.getNumDpsInits() != 1 || members.size() == kMaxMembers)
    return std::nullopt;
  Kind kind = Kind::Reduction;
  if (along.empty()) {
    while (nest.count(across) > rows)
      along.insert(along.begin(), across.pop_back_val());
    kind = along.empty() ? Kind::PerRow : Kind::PerElement;
  }
  if (nest.count(across) != rows ||
      (kind != Kind::PerRow && nest.count(along) != columns) ||
      (kind == Kind::Reduction && !findCombiner(nest.op)) ||
      (kind == Kind::PerElement && isStreamed()))
    return std::nullopt;
  nest.split(along, across);
  return Member{std::move(nest), kind};
}

bool RowGroup::isPlain(const Member &member, const Access &access) const {
  if (!access.root || access.offset != 0)
    return false;
  int64_t size = cast<MemRefType>(access.root.getType()).getNumElements();
  if (size == rows)
    return access.across.isLinear(1) && access.along.isLinear(0);
  return size == rows * columns && member.kind != Kind::PerRow &&
         access.across.isLinear(columns) && access.along.isLinear(1);
}

/// Then no thread needs what another one has written.
bool RowGroup::sharesOnlyPlainBuffers() const {
  DenseSet<Value> written;
  for (const Member &member : members)
    written.insert(member.nest.accesses.back().root);
  return llvm::all_of(members, [&](const Member &member) {
    return llvm::all_of(member.nest.accesses,
                        [&](const Access &access) {
                          return !written.contains(access.root) ||
                                 isPlain(member, access);
                        }) &&
           llvm::none_of(member.nest.captured, [&](Value value) {
             return written.contains(getRootBuffer(value));
           });
  });
}

bool RowGroup::prepend(const Nest &nest) {
  std::optional<Member> member = fit(nest);
  if (!member)
    return false;
  members.push_front(std::move(*member));
  if (sharesOnlyPlainBuffers())
    return true;
  members.pop_front();
  return false;
}

bool RowGroup::append(const Nest &nest) {
  std::optional<Member> member = fit(nest);
  if (!member)
    return false;
  members.push_back(std::move(*member));
  if (sharesOnlyPlainBuffers())
    return true;
  members.pop_back();
  return false;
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

} // namespace qopt::simt
