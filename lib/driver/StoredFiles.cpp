#include "lib/driver/StoredFiles.h"

#include "lib/driver/Command.h"
#include "lib/driver/Version1Model.h"
#include "lib/execution/Signature.h"
#include "lib/finetune/Checkpoint.h"

using namespace mlir;

namespace qopt {

LogicalResult StoredFiles::read(ArrayRef<std::string> tablePaths,
                                ModuleOp model, const Settings &settings) {
  paths = tablePaths;
  for (const std::string &path : paths)
    if (failed(check(model.getContext(), CalibrationTable::read(path).moveInto(
                                             tables.emplace_back()))))
      return failure();

  auto isOld = [](const CalibrationTable &table) { return table.version == 1; };
  bool hasOldCheckpoint = !settings.checkpoint.empty() &&
                          Checkpoint::readVersion(settings.checkpoint) == 1;
  if (!hasOldCheckpoint && llvm::none_of(tables, isOld))
    return success();
  OwningOpRef<ModuleOp> old = prepareAsVersion1(model, settings);
  if (!old)
    return failure();
  if (hasOldCheckpoint)
    version1Graphs = listVersion1Graphs(getEntry(*old));
  for (size_t index : llvm::seq(tables.size()))
    if (isOld(tables[index]) && failed(adapt(index, *old)))
      return failure();
  return success();
}

LogicalResult
StoredFiles::mergeTables(ModuleOp prepared,
                         std::optional<CalibrationTable> &merged) {
  for (size_t index : llvm::seq(tables.size())) {
    if (failed(adapt(index, prepared)))
      return failure();
    if (merged)
      merged->merge(tables[index]);
    else
      merged = std::move(tables[index]);
  }
  return success();
}

LogicalResult StoredFiles::adapt(size_t index, ModuleOp prepared) {
  if (llvm::Error error =
          tables[index].adaptTo(getEntry(prepared)).moveInto(tables[index]))
    return fail(prepared.getContext())
           << "'" << paths[index] << "': " << toString(std::move(error));
  return success();
}

} // namespace qopt
