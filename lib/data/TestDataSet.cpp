#include "lib/data/TestDataSet.h"

#include "lib/data/Folder.h"
#include "lib/data/TensorProto.h"

#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"

using namespace llvm;
using onnx::TensorProto;

namespace qopt {
namespace {

struct InputFile {
  std::string fileName, tensorName;
  size_t position;
  ArrayReader reader;
};

Expected<NumberFormat> getFormat(int dataType) {
  if (dataType == TensorProto::UNDEFINED ||
      !TensorProto::DataType_IsValid(dataType))
    return createStringError("not an ONNX tensor: it has no known type");
  // But for these two, ONNX's names are NumPy's.
  std::string name =
      dataType == TensorProto::FLOAT ? "float32"
      : dataType == TensorProto::DOUBLE
          ? "float64"
          : StringRef(TensorProto::DataType_Name(dataType)).lower();
  if (std::optional<ElementType> type = findElementType(name))
    return NumberFormat::get(*type);
  return createStringError("the element type " + name + " is not supported");
}

/// Moves the elements out of `tensor`.
Expected<ArrayReader> takeArray(TensorProto &tensor) {
  NpyHeader header;
  if (Error error = getFormat(tensor.data_type()).moveInto(header.format))
    return error;
  if (tensor.data_location() == TensorProto::EXTERNAL)
    return createStringError("samples with external data are not supported");
  header.shape.assign(tensor.dims().begin(), tensor.dims().end());
  if (any_of(header.shape, [](int64_t size) { return size < 0; }))
    return createStringError("the shape has a negative dimension");
  if (Error error = checkLimits(header.shape))
    return error;

  std::string bytes = tensor.raw_data().empty()
                          ? packTypedData(tensor, header.format.byteWidth)
                          : std::move(*tensor.mutable_raw_data());
  if (Error error = checkDataSize(header, bytes.size()))
    return error;
  return ArrayReader::wrap(std::move(header), std::move(bytes));
}

Expected<InputFile> readInputFile(StringRef path, size_t position) {
  auto file = MemoryBuffer::getFile(path, /*IsText=*/false,
                                    /*RequiresNullTerminator=*/false);
  if (!file)
    return createStringError(StringRef(file.getError().message()).lower());
  StringRef bytes = (*file)->getBuffer();
  if (bytes.empty())
    return createStringError("the file is empty");
  TensorProto tensor;
  if (bytes.size() > INT_MAX ||
      !tensor.ParseFromArray(bytes.data(), bytes.size()))
    return createStringError("truncated, corrupt or not an ONNX tensor");
  Expected<ArrayReader> reader = takeArray(tensor);
  if (!reader)
    return reader.takeError();
  return InputFile{sys::path::filename(path).str(), tensor.name(), position,
                   std::move(*reader)};
}

/// The file for each input: the one that bears its name, or else its position.
Expected<std::vector<InputFile *>> matchFiles(MutableArrayRef<InputFile> files,
                                              ArrayRef<TensorSpec> inputs) {
  bool areAllNamed = all_of(inputs, [&](const TensorSpec &input) {
    return any_of(files, [&](const InputFile &file) {
      return file.tensorName == input.name;
    });
  });
  std::vector<InputFile *> matches(inputs.size());
  for (InputFile &file : files) {
    const auto *named = find_if(inputs, [&](const TensorSpec &input) {
      return input.name == file.tensorName;
    });
    // Like a further key in a .npz file, this one is for something else.
    if (named == inputs.end() && areAllNamed && !file.tensorName.empty())
      continue;
    size_t index =
        named == inputs.end() ? file.position : named - inputs.begin();
    if (index >= inputs.size())
      return createStringError(
          formatv("found {0}, but the model has {1} {2}", file.fileName,
                  inputs.size(), inputs.size() == 1 ? "input" : "inputs"));
    if (matches[index])
      return createStringError(formatv(
          "both {0} and {1} are for input '{2}', by name or by position",
          matches[index]->fileName, file.fileName, inputs[index].name));
    matches[index] = &file;
  }
  for (auto [index, match] : enumerate(matches))
    if (!match)
      return createStringError(formatv("no tensor for input '{0}': expected "
                                       "one of that name, or input_{1}.pb",
                                       inputs[index].name, index));
  return matches;
}

} // namespace

Expected<std::vector<ArrayReader>>
openTestDataSet(StringRef folder, ArrayRef<TensorSpec> inputs) {
  Expected<std::vector<std::string>> paths = listFolder(folder);
  if (!paths)
    return paths.takeError();
  std::vector<InputFile> files;
  for (StringRef path : *paths) {
    std::optional<size_t> position = getInputPosition(path);
    if (!position)
      continue;
    Expected<InputFile> file = readInputFile(path, *position);
    if (!file)
      return createStringError(sys::path::filename(path) + ": " +
                               toString(file.takeError()));
    files.push_back(std::move(*file));
  }

  Expected<std::vector<InputFile *>> matches = matchFiles(files, inputs);
  if (!matches)
    return matches.takeError();
  std::vector<ArrayReader> readers;
  for (InputFile *file : *matches)
    readers.push_back(std::move(file->reader));
  return readers;
}

} // namespace qopt
