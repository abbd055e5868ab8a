#include "lib/tuning/Search.h"

#include <gmock/gmock.h>

using namespace qopt;
using testing::ElementsAre;

namespace {

/// A model whose noise is the sum of that of its int8 layers.
class SearchTest : public testing::Test {
protected:
  Figures measure(const Choice &choice, double extra = 0) const {
    double total = unexplained + extra;
    total += sumNoise(choice, withForms(noise));
    Figures figures;
    figures.judgedDb = -10 * std::log10(total);
    figures.assuredDb = figures.judgedDb - marginDb;
    return figures;
  }

  /// Each input form leaves its share of a layer's noise.
  std::vector<LayerNoise> withForms(const std::vector<double> &levels) const {
    std::vector<LayerNoise> all;
    for (double level : levels)
      all.push_back({{level, level * rowShare, level * weightShare}});
    return all;
  }

  void setFloatCosts(const std::vector<double> &costs) {
    for (double cost : costs)
      problem.costs.push_back({{Precision::Float, cost}});
  }

  SearchResult solve(double mostNoise) {
    problem.goal.minSqnrDb = -10 * std::log10(mostNoise);
    problem.costs.resize(noise.size(), {{Precision::Float, 1}});
    problem.estimateErrors = [&] {
      numRanked += noise.size();
      return withForms(estimates.empty() ? noise : estimates);
    };
    problem.tryChoice = [&](const Choice &choice) { return measure(choice); };
    problem.tryResult = [&](const SearchResult &result) {
      double extra = 0;
      for (size_t layer : result.int8Weights)
        extra += weightNoise[layer];
      return measure(result.choice, extra);
    };
    return search(&context, problem, journal).value_or(SearchResult());
  }

  /// Each layer's weights are said to make this share of its noise.
  void offerWeights(std::vector<double> shares) {
    problem.offerWeights = [shares = std::move(shares)](size_t layer) {
      return WeightOffer{1, shares[layer]};
    };
  }

  std::vector<double> noise = {1, 50, 2, 30, 4}, estimates, weightNoise;
  double unexplained = 0, marginDb = 0, rowShare = 1, weightShare = 1;
  size_t numRanked = 0;
  SearchProblem problem;
  Journal journal;
  mlir::MLIRContext context{mlir::MLIRContext::Threading::DISABLED};
};

TEST_F(SearchTest, AGoalThatHoldsTakesOneTrial) {
  SearchResult result = solve(100);
  EXPECT_TRUE(result.isMet && result.choice.empty());
  EXPECT_EQ(result.numTrials, 1);
  EXPECT_EQ(numRanked, 0U);
}

TEST_F(SearchTest, MovesTheFewest) {
  EXPECT_THAT(findFloatLayers(solve(40).choice), ElementsAre(1));
  EXPECT_THAT(findFloatLayers(solve(8).choice), ElementsAre(1, 3));
}

TEST_F(SearchTest, PrefersTheCheaper) {
  setFloatCosts({1, 10, 1, 1, 1});
  EXPECT_THAT(findFloatLayers(solve(60).choice), ElementsAre(3));
}

TEST_F(SearchTest, DropsLayersThatALaterOneMadeNeedless) {
  setFloatCosts({0.01, 10, 0.01, 100, 100});
  EXPECT_THAT(findFloatLayers(solve(40).choice), ElementsAre(1));
}

TEST_F(SearchTest, AnImpossibleGoalGivesTheMostAccurate) {
  SearchResult result = solve(0.5);
  EXPECT_FALSE(result.isMet || result.wasCutShort);
  EXPECT_THAT(findFloatLayers(result.choice), ElementsAre(1, 2, 3, 4));
}

TEST_F(SearchTest, MovesEvenTheDearestBeforeItGivesUp) {
  setFloatCosts({1, 1000, 1, 1, 1});
  EXPECT_THAT(findFloatLayers(solve(40).choice), ElementsAre(1));
}

TEST_F(SearchTest, ADependentIsNotTheOneThatStays) {
  problem.dependents = {0};
  EXPECT_FALSE(solve(1.5).isMet);
  EXPECT_THAT(findFloatLayers(solve(2.5).choice), ElementsAre(0, 1, 3, 4));
}

TEST_F(SearchTest, TheLastLayerStaysIfTheOthersFlipADecision) {
  noise = {50, 50, 1};
  estimates = {1, 2, 3};
  EXPECT_THAT(findFloatLayers(solve(2).choice), ElementsAre(0, 1));
}

TEST_F(SearchTest, TrialsHaveTheLastWord) {
  unexplained = 2;
  SearchResult result = solve(8);
  EXPECT_TRUE(result.isMet);
  EXPECT_THAT(findFloatLayers(result.choice), ElementsAre(1, 3, 4));
}

TEST_F(SearchTest, TrialsGrowWithTheLogarithmOfTheLayers) {
  noise.assign(1000, 0.001);
  noise[700] = noise[20] = noise[333] = 10;
  SearchResult result = solve(2);
  EXPECT_THAT(findFloatLayers(result.choice), ElementsAre(20, 333, 700));
  EXPECT_LE(result.numTrials, 10);
}

TEST_F(SearchTest, GoesOnFromTheJournal) {
  problem.maxTrials = 2;
  unexplained = 0.9;
  estimates = {0.01, 50, 0.02, 30, 0.04};
  SearchResult result = solve(4);
  EXPECT_TRUE(result.wasCutShort && !result.isMet);
  EXPECT_EQ(result.numTrials, 2);
  problem.maxTrials = 100;
  result = solve(4);
  EXPECT_EQ(result.numResumed, 2);
  EXPECT_THAT(findFloatLayers(result.choice), ElementsAre(1, 3, 4));
  EXPECT_EQ(numRanked, noise.size());
}

TEST_F(SearchTest, LeavesTheMargin) {
  marginDb = 1;
  EXPECT_THAT(findFloatLayers(solve(8).choice), ElementsAre(1, 3, 4));
}

TEST_F(SearchTest, AMarginOutOfReachIsNoMiss) {
  marginDb = 30;
  EXPECT_TRUE(solve(8).isMet);
}

TEST_F(SearchTest, GetsThereWithWrongEstimates) {
  estimates = {50, 1, 30, 2, 4};
  EXPECT_TRUE(solve(40).isMet);
}

TEST_F(SearchTest, PutsBackWhatAnUnderratedLayerMadeNeedless) {
  noise = {50, 3, 2, 2, 40, 1};
  estimates = {50, 3, 2, 2, 1.5, 1};
  EXPECT_THAT(findFloatLayers(solve(10).choice), ElementsAre(0, 4));
}

TEST_F(SearchTest, OnlyRanksWhereNothingMayBeRaised) {
  problem.mayRaise = false;
  SearchResult result = solve(8);
  EXPECT_TRUE(!result.isMet && result.choice.empty());
  EXPECT_EQ(listNoise({}, journal.errors), noise);
}

TEST_F(SearchTest, TakesASmallLayerWithMostOfTheNoise) {
  problem.guesses = noise = {1e-4, 3e-3, 1e-4};
  problem.shares = {0.49, 0.02, 0.49};
  SearchResult result = solve(0.01);
  EXPECT_THAT(findFloatLayers(result.choice), ElementsAre(1));
  EXPECT_EQ(result.bargains, findFloatLayers(result.choice));
}

TEST_F(SearchTest, LeavesALargeLayerWithMostOfTheNoise) {
  problem.guesses = noise = {1e-4, 3e-3, 1e-4};
  problem.shares = {0.3, 0.4, 0.3};
  EXPECT_TRUE(solve(0.01).choice.empty());
  EXPECT_EQ(numRanked, 0U);
}

TEST_F(SearchTest, LooksForNoiseThatTheGuessesMiss) {
  noise = {1e-4, 3e-3, 1e-4};
  problem.guesses = {1e-4, 1e-4, 1e-4};
  problem.shares = {0.49, 0.02, 0.49};
  EXPECT_THAT(solve(0.01).bargains, ElementsAre(1));
}

TEST_F(SearchTest, KeepsNoBargainThatATrialDisproves) {
  noise = {3e-3, 1e-4, 1e-4};
  problem.guesses = estimates = {1e-4, 3e-3, 1e-4};
  problem.shares = {0.49, 0.02, 0.49};
  EXPECT_TRUE(solve(0.01).choice.empty());
}

TEST_F(SearchTest, RoundsOnlyTheWeightsThatMatterLittle) {
  int numExactTrials = solve(9).numTrials;
  journal = {};
  weightNoise = {0, 0.5, 0, 15, 0};
  offerWeights({0, 0.01, 0, 0.5, 0});
  SearchResult result = solve(9);
  EXPECT_THAT(findFloatLayers(result.choice), ElementsAre(1, 3));
  EXPECT_THAT(result.int8Weights, ElementsAre(1));
  EXPECT_EQ(result.numTrials, numExactTrials + 1);
}

TEST_F(SearchTest, WeightsThatATrialShowsToMatterStayExact) {
  weightNoise = {0, 0.1, 0, 15, 0};
  offerWeights({0, 0.002, 0, 0.02, 0});
  EXPECT_THAT(solve(9).int8Weights, ElementsAre(1));
  journal = {};
  weightNoise[1] = 15;
  SearchResult result = solve(9);
  EXPECT_TRUE(result.isMet && result.int8Weights.empty());
}

TEST_F(SearchTest, SpendsNoAccuracyOnATinyPartOfTheFile) {
  weightNoise = {0, 0.5, 0, 15, 0};
  offerWeights({0, 0.01, 0, 0.5, 0});
  problem.numWeights = 1000;
  EXPECT_TRUE(solve(9).int8Weights.empty());
}

TEST_F(SearchTest, WeightsDoNotSpendABargain) {
  problem.guesses = noise = {1e-4, 3e-3, 1e-4};
  problem.shares = {0.49, 0.02, 0.49};
  weightNoise = {0, 1e-4, 0};
  offerWeights({0, 1e-3, 0});
  SearchResult result = solve(0.01);
  EXPECT_THAT(result.bargains, ElementsAre(1));
  EXPECT_TRUE(result.int8Weights.empty());
}

TEST_F(SearchTest, PutsBackTheLayersOfAnOutputWithRoom) {
  // The first output is just short of the goal. The second is far above it.
  std::vector<size_t> outputs = {0, 0, 1, 1, 1};
  noise = {2, 9, 3, 3, 0.1};
  for (size_t output : outputs)
    problem.reaches.emplace_back(2).set(output);
  problem.goal.minSqnrDb = -10;
  setFloatCosts({1, 10, 1, 1, 1});
  problem.estimateErrors = [&] { return withForms(noise); };
  problem.tryChoice = [&](const Choice &choice) {
    std::array<double, 2> totals = {0.5, 0.5};
    for (auto [layer, output] : llvm::enumerate(outputs))
      totals[output] += choice.count(layer) ? 0 : noise[layer];
    Figures figures;
    for (double total : totals)
      figures.outputAssuredDb.push_back(-10 * std::log10(total));
    figures.judgedDb = figures.assuredDb =
        *llvm::min_element(figures.outputAssuredDb);
    return figures;
  };
  EXPECT_THAT(
      findFloatLayers(
          search(&context, problem, journal).value_or(SearchResult()).choice),
      ElementsAre(0));
}

class LadderTest : public SearchTest {
protected:
  void SetUp() override {
    noise = {100, 10, 0.1};
    problem.costs.assign(3, {{Precision::PerRow, 0.05},
                             {Precision::TwoBytes, 0.4},
                             {Precision::Float, 1}});
    rowShare = 0.2;
    weightShare = 0.02;
  }
};

TEST_F(LadderTest, ClimbsOnlyAsFarAsTheGoalNeeds) {
  EXPECT_EQ(solve(31).choice, (Choice{{0, Precision::PerRow}}));
  EXPECT_EQ(solve(23).choice,
            (Choice{{0, Precision::PerRow}, {1, Precision::PerRow}}));
  EXPECT_EQ(solve(5).choice,
            (Choice{{0, Precision::TwoBytes}, {1, Precision::PerRow}}));
  EXPECT_EQ(solve(0.4).choice,
            (Choice{{0, Precision::Float}, {1, Precision::TwoBytes}}));
}

TEST_F(LadderTest, SkipsFormsThatRemoveLittleNoise) {
  rowShare = 0.99;
  weightShare = 0.9;
  EXPECT_EQ(solve(11).choice, (Choice{{0, Precision::Float}}));
  EXPECT_EQ(rankMoves(journal.errors, problem.costs).size(), noise.size());
}

TEST_F(SearchTest, StartsNoTrialAfterTheDeadline) {
  problem.deadline = std::chrono::steady_clock::time_point();
  SearchResult result = solve(8);
  EXPECT_TRUE(result.wasCutShort && result.choice.empty());
  EXPECT_EQ(result.numTrials, 1);
}

} // namespace
