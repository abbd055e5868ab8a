#include "lib/data/Npz.h"
#include "test/unit/data/DataFixture.h"

#include "llvm/ADT/ScopeExit.h"

#include <sys/resource.h>
#include <sys/stat.h>

using namespace llvm;

namespace qopt {
namespace {

class FoldersTest : public DataFixture {
protected:
  const TensorSpec open = {"x", kF32, {kAnySize, kAnySize}};
};

TEST_F(FoldersTest, GroupsByShapeAndCountsInNaturalOrder) {
  writeNpy("s1.npy", makeRamp({2}, 10));
  writeNpy("s2.NPY", makeRamp({2, 1}, 20));
  cantFail(writeNpz(getPath("s10.npz"), {"x"}, {makeRamp({1, 2}, 30)}));
  writeNpy("été 1/a.b.npy", makeRamp({2, 2, 1}, 40));
  Outcome outcome = readAll("", open);
  ASSERT_EQ(outcome.order,
            "s1:1x2 s10:1x2 s2:2x1 été 1/a.b#0:2x1 été 1/a.b#1:2x1");
  EXPECT_EQ(outcome.values, Values({10, 11, 30, 31, 20, 21, 40, 41, 42, 43}));
  EXPECT_EQ(outcome.numSamples, 8);
  std::pair<int64_t, int64_t> positions[] = {
      {0, 0}, {2, 3}, {1, 1}, {3, 4}, {4, 6}};
  for (auto [batch, position] : zip_equal(outcome.batches, positions))
    EXPECT_EQ(std::pair(batch.index, batch.firstSample), position);
}

TEST_F(FoldersTest, GroupsByEveryInput) {
  for (auto [name, size] : {std::pair("a.npz", 1), {"b.npz", 2}, {"c.npz", 1}})
    cantFail(writeNpz(getPath(name), {"x", "y"},
                      {makeRamp({1, 1}), makeRamp({size})}));
  EXPECT_EQ(readAll("", {open, {"y", kF32, {kAnySize}}}).order,
            "a:1x1 c:1x1 b:1x1");
}

TEST_F(FoldersTest, KeepsNamesUnique) {
  writeNpy("b.npy", makeRamp({2, 1, 1}));
  for (StringRef name : {"a.npy", "a.npy.npy", "a.npz", "b#0.npy"})
    writeNpy(name, makeRamp({1}));
  EXPECT_EQ(readAll("", open).order,
            "a.npy:1x1 a.npy.npy:1x1 a.npz:1x1 b#0.npy:1x1 b#0:1x1 b#1:1x1");
}

TEST_F(FoldersTest, FillsAFixedBatchPerFile) {
  writeNpy("a.npy", makeRamp({1}, 5));
  writeNpy("b.npy", makeRamp({3, 1}));
  Outcome outcome = readAll("", {{"x", kF32, {2, 1}}});
  ASSERT_EQ(outcome.values, Values({5, 5, 0, 1, 2, 2}));
  EXPECT_EQ(outcome.batches[0].fillerRows, 1);
  EXPECT_EQ(outcome.batches[2].firstSample, 3);
}

TEST_F(FoldersTest, SkipsStrayFiles) {
  for (StringRef stray :
       {"README", ".DS_Store", "._a.npy", "__MACOSX/a.npy", "@eaDir/a.npy",
        "labels.txt", "Thumbs.db", "plot.png"})
    writeFile(stray, "not an array");
  ASSERT_EQ(mkfifo(getPath("pipe.npy").c_str(), 0600), 0);
  writeNpy("a.npy", makeRamp({2}));
  EXPECT_EQ(readAll("", open).order, "a:1x2");
}

TEST_F(FoldersTest, NamesTheFaultyFile) {
  writeNpy("a.npy", makeRamp({2}));
  writeNpy("b.npy", makeRamp({}));
  EXPECT_EQ(readAll("", open).error,
            "'" + getPath("b.npy") +
                "': input 'x': found shape scalar, expected ?x?");
  ASSERT_FALSE(sys::fs::create_link(getPath("absent"), getPath("a0.npy")));
  EXPECT_MENTIONS(readAll("", open).error, "a0.npy': no such file");
}

TEST_F(FoldersTest, NoticesAFileThatChanged) {
  writeNpy("a.npy", makeRamp({2}));
  auto stream =
      cantFail(SampleStream::open(getPath(""), open, {}, OpenBatch::OneSample));
  writeNpy("a.npy", makeRamp({3}));
  EXPECT_MENTIONS(toString(stream->next().takeError()), "a.npy': changed");
}

TEST_F(FoldersTest, KeepsFewFilesOpen) {
  for (int i = 0; i < 200; ++i)
    writeNpy(std::to_string(i) + ".npy", makeRamp({1 + i % 3}));
  rlimit old;
  ASSERT_EQ(getrlimit(RLIMIT_NOFILE, &old), 0);
  rlimit low = {64, old.rlim_max};
  ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &low), 0);
  auto restore = make_scope_exit([&] { setrlimit(RLIMIT_NOFILE, &old); });
  EXPECT_EQ(readAll("", open).batches.size(), 200U);
}

} // namespace
} // namespace qopt
