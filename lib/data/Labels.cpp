#include "lib/data/Labels.h"

#include "lib/data/ArrayFile.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/LineIterator.h"
#include "llvm/Support/MemoryBuffer.h"

using namespace llvm;

namespace qopt {

static Expected<std::vector<int64_t>> readLabelLines(StringRef path) {
  auto file = MemoryBuffer::getFile(path);
  if (!file)
    return createStringError(file.getError().message());
  std::vector<std::pair<StringRef, int64_t>> rows;
  for (line_iterator line(**file); !line.is_at_end(); ++line) {
    StringRef text = line->trim();
    text.consume_front("\xEF\xBB\xBF");
    if (text.empty())
      continue;
    size_t start = text.find_last_of(" \t,") + 1;
    auto &[name, label] = rows.emplace_back(text.take_front(start), 0);
    // A folder's files are in the order of their stems.
    name = name.rtrim(" \t,").rsplit('.').first;
    if (!to_integer(text.drop_front(start), label, 10))
      return createStringError("line " + Twine(line.line_number()) +
                               " does not end in the number of a class");
  }
  stable_sort(rows, [](const auto &a, const auto &b) {
    return a.first.compare_numeric(b.first) < 0;
  });
  std::vector<int64_t> labels;
  append_range(labels, make_second_range(rows));
  return labels;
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

Expected<std::vector<int64_t>> readLabels(StringRef path) {
  Expected<std::vector<int64_t>> labels = path.ends_with_insensitive(".txt")
                                              ? readLabelLines(path)
                                              : readLabelArray(path);
  if (labels)
    return labels;
  return createStringError("labels '" + path +
                           "': " + toString(labels.takeError()));
}

} // namespace qopt
