// Fuzzes the ONNX importer, and with it the verifiers and folders of qnn.

#include "lib/onnx/Import.h"

#include "mlir/IR/Diagnostics.h"

#include <onnx/onnx_pb.h>

#include <random>

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" size_t LLVMFuzzerMutate(char *data, size_t size, size_t maxSize);

using Field = std::pair<Message *, const FieldDescriptor *>;

static void collectFields(Message *message, std::vector<Field> &fields) {
  const auto *reflection = message->GetReflection();
  std::vector<const FieldDescriptor *> present;
  reflection->ListFields(*message, &present);
  for (const FieldDescriptor *field : present) {
    fields.emplace_back(message, field);
    if (!field->message_type())
      continue;
    if (!field->is_repeated())
      collectFields(reflection->MutableMessage(message, field), fields);
    else
      for (int i : llvm::seq(reflection->FieldSize(*message, field)))
        collectFields(reflection->MutableRepeatedMessage(message, field, i),
                      fields);
  }
}

/// Makes a change of length, which as an edit of bytes would break the framing.
static void mutateField(Message &model, std::minstd_rand &random) {
  std::vector<Field> fields;
  collectFields(&model, fields);
  if (fields.empty())
    return;
  auto [message, field] = fields[random() % fields.size()];
  const auto *reflection = message->GetReflection();
  constexpr int64_t kEdges[] = {0,       1,         2,         -1,       -3,
                                1 << 15, INT32_MAX, INT64_MAX, INT64_MIN};
  int64_t edge = kEdges[random() % std::size(kEdges)];
  bool isInteger = field->cpp_type() == FieldDescriptor::CPPTYPE_INT64;
  if (field->is_repeated()) {
    int last = reflection->FieldSize(*message, field) - 1;
    int index = static_cast<int>(random() % (last + 1));
    if (isInteger && random() % 4) {
      reflection->SetRepeatedInt64(message, field, index, edge);
    } else {
      reflection->SwapElements(message, field, index, last);
      if (random() % 2)
        reflection->RemoveLast(message, field);
    }
  } else if (isInteger) {
    reflection->SetInt64(message, field, edge);
  } else {
    reflection->ClearField(message, field);
  }
}

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" size_t LLVMFuzzerCustomMutator(char *data, size_t size,
                                          size_t maxSize, unsigned seed) {
  std::minstd_rand random(seed);
  onnx::ModelProto model;
  if (random() % 2 && model.ParseFromArray(data, static_cast<int>(size))) {
    mutateField(model, random);
    if (model.SerializeToArray(data, static_cast<int>(maxSize)))
      return model.ByteSizeLong();
  }
  return LLVMFuzzerMutate(data, size, maxSize);
}

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const char *data, size_t size) {
  // A context is slow to make, but keeps every attribute that it has seen.
  static std::optional<mlir::MLIRContext> context;
  static unsigned runs = 0;
  if (runs++ % 1000 == 0)
    context.emplace(mlir::MLIRContext::Threading::DISABLED);
  unsigned errors = 0;
  mlir::ScopedDiagnosticHandler counter(
      &*context, [&](mlir::Diagnostic &found) {
        errors += found.getSeverity() == mlir::DiagnosticSeverity::Error;
      });
  // No folder has this name, so no external data is found.
  mlir::OwningOpRef<mlir::ModuleOp> model = qopt::importOnnx(
      {llvm::StringRef(data, size), "/dev/null/model.onnx"}, &*context);
  if (errors != (model ? 0 : 1))
    llvm::report_fatal_error("expected either a model or one error");
  return 0;
}
