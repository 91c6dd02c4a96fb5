// Runs random candidates of every family on random problems. TILESMITH_SWEEP_PROBLEMS sets the problems for
// each family, TILESMITH_SWEEP_SEED the seed, TILESMITH_SWEEP_FAMILIES a list of the only families to run,
// and TILESMITH_SWEEP_MATCH a regular expression that each problem's config must contain.
#pragma once

#include <fmt/format.h>

#include <deque>
#include <regex>

#include "core/measure/gpu_device.hpp"
#include "search/gpu/stage.hpp"
#include "search/jobs/survey.hpp"
#include "tests/support/random_layers.hpp"
#include "tests/support/sandbox.hpp"

namespace tilesmith::test {

inline int sweep_setting(const char* name, int fallback) {
  const char* value = std::getenv(name);
  return value != nullptr ? std::stoi(value) : fallback;
}

inline bool is_chosen(const std::string& family) {
  const char* list = std::getenv("TILESMITH_SWEEP_FAMILIES");
  return list == nullptr || fmt::format(",{},", list).find("," + family + ",") != std::string::npos;
}

template <class Draw>
std::string matching_config(const Draw& draw) {
  const char* text = std::getenv("TILESMITH_SWEEP_MATCH");
  const std::regex pattern(text != nullptr ? text : "");
  for (int draws = 0; draws < 10'000; ++draws) {
    if (std::string config = draw(); std::regex_search(config, pattern)) return config;
  }
  throw std::runtime_error("no problem matches TILESMITH_SWEEP_MATCH");
}

class GpuSweep : public OnGpu {
 protected:
  struct Entry {
    const Description* family;
    Assignment values;
    std::shared_future<Compiled> compiled;
  };
  struct Case {
    std::string config;
    Problem problem;
    Assignment reference_values;
    std::shared_future<Compiled> reference;
    std::vector<Entry> entries;
  };

  void SetUp() override {
    OnGpu::SetUp();
    if (IsSkipped()) return;
    if (is_sanitized_) {
      device_ = make_gpu_device(0);
    } else {
      device_ = std::make_unique<RemoteDevice>(real_environment().worker, 60);
    }
    info_ = device_->list().front();
    device_->open(0, binary_of(pool_.submit(inspector_program(info_.target)).get()));
  }

  /// Starts compiling a random candidate of each family that `wanted` accepts.
  std::unique_ptr<Case> draw(const std::string& config,
                             const std::function<bool(const std::string&)>& wanted) {
    auto made = std::make_unique<Case>(Case{config, problems(config, info_.target).front()});
    for (const Description& description : made->problem.families) {
      if (!wanted(description.name)) continue;
      const FamilySpace family(description);
      if (family.size() == 0) continue;
      Assignment values = family.values(family.at(random_.below(family.size())));
      const auto compiled =
          pool_.submit(description.kernel.program(description.variables(values), info_.target));
      made->entries.push_back({&description, std::move(values), compiled});
    }
    if (made->entries.empty()) return nullptr;
    const Description& first = made->problem.families.front();
    made->reference_values = first.reference_values(first.first_values());
    made->reference =
        pool_.submit(first.reference.program(first.variables(made->reference_values), info_.target));
    return made;
  }

  void load(const Case& item, std::int64_t size) {
    const Workload workload =
        item.problem.families.front().workload(item.reference_values, size, CacheMode::warm);
    device_->load(workload, binary_of(item.reference.get()));
  }

  /// Gives the families that passed. A candidate beyond the device's limits neither passes nor fails.
  std::vector<std::string> verify(const Case& item, std::int64_t size) {
    load(item, size);
    FurtherChecks further_checks(item.problem.families.front());
    further_checks.prepare(*device_);
    EXPECT_THAT(further_checks.notes(), ::testing::IsEmpty()) << item.config;
    std::vector<std::string> passed;
    for (const auto& [family, values, compiled] : item.entries) {
      try {
        if (!family->is_valid_at(values, size)) continue;
        const Plan plan = make_build(*family, values, size, info_).plan;
        check_compiled(*family, plan, binary_of(compiled.get()), info_);
        device_->enter(plan, binary_of(compiled.get()));
        device_->clear();
        further_checks.run(*device_, plan, binary_of(compiled.get()));
        passed.push_back(family->name);
      } catch (const CandidateFault& fault) {
        EXPECT_EQ(name_of(fault.status()), "pruned")
            << make_candidate(*family, values).text() << " at size " << size << ": " << fault.what() << "\n"
            << item.config;
      }
    }
    return passed;
  }

  /// The families that need Hopper have a sweep of their own, which other GPUs skip.
  void sweep(const std::string& plugin, bool for_hopper = false,
             const std::function<std::string(const std::string&, Random&)>& make_layer = random_layer) {
    const int goal = sweep_setting("TILESMITH_SWEEP_PROBLEMS", 200);
    std::map<std::string, int> passed, under_way;
    const Catalog catalog(real_environment().plugin_dirs);
    for (const CatalogEntry& entry : catalog.entries()) {
      if (entry.name != plugin) continue;
      for (const auto& [family, params] : survey_families(entry)) {
        if (needs_hopper(family) == for_hopper && is_chosen(family)) passed[family] = 0;
      }
    }
    if (passed.empty()) GTEST_SKIP() << "TILESMITH_SWEEP_FAMILIES names none of its families";
    const auto wanted = [&](const std::string& family) {
      return passed.contains(family) && passed.at(family) + under_way[family] < goal;
    };
    const auto any_wanted = [&] {
      return std::any_of(passed.begin(), passed.end(), [&](const auto& p) { return wanted(p.first); });
    };

    std::deque<std::unique_ptr<Case>> queue;
    for (int draws = 0; !queue.empty() || (any_wanted() && draws < 40 * goal + 100);) {
      if (queue.size() < 2 * pool_.size() && any_wanted() && draws++ < 40 * goal + 100) {
        if (auto item = draw(matching_config([&] { return make_layer(plugin, random_); }), wanted)) {
          for (const Entry& entry : item->entries) ++under_way[entry.family->name];
          queue.push_back(std::move(item));
        }
        continue;
      }
      const Case& item = *queue.front();
      for (const std::string& family : verify(item, item.problem.families.front().size)) ++passed[family];
      if (const auto& length = item.problem.families.front().length) {
        const auto other = 1 + static_cast<std::int64_t>(random_.below(length->most));
        for (Description& family : queue.front()->problem.families) family.length->tuned = other;
      }
      verify(item, 1 + static_cast<std::int64_t>(random_.below(40)));
      for (const Entry& entry : item.entries) --under_way[entry.family->name];
      queue.pop_front();
    }
    for (const auto& [family, count] : passed) {
      std::cout << fmt::format("{}/{}: right on {} problems\n", plugin, family, count);
      EXPECT_GE(count, goal) << family;
    }
  }

  void expect_clean_under(const std::string& tool) {
    variables["TILESMITH_SWEEP_SANITIZED"] = "1";
    variables["TILESMITH_SWEEP_PROBLEMS"] =
        std::to_string(sweep_setting("TILESMITH_SWEEP_PROBLEMS", 200) / 10 + 1);
    // The compile processes are left alone: the sanitizer can crash when one that it follows is killed. The
    // references would take it too long.
    const pid_t child = start_program({"compute-sanitizer", "--tool", tool, "--target-processes",
                                       "application-only", "--error-exitcode", "9", "--kernel-name-exclude",
                                       "kns=reference", fs::read_symlink("/proc/self/exe"),
                                       "--gtest_filter=GpuSweep.*IsRightOnRandomProblems"});
    if (child < 0) GTEST_SKIP() << "needs compute-sanitizer on the PATH";
    const Outcome outcome = finish(child);
    std::cout << outcome.out.substr(0, 20'000);
    EXPECT_EQ(outcome.code, 0) << outcome.err;
  }

  bool is_sanitized_ = sweep_setting("TILESMITH_SWEEP_SANITIZED", 0) != 0;
  Random random_{static_cast<std::uint64_t>(sweep_setting("TILESMITH_SWEEP_SEED", 1))};
  CompilePool pool_{real_environment().compile_options()};
  std::unique_ptr<Device> device_;
  DeviceInfo info_;
};

}  // namespace tilesmith::test
