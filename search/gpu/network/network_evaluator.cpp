#include "search/gpu/network/network_evaluator.hpp"

#include "core/base/digest.hpp"
#include "search/gpu/laps.hpp"
#include "search/gpu/network/race_in_place.hpp"
#include "search/loop/objective.hpp"

namespace tilesmith {
namespace {

class NetworkEvaluator final : public Evaluator {
 public:
  NetworkEvaluator(Rig& rig, const Problem& problem, const NetworkReferences& references, const Store& store,
                   const SearchSettings& settings, const std::string& identity)
      : device_(rig.device()),
        problem_(problem),
        references_(references),
        store_(store),
        settings_(settings),
        results_(store.current_results()),
        key_(digest(identity + problem.table + problem.contents_key() +
                    ProblemResult{.network = problem.network}.key_of_parts(results_))) {}

  std::string key(const Candidate& /*candidate*/) const override { return key_; }
  std::string reference() const override { return "the unfused network"; }
  std::size_t look_ahead() const override { return 1; }
  void submit(const Candidate& candidate) override { submitted_ = candidate; }
  void abandon() override {}
  void profile(const std::vector<Trial*>& /*trials*/, const std::vector<std::string>& /*metrics*/) override {}

  void set_up() override {
    if (field_) return;
    // With other objectives, a faster finalist is not a better one.
    NetworkField field(problem_, results_, store_, /*winners_only=*/!ranks_by_time_alone(settings_));
    NetworkWorkload workload = field.workload();
    references_.add_to(workload, results_, store_);
    const auto held = device_.hold(Activity::set_up);
    device_.load_network(workload);
    field_.emplace(std::move(field));
  }

  Trial collect(std::optional<double> /*give_up_us*/) override {
    set_up();
    Trial trial{.key = key_, .candidate = submitted_};
    const NetworkEntry entry = field_->entry(NetworkChoice::first(field_->options()));
    const auto held = device_.hold(Activity::trials);
    try {
      device_.verify_network(entry);
      trial.set_samples(sample_laps(device_, device_.enter_network(entry), std::nullopt));
    } catch (const CandidateFault& fault) {
      trial.fail(fault.status(), fault.what());
    }
    device_.clear();
    return trial;
  }

  Finals race(const std::vector<Trial*>& finalists) override {
    set_up();
    try {
      return race_in_place(device_, *problem_.network, *field_, *finalists.front(), settings_.seed);
    } catch (const CandidateFault& fault) {
      finalists.front()->fail(fault.status(), std::string("in the race: ") + fault.what());
      return {};
    }
  }

 private:
  RemoteDevice& device_;
  const Problem& problem_;
  const NetworkReferences& references_;
  const Store& store_;
  const SearchSettings& settings_;
  std::vector<ProblemResult> results_;
  std::string key_;
  Candidate submitted_;
  std::optional<NetworkField> field_;  ///< Set once the worker has it.
};

}  // namespace

std::unique_ptr<Evaluator> make_network_evaluator(Rig& rig, const Problem& problem,
                                                  const NetworkReferences& references, const Store& store,
                                                  const SearchSettings& settings,
                                                  const std::string& identity) {
  return std::make_unique<NetworkEvaluator>(rig, problem, references, store, settings, identity);
}

}  // namespace tilesmith
