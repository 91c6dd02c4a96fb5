#include "search/gpu/pipeline/pipeline_evaluator.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <deque>
#include <span>

#include "core/base/digest.hpp"
#include "core/base/statistics.hpp"
#include "search/gpu/laps.hpp"
#include "search/gpu/pipeline/schedule.hpp"
#include "search/gpu/pipeline/tuned_layers.hpp"

namespace tilesmith {
namespace {

class PipelineEvaluator final : public Evaluator {
 public:
  PipelineEvaluator(Rig& rig, const Problem& problem, const Store& store, std::string identity)
      : rig_(rig), device_(rig.device()), pipeline_(*problem.pipeline), identity_(std::move(identity)) {
    try {
      tuned_ = tuned_layers(pipeline_, store, rig.info());
      identity_ += tuned_->key + problem.sizes;
    } catch (const ProblemFailure& failure) {
      obstacle_ = failure.what();
    }
  }

  std::string key(const Candidate& candidate) const override {
    return digest(identity_ + candidate.identity());
  }
  std::string reference() const override { return "a serial run"; }
  std::size_t look_ahead() const override { return 1; }
  void submit(const Candidate& candidate) override { submitted_.push_back(candidate); }
  void abandon() override { submitted_.clear(); }
  void profile(const std::vector<Trial*>& /*trials*/, const std::vector<std::string>& /*metrics*/) override {}

  void set_up() override {
    if (!tuned_) throw ProblemFailure(obstacle_);
    if (limit_) return;
    PipelineWorkload workload = tuned_->workload;
    if (pipeline_.shuffles) workload.gather = rig_.compile(gather_program(rig_.info().target));
    device_.load_pipeline(workload);
    const double compute_us = choose_chunk(layers_);
    limit_ = {.copy_us = median(sample(copies_, std::nullopt)), .compute_us = compute_us};
  }

  Trial collect(std::optional<double> give_up_us) override {
    set_up();
    Trial trial{.key = key(submitted_.front()), .candidate = std::move(submitted_.front())};
    submitted_.pop_front();
    try {
      set_samples(trial, sample(entry_of(trial.candidate), give_up_us));
    } catch (const CandidateFault& fault) {
      trial.fail(fault.status(), fault.what());
    }
    return trial;
  }

  Finals race(const std::vector<Trial*>& finalists) override {
    set_up();
    // What a first attempt would do, at its best chunk.
    PipelineEntry plain{.pinned = false, .threads = pipeline_.shuffles ? 1 : 0};
    choose_chunk(plain);
    std::vector<Runner> runners{{copies_}, {layers_}, {plain}};
    const std::size_t yardsticks = runners.size();
    for (Trial* trial : finalists) runners.push_back({entry_of(trial->candidate), trial});
    Finals finals;
    while (!hold_race(runners, finals.notes)) device_.clear();
    device_.clear();

    finals.limit = limit_ = {median(runners[0].samples_us), median(runners[1].samples_us)};
    finals.baselines.push_back({.name = "serial pageable",
                                .label = fmt::format("CHUNK={}", plain.chunk),
                                .samples_us = runners[2].samples_us});
    for (Runner& runner : std::span(runners).subspan(yardsticks)) {
      set_samples(*runner.trial, std::move(runner.samples_us));
      finals.finalists.push_back(placing_of(*runner.trial));
    }
    return finals;
  }

 private:
  struct Runner {
    PipelineEntry entry;
    Trial* trial = nullptr;
    std::size_t id = 0;
    std::vector<double> samples_us;
  };

  PipelineEntry entry_of(const Candidate& candidate) const {
    PipelineEntry entry = schedule_of(candidate);
    entry.pinned = pipeline_.pinned;
    return entry;
  }

  std::vector<double> sample(const PipelineEntry& entry, std::optional<double> give_up_us) {
    const auto held = device_.hold();
    std::vector<double> samples = sample_laps(device_, device_.enter_pipeline(entry), give_up_us);
    device_.clear();
    return samples;
  }

  /// Gives `entry` the fastest of the pipeline's chunks, and returns its time.
  double choose_chunk(PipelineEntry& entry) {
    std::optional<double> best_us;
    std::string fault_text;
    for (std::size_t i = pipeline_.chunks.size(); i-- > 0;) {
      PipelineEntry tried = entry;
      tried.chunk = pipeline_.chunks[i];
      try {
        const double time_us = median(sample(tried, best_us));
        if (best_us && time_us >= *best_us) continue;
        best_us = time_us;
        entry = tried;
      } catch (const CandidateFault& fault) {
        fault_text = fault.what();
      }
    }
    if (!best_us)
      throw ProblemFailure(
          "its layers run at none of its chunks; set `items` and `params.CHUNK` to sizes that they serve: " +
          fault_text);
    return *best_us;
  }

  void set_samples(Trial& trial, std::vector<double> samples_us) const {
    trial.set_samples(std::move(samples_us));
    trial.metrics[kLimitShareMetric] = {.value = limit_->time_us() / median(trial.samples_us)};
  }

  /// False if a finalist was dropped, which also ends the others' entries.
  bool hold_race(std::vector<Runner>& runners, std::vector<std::string>& notes) {
    const auto held = device_.hold();
    std::size_t at = 0;
    try {
      for (; at < runners.size(); ++at) {
        runners[at].id = device_.enter_pipeline(runners[at].entry).id;
        runners[at].samples_us.clear();
      }
      for (const Turn turn : race_order(runners.size())) {
        at = turn.runner;
        const double time_us = device_.lap(runners[at].id).time_us;
        if (turn.counts) runners[at].samples_us.push_back(time_us);
      }
      for (at = 0; at < runners.size(); ++at) device_.recheck(runners[at].id);
      return true;
    } catch (const CandidateFault& fault) {
      Trial* const trial = runners[at].trial;
      if (trial == nullptr) throw;
      trial->fail(fault.status(), std::string("in the race: ") + fault.what());
      notes.push_back(fmt::format("the finalist {} was dropped {}", trial->candidate.text(), trial->message));
      runners.erase(runners.begin() + static_cast<std::ptrdiff_t>(at));
      return false;
    }
  }

  Rig& rig_;
  RemoteDevice& device_;
  const PipelineProblem& pipeline_;
  std::string identity_, obstacle_;
  std::optional<TunedLayers> tuned_;
  std::deque<Candidate> submitted_;
  PipelineEntry copies_{.part = PipelinePart::copies}, layers_{.part = PipelinePart::layers};
  std::optional<PipelineLimit> limit_;  ///< Known once it is set up.
};

}  // namespace

std::unique_ptr<Evaluator> make_pipeline_evaluator(Rig& rig, const Problem& problem, const Store& store,
                                                   std::string identity) {
  return std::make_unique<PipelineEvaluator>(rig, problem, store, std::move(identity));
}

}  // namespace tilesmith
