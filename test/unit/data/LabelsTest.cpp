#include "lib/data/Labels.h"

#include "test/unit/data/DataFixture.h"

#include <gmock/gmock.h>

using namespace qopt;
using testing::ElementsAre;

namespace {

class LabelsTest : public DataFixture {
protected:
  std::vector<int64_t> parse(const std::string &text) {
    writeFile("labels.txt", text);
    return llvm::cantFail(readLabels(getPath("labels.txt")));
  }
};

TEST_F(LabelsTest, BareNumbersKeepTheirOrder) {
  EXPECT_THAT(parse("7\r\n\r\n2\r\n5"), ElementsAre(7, 2, 5));
}

TEST_F(LabelsTest, NamedOnesTakeTheOrderOfAFolder) {
  EXPECT_THAT(parse("cat 10.jpg 3\ncat 9.png,2\nbat.jpg\t1\n"),
              ElementsAre(1, 2, 3));
}

TEST_F(LabelsTest, OneHotRowsAreRefused) {
  writeNpy("labels.npy", makeRamp({2, 3}));
  EXPECT_MENTIONS(toString(readLabels(getPath("labels.npy")).takeError()),
                  "one class for each sample");
}

} // namespace
