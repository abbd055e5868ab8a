#include "lib/data/Npz.h"
#include "test/unit/data/DataFixture.h"

#include <zip.h>

#include <cmath>

using namespace llvm;

namespace qopt {
namespace {

std::string makeNpy(const std::string &descr, const std::string &shape,
                    const std::string &data, const std::string &order = "False",
                    char version = 1) {
  std::string dictionary = "{'descr': '" + descr +
                           "', 'fortran_order': " + order + ", 'shape': (" +
                           shape + "), }\n";
  std::string length(version == 1 ? 2 : 4, 0);
  length[0] = char(dictionary.size());
  return "\x93NUMPY" + std::string{version, 0} + length + dictionary + data;
}

class ArraysTest : public DataFixture {
protected:
  Outcome readNpy(const std::string &bytes, ElementType type,
                  const Shape &shape) {
    writeFile("d.npy", bytes);
    return readAll("d.npy", {{"x", type, shape}});
  }

  void compress(const std::string &npy) {
    zip_t *archive = zip_open(getPath("d.npz").c_str(), ZIP_CREATE, nullptr);
    zip_file_add(archive, "x.npy",
                 zip_source_buffer(archive, npy.data(), npy.size(), 0), 0);
    ASSERT_EQ(zip_close(archive), 0);
  }

  /// Feeds ramps of the shapes `data` to inputs "a", "b", ...
  Outcome feed(const std::vector<Shape> &data, const std::vector<Shape> &model,
               OpenBatch openBatch = OpenBatch::OneSample) {
    std::vector<std::string> names;
    std::vector<Tensor> tensors;
    std::vector<TensorSpec> inputs;
    for (size_t i = 0; i < data.size(); ++i) {
      names.emplace_back(1, 'a' + i);
      tensors.push_back(makeRamp(data[i]));
      inputs.push_back({names[i], kF32, model[i]});
    }
    cantFail(writeNpz(getPath("d.npz"), names, tensors));
    return readAll("d.npz", inputs, {}, openBatch);
  }

  /// "2 of 4x3", or the error.
  std::string cut(const std::vector<Shape> &data,
                  const std::vector<Shape> &model,
                  OpenBatch openBatch = OpenBatch::OneSample) {
    Outcome outcome = feed(data, model, openBatch);
    if (!outcome.error.empty())
      return outcome.error;
    std::string text = std::to_string(outcome.batches.size()) + " of";
    for (const Tensor &input : outcome.batches[0].inputs)
      text += " " + formatShape(input.shape);
    return text;
  }
};

TEST_F(ArraysTest, ReadsEveryHeaderVersion) {
  for (char version : {1, 2, 3})
    EXPECT_EQ(readNpy(makeNpy("<f4", "2,", pack({1.F, 2.F}), "False", version),
                      kF32, {2})
                  .values,
              Values({1, 2}));
}

TEST_F(ArraysTest, ReadsBigEndianFortranOrder) {
  std::string data = {0, 1, 0, 4, 0, 2, 0, 5, 0, 3, 1, 0};
  EXPECT_EQ(
      readNpy(makeNpy(">i2", "2, 3", data, "True"), ElementType::Int64, {1, 3})
          .values,
      Values({1, 2, 3, 4, 5, 256}));
}

TEST_F(ArraysTest, ConvertsFloatsUnlessTheyOverflow) {
  std::string doubles = makeNpy("<f8", "3,", pack({0.5, -HUGE_VAL, 1e5}));
  EXPECT_EQ(readNpy(doubles, kF32, {3}).values, Values({0.5, -HUGE_VAL, 1e5}));
  EXPECT_MENTIONS(readNpy(doubles, ElementType::Float16, {3}).error,
                  "input 'x': the float64 value 1.000e+05 does not fit");
  EXPECT_EQ(
      readNpy(makeNpy("<f2", "", pack<uint16_t>({0xBE00})), kF32, {}).values,
      Values({-1.5}));
}

TEST_F(ArraysTest, ConvertsIntegersThatFit) {
  auto convert = [&](int64_t value, ElementType type) {
    return readNpy(makeNpy("<i8", "", pack({value})), type, {});
  };
  EXPECT_EQ(convert(-128, ElementType::Int8).values, Values({-128}));
  EXPECT_EQ(convert(1, ElementType::Bool).values, Values({1}));
  EXPECT_MENTIONS(convert(128, ElementType::Int8).error, "128 does not fit");
  EXPECT_MENTIONS(convert(-1, ElementType::UInt64).error, "-1 does not fit");
  EXPECT_MENTIONS(convert(2, ElementType::Bool).error, "2 does not fit");
}

TEST_F(ArraysTest, DoesNotMixFloatsAndIntegers) {
  EXPECT_MENTIONS(readNpy(makeNpy("|u1", "", "a"), kF32, {}).error,
                  "input 'x': found uint8 data, expected float32");
  EXPECT_MENTIONS(
      readNpy(makeNpy("<f4", "", "abcd"), ElementType::Int64, {}).error,
      "found float32 data, expected int64");
}

TEST_F(ArraysTest, MasksServeAnyType) {
  for (ElementType type :
       {ElementType::Bool, ElementType::Int64, ElementType::Float16, kF32})
    EXPECT_EQ(
        readNpy(makeNpy("|b1", "3,", {1, 0, char(255)}), type, {3}).values,
        Values({1, 0, 1}));
}

TEST_F(ArraysTest, RefusesArraysPastTheLimits) {
  std::string ones;
  for (int i = 0; i < 17; ++i)
    ones += "1, ";
  EXPECT_MENTIONS(
      readNpy(makeNpy("<f4", ones, "abcd"), kF32, Shape(16, 1)).error,
      "rank 17 is above the limit of 16");
  Shape open = {kAnySize, kAnySize};
  EXPECT_MENTIONS(
      readNpy(makeNpy("<f4", "17179869185, 0", ""), kF32, open).error,
      "above the limit of 2^34");
  EXPECT_MENTIONS(
      readNpy(makeNpy("<f4", "17179869184, 0", ""), kF32, open).error,
      "every sample is empty");
  EXPECT_MENTIONS(cut({{1, 2}}, {{int64_t(1) << 34, 2}}),
                  "above the limit of 2^34");
}

TEST_F(ArraysTest, RejectsBadFiles) {
  std::pair<std::string, const char *> cases[] = {
      {"", "the file is empty"},
      {"1,2,3", "not a .npz file"},
      {"PK\3\4 and no more", "truncated or corrupt .npz"},
      {"\x93NUMPY\2\1\xFF\xFF\xFF\xFF", "claims to be 4294967295 bytes"},
      {makeNpy("<f4", "", "abcd", "False", 4), "version 4"},
      {makeNpy("|O", "1,", "pickle"), "pickled"},
      {makeNpy("|O", "1,", "pickle"), "a folder with one file each"},
      {makeNpy("<c8", "1,", "abcdefgh"), "'<c8'"},
      {makeNpy("<f4", "-1,", ""), "'shape'"},
      {makeNpy("<f4", "0, 4000000000, 4000000000", ""), "too large"},
      {makeNpy("<f4", "1000000000000,", "abcd"), "truncated"},
      {makeNpy("<f4", "0,", ""), "no samples"}};
  for (auto &[bytes, cause] : cases) {
    std::string error = readNpy(bytes, kF32, {kAnySize}).error;
    EXPECT_MENTIONS(error, "d.npy");
    EXPECT_MENTIONS(error, cause);
  }
  EXPECT_MENTIONS(readAll("absent", {}).error, "no such file");
}

TEST_F(ArraysTest, NoticesEveryTruncation) {
  feed({{2}}, {{2}});
  for (const std::string &bytes :
       {readFile("d.npz"), makeNpy("<f4", "2,", "abcdefgh")})
    for (size_t size = 0; size < bytes.size(); ++size) {
      writeFile("cut", bytes.substr(0, size));
      EXPECT_NE(readAll("cut", {{"a", kF32, {2}}}).error, "") << size;
    }
}

TEST_F(ArraysTest, VerifiesTheChecksum) {
  feed({{100}}, {{100}});
  std::string bytes = readFile("d.npz");
  bytes[bytes.find(pack({50.F}))] ^= 1;
  writeFile("d.npz", bytes);
  EXPECT_MENTIONS(readAll("d.npz", {{"a", kF32, {1}}}).error, "crc error");
}

TEST_F(ArraysTest, ReadsCompressedEntries) {
  compress(makeNpy("<f4", "100000,", std::string(400000, 0)));
  ASSERT_LT(readFile("d.npz").size(), 1000U);
  EXPECT_EQ(readAll("d.npz", {{"x", kF32, {100000}}}).values, Values(100000));
}

TEST_F(ArraysTest, RejectsEntriesThatInflateTooFar) {
  compress(makeNpy("<f4", "1,", "abcd") + "more");
  std::string bytes = readFile("d.npz");
  // The uncompressed size, in the central directory.
  bytes[bytes.rfind("PK\1\2") + 24] -= 4;
  writeFile("d.npz", bytes);
  EXPECT_MENTIONS(readAll("d.npz", {{"x", kF32, {1}}}).error, "corrupt");
}

TEST_F(ArraysTest, FindsInputsByName) {
  std::string name = "gpu_0/données:0";
  cantFail(writeNpz(getPath("d.npz"), {"labels", name},
                    {makeRamp({5}), makeRamp({2})}));
  EXPECT_EQ(readAll("d.npz", {{name, kF32, {2}}}).values, Values({0, 1}));
  EXPECT_MENTIONS(readAll("d.npz", {{"x", kF32, {2}}}).error,
                  "expected 'x', found 'labels', '" + name + "'");
}

TEST_F(ArraysTest, UnnamedArraysServeOneInput) {
  cantFail(writeNpz(getPath("d.npz"), {"arr_0"}, {makeRamp({})}));
  writeFile("d.npy", makeNpy("<f4", "", "abcd"));
  TensorSpec x = {"x", kF32, {}}, y = {"y", kF32, {}};
  for (StringRef file : {"d.npz", "d.npy"}) {
    EXPECT_EQ(readAll(file, {x}).error, "");
    EXPECT_MENTIONS(readAll(file, {x, y}).error, "'x', 'y'");
  }
}

TEST_F(ArraysTest, RejectsImageOptions) {
  feed({{2}}, {{2}});
  ImageOptions options;
  options.bgr = true;
  EXPECT_MENTIONS(readAll("d.npz", {{"a", kF32, {2}}}, options).error,
                  "only to a folder of images");
}

TEST_F(ArraysTest, FillsTheLastBatch) {
  Outcome outcome = feed({{4, 2}}, {{3, 2}});
  EXPECT_EQ(outcome.numSamples, 4);
  EXPECT_EQ(outcome.values, Values({0, 1, 2, 3, 4, 5, 6, 7, 6, 7, 6, 7}));
  ASSERT_EQ(outcome.batches.size(), 2U);
  EXPECT_EQ(outcome.batches[0].fillerRows, 0);
  EXPECT_EQ(outcome.batches[1].fillerRows, 2);
  EXPECT_EQ(outcome.batches[1].firstSample, 3);
  EXPECT_EQ(outcome.batches[1].index, 1);
  EXPECT_EQ(outcome.order, "0:3x2 1:3x2");
}

TEST_F(ArraysTest, CutsOneInput) {
  EXPECT_EQ(cut({Shape()}, {Shape()}), "1 of scalar");
  EXPECT_EQ(cut({{3}}, {Shape()}), "3 of scalar");
  EXPECT_EQ(cut({{0, 3}}, {{0, 3}}), "1 of 0x3");
  EXPECT_EQ(cut({{2, 0}}, {{2, 0}}), "1 of 2x0");
  EXPECT_EQ(cut({{3}}, {{1, 3}}), "1 of 1x3");
  EXPECT_EQ(cut({{3}}, {{kAnySize, 3}}), "1 of 1x3");
  EXPECT_EQ(cut({{5, 2, 3}}, {{kAnySize, 3}}), "5 of 2x3");
  EXPECT_EQ(cut({{5, 7}}, {{kAnySize, kAnySize}}), "5 of 1x7");
  EXPECT_EQ(cut({{5, 7}}, {{kAnySize, 7}}, OpenBatch::AllSamples), "1 of 5x7");
  EXPECT_MENTIONS(cut({{3}}, {{2, 3}}),
                  "d.npz': input 'a': found shape 3, expected 2x3");
  EXPECT_MENTIONS(cut({{2, 8, 8, 3}}, {{1, 3, 8, 8}}),
                  "data looks channels-last");
}

TEST_F(ArraysTest, TellsAMissingBatchAxisByRank) {
  EXPECT_EQ(cut({{64}}, {{kAnySize, kAnySize}}), "1 of 1x64");
  EXPECT_EQ(cut({{3, 3, 3}}, {{kAnySize, 3, kAnySize, kAnySize}}),
            "1 of 1x3x3x3");
  EXPECT_EQ(cut({Shape()}, {{kAnySize}}), "1 of 1");
  EXPECT_EQ(cut({{5, 7}, {5}}, {{kAnySize, kAnySize}, {}}), "5 of 1x7 scalar");
  EXPECT_MENTIONS(cut({{3}}, {{2, 3}}), "a leading axis of 1");
}

TEST_F(ArraysTest, KeepsAVectorWhole) {
  EXPECT_EQ(cut({{64}}, {{kAnySize}}), "1 of 64");
  EXPECT_EQ(cut({{5}, {5, 2}}, {{kAnySize}, {kAnySize, 2}}), "5 of 1 1x2");
}

TEST_F(ArraysTest, AllowsAnEmptyInputBesideTheFirst) {
  EXPECT_EQ(cut({{2, 3}, {0, 4}}, {{kAnySize, 3}, {kAnySize, 4}}),
            "1 of 2x3 0x4");
}

TEST_F(ArraysTest, KeepsInputsInStep) {
  EXPECT_EQ(cut({{4}, {6}}, {{2}, {3}}), "2 of 2 3");
  EXPECT_EQ(cut({{5}, {5}}, {{4}, {4}}), "2 of 4 4");
  EXPECT_EQ(cut({{5}, {5}}, {{kAnySize}, {4}}), "2 of 4 4");
  EXPECT_EQ(cut({{5}, {}}, {{kAnySize}, {}}), "1 of 5 scalar");
  const char *outOfStep = "do not fill the same batches";
  EXPECT_MENTIONS(cut({{4}, {6}}, {{2}, {2}}), outOfStep);
  EXPECT_MENTIONS(cut({{5}, {6}}, {{4}, {4}}), outOfStep);
  EXPECT_MENTIONS(cut({{3}, {6}}, {{2}, {3}}), outOfStep);
  EXPECT_MENTIONS(cut({{3}, {6}}, {{kAnySize}, {kAnySize}}), outOfStep);
}

TEST_F(ArraysTest, FailedWriteKeepsTheOldFile) {
  writeFile("d.npz", "old");
  Tensor ramp = makeRamp({2});
  EXPECT_MENTIONS(
      toString(writeNpz(getPath("d.npz"), {"a", "a"}, {ramp, ramp})),
      "two arrays are named 'a'");
  EXPECT_EQ(readFile("d.npz"), "old");
  for (StringRef name : {"absent/d.npz", "."})
    EXPECT_MENTIONS(toString(writeNpz(getPath(name), {"a"}, {ramp})),
                    "cannot write");
}

} // namespace
} // namespace qopt
