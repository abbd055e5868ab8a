#include "lib/runtime/cuda/Launch.h"

#include "lib/runtime/cuda/Teams.h"

namespace qopt::runtime::cuda {

static TensorMap encodeMap(const TensorMapDescriptor &given, Address address,
                           const Bindings &bindings) {
  uint64_t sizes[5] = {}, strides[4] = {};
  uint32_t steps[] = {1, 1, 1, 1, 1};
  int lower[3] = {}, upper[3] = {};
  for (int64_t axis = 0; axis < given.rank; ++axis)
    sizes[axis] = bindings.evaluate(given.sizes[axis]);
  for (int64_t axis = 0; axis < given.rank - 1; ++axis)
    strides[axis] = bindings.evaluate(given.strides[axis]);
  for (int64_t axis = 0; axis < given.rank - 2; ++axis) {
    steps[axis + 1] = given.steps[axis];
    lower[axis] = static_cast<int>(given.lower[axis]);
    upper[axis] = static_cast<int>(given.upper[axis]);
  }
  int type = given.elementBytes == 1 ? kBytes : kTf32;
  // The driver numbers the swizzles of 32, 64 and 128 bytes from 1.
  int swizzle = __builtin_ctzll(given.boxBytes) - 4;
  uint32_t box[] = {static_cast<uint32_t>(given.boxBytes / given.elementBytes),
                    static_cast<uint32_t>(given.boxRows)};
  TensorMap map = {};
  if (given.rank == 2)
    getDriver().cuTensorMapEncodeTiled(&map, type, 2, address, sizes, strides,
                                       box, steps, 0, swizzle,
                                       kPromoteTo128Bytes, 0);
  else
    getDriver().cuTensorMapEncodeIm2col(
        &map, type, given.rank, address, sizes, strides, lower, upper, box[0],
        box[1], steps, 0, swizzle, kPromoteTo128Bytes, 0);
  return map;
}

int64_t countSizes(const Launch &launch) {
  const TensorMapDescriptor &map = launch.details.map;
  int64_t lowest = std::min(
      {launch.blocks,
       *std::min_element(std::begin(map.sizes), std::end(map.sizes)),
       *std::min_element(std::begin(map.strides), std::end(map.strides))});
  for (DeviceAddress argument : launch.arguments)
    lowest = std::min(lowest, argument.offset);
  return -lowest;
}

bool start(const Launch &launch, Handle function, const Bindings &bindings,
           Handle stream, bool followsOwn) {
  const Device &device = Device::getCurrent();
  int64_t blocks = bindings.evaluate(launch.blocks);
  if (blocks == 0)
    return false;
  if (int64_t team = launch.details.team)
    blocks = team * countTeams(team, blocks / team, device.multiprocessors);

  std::vector<Address> addresses(launch.arguments.size());
  std::vector<void *> arguments(addresses.size());
  for (size_t i = 0; i < addresses.size(); ++i) {
    addresses[i] = bindings.resolve(launch.arguments[i]);
    arguments[i] = &addresses[i];
  }
  TensorMap map = {};
  if (const TensorMapDescriptor &given = launch.details.map; given.rank > 0) {
    map = encodeMap(given, addresses[given.argument], bindings);
    arguments[given.argument] = &map;
  }

  // Older drivers cannot keep an overlap in a graph.
  constexpr int kFirstWithOverlap = 12030;
  if (followsOwn && launch.details.overlaps &&
      device.driverVersion >= kFirstWithOverlap) {
    LaunchAttribute overlap{kProgrammaticSerialization, {1}};
    LaunchConfig config{{static_cast<unsigned>(blocks), 1, 1},
                        {launch.threads, 1, 1},
                        launch.sharedBytes,
                        stream,
                        &overlap,
                        1};
    getDriver().cuLaunchKernelEx(&config, function, arguments.data(), nullptr);
  } else {
    getDriver().cuLaunchKernel(function, blocks, 1, 1, launch.threads, 1, 1,
                               launch.sharedBytes, stream, arguments.data(),
                               nullptr);
  }
  return true;
}

} // namespace qopt::runtime::cuda
