#include "lib/data/Labels.h"

#include "lib/data/ArrayFile.h"
#include "lib/data/Folder.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/LineIterator.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"

using namespace llvm;

namespace qopt {

/// A file goes by its path in `folder` or by its own name, with or without its
/// extension.
static Expected<std::vector<int64_t>>
matchFiles(const StringMap<int64_t> &byName, StringRef folder) {
  if (!sys::fs::is_directory(folder))
    return createStringError(
        "its lines name files, but the samples are not a folder");
  Expected<FolderContents> contents = scanFolder(folder);
  if (!contents)
    return contents.takeError();
  std::vector<int64_t> labels;
  StringSet<> used;
  // Files of another kind are strays.
  for (const FolderEntry &file :
       std::max({contents->dataSets, contents->images, contents->arrays},
                [](auto &a, auto &b) { return a.size() < b.size(); })) {
    StringRef path = StringRef(file.path).drop_front(folder.size()).ltrim('/');
    StringRef names[] = {path, file.name, sys::path::filename(path),
                         sys::path::stem(path)};
    const StringRef *name =
        find_if(names, [&](StringRef one) { return byName.contains(one); });
    if (name == std::end(names))
      return createStringError("no line names '" + path + "'");
    if (!used.insert(*name).second)
      return createStringError("several files are called '" + *name + "'");
    labels.push_back(byName.lookup(*name));
  }
  return labels;
}

static Expected<std::vector<int64_t>> readLabelLines(StringRef path,
                                                     StringRef samples) {
  auto file = MemoryBuffer::getFile(path);
  if (!file)
    return createStringError(file.getError().message());
  std::vector<int64_t> labels;
  StringMap<int64_t> byName;
  for (line_iterator line(**file); !line.is_at_end(); ++line) {
    StringRef text = line->trim();
    text.consume_front("\xEF\xBB\xBF");
    if (text.empty())
      continue;
    size_t start = text.find_last_of(" \t,") + 1;
    if (!to_integer(text.drop_front(start), labels.emplace_back(), 10))
      return createStringError("line " + Twine(line.line_number()) +
                               " does not end in the number of a class");
    StringRef name = text.take_front(start).rtrim(" \t,");
    name.consume_front("./");
    if (!name.empty() && !byName.try_emplace(name, labels.back()).second)
      return createStringError("two lines name '" + name + "'");
  }
  return byName.empty() ? labels : matchFiles(byName, samples);
}

static Expected<std::vector<int64_t>> readLabelArray(StringRef path) {
  TensorSpec spec{"labels", ElementType::Int64, {kAnySize}};
  Expected<std::vector<ArrayReader>> readers = openArrays(path, spec);
  if (!readers)
    return readers.takeError();
  const Shape &shape = readers->front().getHeader().shape;
  if (shape.empty() || countElements(shape) != shape.front())
    return createStringError("expected one class for each sample, but the "
                             "shape is " +
                             formatShape(shape));
  std::vector<int64_t> labels(shape.front());
  if (Error error = readers->front().read(
          spec.type, {reinterpret_cast<char *>(labels.data()),
                      labels.size() * sizeof(int64_t)}))
    return error;
  return labels;
}

Expected<std::vector<int64_t>> readLabels(StringRef path, StringRef samples) {
  Expected<std::vector<int64_t>> labels = path.ends_with_insensitive(".txt")
                                              ? readLabelLines(path, samples)
                                              : readLabelArray(path);
  if (labels)
    return labels;
  return createStringError("labels '" + path +
                           "': " + toString(labels.takeError()));
}

} // namespace qopt
