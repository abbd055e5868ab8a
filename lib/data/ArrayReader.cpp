#include "lib/data/ArrayReader.h"

using namespace llvm;

namespace qopt {

/// Bounds the memory that conversion needs beside its target.
constexpr size_t kElementsPerChunk = 1 << 16;

Expected<ArrayReader> ArrayReader::open(ByteSource source, uint64_t size) {
  ArrayReader reader(std::move(source));
  reader.bytesLeft = size;
  auto read = [&](MutableArrayRef<char> bytes) {
    return reader.readBytes(bytes);
  };
  if (Error error = readNpyHeader(read, size).moveInto(reader.header))
    return error;
  return reader;
}

ArrayReader ArrayReader::wrap(NpyHeader header, std::string elements) {
  uint64_t size = elements.size();
  ArrayReader reader([elements = std::move(elements),
                      offset = size_t(0)](MutableArrayRef<char> bytes) mutable {
    size_t count = elements.copy(bytes.data(), bytes.size(), offset);
    offset += count;
    return Expected<size_t>(count);
  });
  reader.header = std::move(header);
  reader.bytesLeft = size;
  return reader;
}

Error ArrayReader::readBytes(MutableArrayRef<char> bytes) {
  while (!bytes.empty()) {
    size_t count = 0;
    if (Error error = source(bytes).moveInto(count))
      return error;
    if (count == 0 || count > bytesLeft)
      return createStringError("the data is truncated");
    bytes = bytes.drop_front(count);
    bytesLeft -= count;
  }
  if (bytesLeft > 0)
    return Error::success();
  // An archive verifies its checksum only when asked to read past the end.
  char extra = 0;
  Expected<size_t> count = source(extra);
  if (count && *count > 0)
    return createStringError("corrupt: the data is longer than declared");
  return count.takeError();
}

Error ArrayReader::gatherElements(MutableArrayRef<char> bytes) {
  if (fortranData.empty()) {
    fortranData.resize(bytesLeft);
    if (Error error = readBytes(fortranData))
      return error;
  }
  size_t width = header.format.byteWidth;
  for (char *element = bytes.begin(); element != bytes.end();
       element += width) {
    int64_t rest = numGathered++, offset = 0;
    for (int64_t size : reverse(header.shape)) {
      offset = offset * size + rest % size;
      rest /= size;
    }
    std::copy_n(&fortranData[offset * width], width, element);
  }
  return Error::success();
}

Error ArrayReader::readElements(MutableArrayRef<char> bytes) {
  if (Error error =
          header.isFortranOrder ? gatherElements(bytes) : readBytes(bytes))
    return error;
  size_t width = header.format.byteWidth;
  if (header.isByteSwapped)
    for (char *element = bytes.begin(); element != bytes.end();
         element += width)
      std::reverse(element, element + width);
  return Error::success();
}

Error ArrayReader::read(ElementType type, MutableArrayRef<char> target) {
  NumberFormat format = NumberFormat::get(type);
  std::vector<char> chunk;
  while (!target.empty()) {
    size_t count =
        std::min(target.size() / format.byteWidth, kElementsPerChunk);
    chunk.resize(count * header.format.byteWidth);
    if (Error error = readElements(chunk))
      return error;
    if (Error error =
            convertNumbers(header.format, chunk, format, target.data()))
      return error;
    target = target.drop_front(count * format.byteWidth);
  }
  return Error::success();
}

} // namespace qopt
