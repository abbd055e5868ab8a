#include "test/unit/data/DataFixture.h"

#include <onnx/onnx_pb.h>

using namespace llvm;
using onnx::TensorProto;

namespace qopt {
namespace {

TensorProto makeProto(TensorProto::DataType type, const Shape &shape,
                      const std::string &rawData = "") {
  TensorProto tensor;
  tensor.set_data_type(type);
  tensor.mutable_dims()->Add(shape.begin(), shape.end());
  tensor.set_raw_data(rawData);
  return tensor;
}

class TestDataSetsTest : public DataFixture {
protected:
  void writeScalar(StringRef file, float value, const std::string &name = "") {
    TensorProto tensor = makeProto(TensorProto::FLOAT, {}, pack({value}));
    tensor.set_name(name);
    writeFile(file, tensor.SerializeAsString());
  }

  Outcome readProto(const TensorProto &tensor, ElementType type) {
    writeFile("input_0.pb", tensor.SerializeAsString());
    return readAll("", {{"x", type, {kAnySize}}});
  }

  /// Numbers the files like `names`. Gives the numbers that the inputs "x" and
  /// "y" received, or the error.
  std::string match(ArrayRef<const char *> names) {
    std::ignore = sys::fs::remove_directories(getPath("set"));
    for (auto [i, name] : enumerate(names))
      writeScalar("set/input_" + std::to_string(i) + ".pb", i, name);
    Outcome outcome = readAll("set", {x, {"y", kF32, {}}});
    std::string numbers;
    for (const Batch &batch : outcome.batches)
      for (const Tensor &input : batch.inputs)
        numbers += std::to_string(int(input.toDoubles()[0]));
    return outcome.error + numbers;
  }

  const TensorSpec x = {"x", kF32, {}};
};

TEST_F(TestDataSetsTest, ReadsOneSetOrSeveral) {
  writeFile("model.onnx", "the model");
  writeNpy("expected.npy", makeRamp({2, 2}));
  for (int i : {10, 2, 0}) {
    writeScalar("test_data_set_" + std::to_string(i) + "/input_0.pb", i);
    writeFile("test_data_set_" + std::to_string(i) + "/output_0.pb", "unread");
  }
  EXPECT_EQ(readAll("", x).values, Values({0, 2, 10}));
  EXPECT_EQ(readAll("", x).batches[2].name, "test_data_set_10");
  EXPECT_EQ(readAll("test_data_set_2/", x).order, "test_data_set_2:scalar");

  writeNpy("more.npy", makeRamp({2}));
  EXPECT_MENTIONS(readAll("", x).error, "and test data sets");
}

TEST_F(TestDataSetsTest, ReportsASetWithoutInputs) {
  writeScalar("test_data_set_0/input_0.pb", 0);
  writeScalar("test_data_set_1/output_0.pb", 0);
  EXPECT_MENTIONS(readAll("", x).error,
                  "test_data_set_1': no tensor for input 'x'");
}

TEST_F(TestDataSetsTest, MatchesByNameThenPosition) {
  EXPECT_EQ(match({"", ""}), "01");
  EXPECT_EQ(match({"y", "x"}), "10");
  EXPECT_EQ(match({"other", "y"}), "01");
  EXPECT_EQ(match({"other", "x", "y"}), "12");
  EXPECT_MENTIONS(match({"y", ""}),
                  "both input_0.pb and input_1.pb are for input 'y'");
  EXPECT_MENTIONS(match({"y"}), "no tensor for input 'x'");
  EXPECT_MENTIONS(match({"", "", ""}),
                  "input_2.pb, but the model has 2 inputs");
}

TEST_F(TestDataSetsTest, ReadsTypedFields) {
  TensorProto narrow = makeProto(TensorProto::INT8, {2});
  narrow.add_int32_data(-3);
  narrow.add_int32_data(4);
  EXPECT_EQ(readProto(narrow, ElementType::Int64).values, Values({-3, 4}));
  TensorProto half = makeProto(TensorProto::FLOAT16, {1});
  half.add_int32_data(0xBE00);
  EXPECT_EQ(readProto(half, kF32).values, Values({-1.5}));
  TensorProto wide = makeProto(TensorProto::DOUBLE, {1});
  wide.add_double_data(0.25);
  EXPECT_EQ(readProto(wide, kF32).values, Values({0.25}));
}

TEST_F(TestDataSetsTest, RejectsBadTensors) {
  TensorProto external = makeProto(TensorProto::FLOAT, {1});
  external.set_data_location(TensorProto::EXTERNAL);
  std::pair<TensorProto, const char *> cases[] = {
      {{}, "the file is empty"},
      {makeProto(TensorProto::UNDEFINED, {1}), "not an ONNX tensor"},
      {makeProto(TensorProto::STRING, {1}), "the element type string"},
      {makeProto(TensorProto::FLOAT, {-1}), "the shape has a negative"},
      {makeProto(TensorProto::FLOAT, {2}, "abcd"), "truncated"},
      {makeProto(TensorProto::FLOAT, Shape(17, 1), "abcd"), "rank 17"},
      {makeProto(TensorProto::FLOAT, {INT64_MAX, 2}), "the shape 9223"},
      {external, "samples with external data"}};
  for (auto &[tensor, cause] : cases)
    EXPECT_MENTIONS(readProto(tensor, kF32).error,
                    std::string("input_0.pb: ") + cause);
}

TEST_F(TestDataSetsTest, NoticesEveryTruncation) {
  std::string bytes =
      makeProto(TensorProto::FLOAT, {2}, "abcdefgh").SerializeAsString();
  for (size_t size = 0; size < bytes.size(); ++size) {
    writeFile("input_0.pb", bytes.substr(0, size));
    EXPECT_NE(readAll("", x).error, "") << size;
  }
}

} // namespace
} // namespace qopt
