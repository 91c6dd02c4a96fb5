// How the problems of a run share the time and the machine.
#include "search/loop/budget.hpp"

#include <thread>

#include "core/worker/device_turns.hpp"
#include "search/jobs/schedule.hpp"
#include "search/loop/search_clock.hpp"
#include "tests/support/sandbox.hpp"

namespace tilesmith::test {
namespace {

using Accounts = std::vector<Budget::Account>;

TEST(Budgets, ATotalGoesWhereTheTimeIsAndWhatIsLeftGoesOn) {
  const SearchSettings settings{.total_budget_s = 100};
  Budget budget(settings, false, {{.best_us = 10}, {.occurrences = 3, .best_us = 10}, {.best_us = 60}});
  EXPECT_NEAR(*budget.allowance(0).seconds, 10 + 7, 1e-9);
  EXPECT_NEAR(*budget.allowance(1).seconds, 10 + 21, 1e-9);
  EXPECT_NEAR(*budget.allowance(2).seconds, 10 + 42, 1e-9);
  budget.update(2, 4, 4, 60);
  budget.finish(2);
  EXPECT_NEAR(*budget.allowance(0).seconds, 96.0 * 17 / 48, 1e-9);
  EXPECT_FALSE(budget.allowance(0).least_trials);
}

TEST(Budgets, WhatOneProblemCannotUseGoesToAnother) {
  SearchSettings settings{.total_budget_s = 100};
  EXPECT_NEAR(
      *Budget(settings, false, {{.best_us = 1}, {.best_us = 1000, .usable_s = 25}}).allowance(0).seconds, 75,
      1e-9);
  settings.budget_s = 70;
  Budget capped(settings, false, {{.best_us = 1}, {.best_us = 1000}});
  EXPECT_NEAR(*capped.allowance(0).seconds, 30, 1e-9);
  EXPECT_EQ(capped.allowance(1).seconds, 70);
}

TEST(Budgets, ATotalThatIsSpentGivesNoMore) {
  const SearchSettings settings{.total_budget_s = 100};
  Budget budget(settings, false, {{.best_us = 90, .spent_s = 20}, {.best_us = 10, .spent_s = 80}});
  EXPECT_EQ(budget.allowance(0).seconds, 20);
}

class AutomaticBudget : public Sandbox {
 protected:
  SearchSettings settings(const std::string& keys = "") const {
    return Config(write("c.toml", "[search]\n" + keys + "\n[[layer]]\n"), {"auto", "exhaustive"}).settings;
  }
};

TEST_F(AutomaticBudget, GoesByTheRootOfEachProblemsShareOfItsModel) {
  const SearchSettings plain = settings();
  Budget budget(plain, false,
                {{.best_us = 36}, {.occurrences = 4, .best_us = 16}, {.model = 1, .best_us = 1}});
  EXPECT_NEAR(*budget.allowance(0).seconds, 0.6 * 6, 1e-9);
  EXPECT_NEAR(*budget.allowance(1).seconds, 0.8 * 6, 1e-9);
  EXPECT_NEAR(*budget.allowance(1).least_trials, 80, 1e-9);
  EXPECT_NEAR(*budget.allowance(2).seconds, 6, 1e-9);
}

TEST_F(AutomaticBudget, GivesLittleToTheSideOfAFusionThatLoses) {
  const SearchSettings plain = settings();
  const auto seconds = [&](double fused_us, std::size_t problem) {
    Budget budget(plain, false, {{.best_us = 10}, {.best_us = 10}, {.best_us = fused_us}}, {{2, {0, 1}}});
    return *budget.allowance(problem).seconds;
  };
  EXPECT_NEAR(seconds(20, 2), std::sqrt(2) * seconds(20, 0), 1e-9) << "in a tie, each counts in full";
  EXPECT_NEAR(seconds(10, 2), 4 * seconds(10, 0), 1e-9);
  EXPECT_NEAR(seconds(40, 2), seconds(40, 0) / 2, 1e-9);
}

TEST_F(AutomaticBudget, GuessesFromTheRooflineWhatHasNoTimeYet) {
  const SearchSettings plain = settings();
  Budget budget(plain, false, {{.floor_us = 7, .best_us = 18}, {.floor_us = 14}});
  EXPECT_NEAR(*budget.allowance(1).least_trials, 80, 1e-9);
}

TEST_F(AutomaticBudget, IsBoundedForAModelOfAnySize) {
  const SearchSettings plain = settings();
  Budget budget(plain, false, Accounts(500, {.best_us = 5}));
  EXPECT_NEAR(500 * *budget.allowance(7).seconds, 12, 1e-6);
  EXPECT_EQ(budget.allowance(7).least_trials, 6);
}

TEST_F(AutomaticBudget, GivesWayToAnyLimitThatIsSet) {
  const std::map<std::string, std::optional<double>> seconds{{"budget = 3", 3},
                                                             {"max_trials = 9", 20},
                                                             {"strategy = 'exhaustive'", std::nullopt},
                                                             {"minimize = 'energy_j'", 20}};
  for (const auto& [key, expected] : seconds) {
    const SearchSettings limited = settings(key);
    const Budget::Allowance allowed = Budget(limited, false, Accounts(30)).allowance(0);
    EXPECT_EQ(allowed.seconds, expected) << key;
    EXPECT_FALSE(allowed.least_trials) << key;
  }
  const SearchSettings plain = settings();
  EXPECT_EQ(Budget(plain, /*is_replay=*/true, Accounts(30)).allowance(0).seconds, 20);
}

TEST(SearchClocks, RunAtEachSearchsShareAndStandStillWhileTheGpuIsWithheld) {
  double withheld_s = 0;  // Lowering it makes time pass.
  SearchClock clock([&] { return withheld_s; });
  clock.join();
  withheld_s = -1000;
  clock.join();
  withheld_s = -3000;
  const double now_s = clock.now_s();
  EXPECT_NEAR(now_s, 2000, 100);
  withheld_s = 0;
  EXPECT_EQ(clock.now_s(), now_s);
}

std::vector<std::size_t> start_all(Schedule& schedule) {
  std::vector<std::size_t> started;
  while (const auto problem = schedule.start_next()) started.push_back(*problem);
  return started;
}

TEST(Schedules, ATablesFirstProblemSearchesBeforeItsOthers) {
  Schedule schedule({{"a"}, {"a"}, {"a"}, {"b"}, {"c"}, {"d"}}, 3, 100);
  EXPECT_THAT(start_all(schedule), ElementsAre(0, 3, 4));
  schedule.end_search(0);
  EXPECT_THAT(start_all(schedule), ElementsAre(1));
  schedule.end(3);
  schedule.end(4);
  EXPECT_THAT(start_all(schedule), ElementsAre(2, 5));
}

TEST(Schedules, ALargeProblemAndAPipelineHaveTheGpuToThemselves) {
  Schedule schedule({{"a", 1}, {"large", 500}, {"b", 1}, {"pipeline", 1, true}, {"c", 1}}, 8, 100);
  for (std::size_t problem = 0; problem < 5; ++problem) {
    EXPECT_THAT(start_all(schedule), ElementsAre(problem));
    schedule.end_search(problem);
    EXPECT_THAT(start_all(schedule), ElementsAre());
    schedule.end(problem);
  }
  EXPECT_TRUE(schedule.is_idle());
}

TEST(Turns, OneThreadAtATimeHasTheGpuAndTimeGoesToTheInnermostActivity) {
  DeviceTurns turns;
  int holders = 0, most = 0;
  const auto work = [&] {
    for (int i = 0; i < 200; ++i) {
      turns.lock(Activity::races);
      turns.lock(Activity::counters);
      most = std::max(most, ++holders);
      std::this_thread::yield();
      --holders;
      turns.unlock();
      turns.unlock();
    }
  };
  { const std::jthread a(work), b(work), c(work); }
  EXPECT_EQ(most, 1);
  EXPECT_GT(turns.seconds()[Activity::counters], 0);
  EXPECT_EQ(turns.seconds()[Activity::trials], 0);
}

}  // namespace
}  // namespace tilesmith::test
