#include "search/cluster/team.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <span>

#include "core/base/digest.hpp"
#include "core/base/host_name.hpp"
#include "core/base/interrupt.hpp"
#include "core/base/lists.hpp"
#include "search/loop/problem_tuner.hpp"

namespace tilesmith {
namespace {

Introduction introduce(const Backend& member, const std::vector<const Problem*>& problems,
                       const SearchSettings& settings) {
  std::string work = fmt::format("{} {} {}", settings.timeout_s, settings.baselines, settings.counters);
  for (const Problem* problem : problems) work += fingerprint(*problem, settings, member.source());
  return {host_name(), member.source().ordinal, member.source().identity, digest(work), member.look_ahead()};
}

}  // namespace

/// Deals one problem's candidates out to the members.
class Team::Dispatcher final : public Evaluator {
 public:
  Dispatcher(Team& team, const Problem& problem, const Space& space)
      : team_(team), problem_(problem), space_(space) {
    station(0);
    // Another rank's result would name that rank's copies of the files.
    const Description& family = problem.families.front();
    const bool stays = team.searches_by_counters_ || team.source_.replayed();
    const bool has_files = !family.inputs.empty() || !family.expected.empty();
    const std::size_t homes = stays ? 1 : has_files ? team.local_.size() : team.loads_.size();
    const std::lock_guard lock(team.mutex_);
    const auto loads = std::span(team.loads_).first(homes);
    home_ = std::ranges::min_element(loads, {}, &Load::problems) - loads.begin();
    ++team.loads_[home_].problems;
    team.mailboxes_[problem.name] = &reports_;
  }
  Dispatcher(const Dispatcher&) = delete;
  Dispatcher& operator=(const Dispatcher&) = delete;

  ~Dispatcher() override {
    stations_.clear();
    const std::lock_guard lock(team_.mutex_);
    for (const auto& [member, submitted] : submitted_) {
      team_.loads_[member].submitted -= submitted;
      if (member >= team_.local_.size())
        team_.cluster_->send(static_cast<int>(member), {Order::Kind::close, problem_.name});
    }
    --team_.loads_[home_].problems;
    team_.mailboxes_.erase(problem_.name);
  }

  std::string key(const Candidate& candidate) const override { return first().key(candidate); }
  std::string reference() const override { return first().reference(); }
  std::size_t look_ahead() const override { return team_.look_ahead(); }

  void set_up() override { ask(home_, {Order::Kind::set_up}); }
  void expect_finals() override { ask(home_, {Order::Kind::expect_finals}); }

  void submit(const Candidate& candidate) override {
    std::unique_lock lock(team_.mutex_);
    std::vector<Load>& loads = team_.loads_;
    const std::size_t member = loads[home_].fullness() < 1
                                   ? home_
                                   : std::ranges::min_element(loads, {}, &Load::fullness) - loads.begin();
    ++loads[member].submitted;
    lock.unlock();
    ++submitted_[member];
    send(member, {.kind = Order::Kind::submit, .candidate = candidate, .give_up_us = give_up_us_});
  }

  Trial collect(std::optional<double> give_up_us) override {
    give_up_us_ = give_up_us;
    while (finished_.empty()) {
      throw_if_failed();
      take(team_.receive(reports_));
    }
    Report report = std::move(finished_.front());
    finished_.pop_front();
    const std::lock_guard lock(team_.mutex_);
    ++team_.shares_[report.member].trials;
    report.trial->search_s /= static_cast<double>(team_.loads_.size());  // The other GPUs went on.
    return *std::move(report.trial);
  }

  void abandon() override {
    for (const auto& [member, submitted] : submitted_) send(member, {Order::Kind::abandon});
    await(submitted_.size());
    const std::lock_guard lock(team_.mutex_);
    for (auto& [member, submitted] : submitted_)
      team_.loads_[member].submitted -= std::exchange(submitted, 0);
    finished_.clear();
    failure_.reset();
  }

  void profile(const std::vector<Trial*>& trials, const std::vector<std::string>& metrics) override {
    station(0).call([&] { first().profile(trials, metrics); });
  }

  std::string race_conditions() override {
    return station(0).call([&] { return first().race_conditions(); });
  }

  Finals race(const std::vector<Trial*>& finalists) override {
    ask(home_, {.kind = Order::Kind::race,
                .finalists = transformed(finalists, [](Trial* trial) { return *trial; })});
    for (std::size_t i = 0; i < finalists.size(); ++i) {
      Trial& raced = answer_.finalists.at(i);
      finalists[i]->fail(raced.status, raced.message);
      finalists[i]->samples_us = std::move(raced.samples_us);
      finalists[i]->metrics = std::move(raced.metrics);
    }
    return *std::move(answer_.finals);
  }

 private:
  Evaluator& first() const { return stations_.at(0)->evaluator(); }

  Station& station(std::size_t member) {
    if (!stations_.contains(member)) {
      auto evaluator = team_.local_[member]->evaluator(problem_, space_, nullptr);
      stations_[member] = std::make_unique<Station>(std::move(evaluator), reports_, member, problem_.name);
    }
    return *stations_[member];
  }

  void send(std::size_t member, Order order) {
    order.problem = problem_.name;
    submitted_.try_emplace(member);
    if (member < team_.local_.size()) return station(member).obey(std::move(order));
    const std::lock_guard lock(team_.mutex_);
    team_.cluster_->send(static_cast<int>(member), order);
  }

  void ask(std::size_t member, Order order) {
    send(member, std::move(order));
    await(1);
    throw_if_failed();
  }

  void await(std::size_t answers) {
    for (unanswered_ = answers; unanswered_ > 0;) take(team_.receive(reports_));
  }

  void take(Report report) {
    if (report.kind == Report::Kind::done) {
      --unanswered_;
      answer_ = std::move(report);
    } else if (report.kind == Report::Kind::trial) {
      const std::lock_guard lock(team_.mutex_);
      --team_.loads_[report.member].submitted;
      --submitted_[report.member];
      finished_.push_back(std::move(report));
    } else if (!failure_) {
      failure_ = fmt::format("{}: {}", team_.name_of(report.member), report.message);
    }
  }

  void throw_if_failed() {
    if (!failure_) return;
    const std::string message = *failure_;
    abandon();
    throw ProblemFailure(message);
  }

  Team& team_;
  const Problem& problem_;
  const Space& space_;
  std::size_t home_ = 0;
  Mailbox<Report> reports_;
  std::map<std::size_t, std::unique_ptr<Station>> stations_;
  std::map<std::size_t, std::size_t> submitted_;  ///< For each member that has had an order.
  std::size_t unanswered_ = 0;
  Report answer_;  ///< The latest.
  std::optional<double> give_up_us_;
  std::optional<std::string> failure_;
  std::deque<Report> finished_;
};

Team::Team(Backends local, Cluster* cluster, const std::vector<const Problem*>& problems,
           const SearchSettings& settings)
    : local_(std::move(local)), cluster_(cluster), searches_by_counters_(!costly_metrics(settings).empty()) {
  source_ = local_.front()->source();
  for (const auto& member : local_) introductions_.push_back(introduce(*member, problems, settings));
  if (cluster_ != nullptr) introductions_.resize(cluster_->seat().size);
  Mailbox<Report> greetings;
  mailboxes_[""] = &greetings;
  for (std::size_t known = local_.size(); known < introductions_.size(); ++known) {
    const Report report = receive(greetings);
    const std::string message = fmt::format("rank {}: {}", report.member, report.message);
    if (report.kind == Report::Kind::bad_input) throw InputError(message);
    if (!report.introduction) throw Error(message);
    introductions_[report.member] = *report.introduction;
  }
  mailboxes_.clear();
  for (std::size_t member = 0; member < introductions_.size(); ++member) {
    shares_.push_back({.rank = cluster_ != nullptr ? static_cast<int>(member) : 0,
                       .host = introductions_[member].host,
                       .device = introductions_[member].device});
    loads_.push_back({.room = introductions_[member].look_ahead});
    require_like_the_first(member);
  }
}

std::unique_ptr<Evaluator> Team::evaluator(const Problem& problem, const Space& space, const Store* store) {
  // The others would take a part of the host's bandwidth.
  if (problem.is_composite()) return local_.front()->evaluator(problem, space, store);
  return std::make_unique<Dispatcher>(*this, problem, space);
}

std::size_t Team::look_ahead() const {
  std::size_t sum = 0;
  for (const Introduction& member : introductions_) sum += member.look_ahead;
  return sum;
}

// They share one compile pool.
Usage Team::usage() const {
  Usage all = local_.front()->usage();
  all.gpu_s.clear();
  for (const auto& member : local_) {
    for (const auto& [activity, seconds] : member->usage().gpu_s)
      all.gpu_s[activity] += seconds / static_cast<double>(local_.size());
  }
  return all;
}

std::string Team::name_of(std::size_t member) const {
  const Share& share = shares_[member];
  if (cluster_ == nullptr) return fmt::format("GPU {}", *share.device);
  return fmt::format("rank {} on {}", share.rank, share.host);
}

void Team::require_like_the_first(std::size_t member) const {
  const Introduction &own = introductions_[member], &expected = introductions_.front();
  if (own.identity != expected.identity) {
    throw InputError(fmt::format(
        "{} has '{}', but {} has '{}', so their times cannot be compared; {}", name_of(member), own.identity,
        name_of(0), expected.identity,
        source_.replayed() ? "give all ranks the same recording"
                           : "choose GPUs of one model with --devices, on nodes with the same CUDA"));
  }
  if (own.work != expected.work) {
    throw InputError(
        fmt::format("{} read other problems than {}; give all ranks the same config, sources, "
                    "plugins and flags",
                    name_of(member), name_of(0)));
  }
}

Report Team::receive(Mailbox<Report>& own) {
  for (const Stopwatch quiet;;) {
    throw_if_interrupted();
    if (cluster_ != nullptr) {
      const std::lock_guard lock(mutex_);
      while (std::optional<Report> report = cluster_->poll_report()) {
        if (report->kind == Report::Kind::interrupted) set_interrupted(true);
        // A rank that fails outside any problem fails them all.
        for (const auto& [problem, mailbox] : mailboxes_) {
          if (report->problem == problem || report->problem.empty()) mailbox->push(*report);
        }
      }
    }
    std::optional<Report> report = own.pop(nap_after(quiet));
    if (!report) continue;
    if (report->kind != Report::Kind::interrupted) return *std::move(report);
    set_interrupted(true);
  }
}

void serve_rank_0(Cluster& cluster, Backend& member, const std::vector<const Problem*>& problems,
                  const SearchSettings& settings) {
  cluster.send({.kind = Report::Kind::introduction, .introduction = introduce(member, problems, settings)});

  Mailbox<Report> reports;
  struct Post {
    explicit Post(Space own) : space(std::move(own)) {}
    Space space;
    std::optional<Station> station;
  };
  std::map<std::string, std::unique_ptr<Post>> posts;
  const auto station_of = [&](const std::string& name) -> Station& {
    if (!posts.contains(name)) {
      const Problem& problem = **find_in(problems, name, &Problem::name);
      Post& post = *(posts[name] = std::make_unique<Post>(member.space(problem)));
      post.station.emplace(member.evaluator(problem, post.space, nullptr), reports, cluster.seat().rank,
                           name);
    }
    return *posts[name]->station;
  };
  for (Stopwatch quiet;;) {
    throw_if_interrupted();
    if (std::optional<Order> order = cluster.poll_order()) {
      if (order->kind == Order::Kind::dismiss) break;
      if (order->kind == Order::Kind::close) {
        posts.erase(order->problem);
      } else {
        station_of(order->problem).obey(*order);
      }
      quiet = Stopwatch();
    } else if (const std::optional<Report> report = reports.pop(nap_after(quiet))) {
      cluster.send(*report);
      quiet = Stopwatch();
    }
  }
  set_interrupted(true);  // No one wants the trial that may still be running.
}

}  // namespace tilesmith
