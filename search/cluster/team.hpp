#pragma once

#include <deque>

#include "search/cluster/cluster.hpp"
#include "search/cluster/station.hpp"

namespace tilesmith {

/// Several members as one Backend: the GPUs of this process, or its one and those of the other ranks,
/// numbered in that order. Each problem has a home among them, which holds its finals and takes its
/// candidates while it has room. Member 0 reads the counters that a search needs.
class Team final : public Backend {
 public:
  /// Waits for the other ranks, and throws what they failed with. A member that is unlike the first, or that
  /// read other `problems`, is an InputError.
  Team(Backends local, Cluster* cluster, const std::vector<const Problem*>& problems,
       const SearchSettings& settings);

  Space space(const Problem& problem) const override { return local_.front()->space(problem); }
  void foresee(const Problem& problem) override { local_.front()->foresee(problem); }
  std::unique_ptr<Evaluator> evaluator(const Problem& problem, const Space& space,
                                       const Store* store) override;
  std::size_t look_ahead() const override;
  Usage usage() const override;
  std::vector<Share> shares() const override { return shares_; }

 private:
  class Dispatcher;

  struct Load {
    std::size_t submitted = 0, room = 0;
    std::size_t problems = 0;  ///< That are at home here.
    double fullness() const { return static_cast<double>(submitted) / static_cast<double>(room); }
  };

  std::string name_of(std::size_t member) const;
  void require_like_the_first(std::size_t member) const;

  /// Waits for a report in `own`, and meanwhile passes on those of other ranks. An interrupt of one member is
  /// an interrupt of all.
  Report receive(Mailbox<Report>& own);

  Backends local_;
  Cluster* cluster_;
  bool searches_by_counters_;
  std::vector<Introduction> introductions_;

  std::mutex mutex_;  ///< For the cluster, and for what follows.
  std::vector<Share> shares_;
  std::vector<Load> loads_;
  std::map<std::string, Mailbox<Report>*> mailboxes_;  ///< By problem.
};

/// The work of a rank other than 0: introduces `member`, and evaluates candidates until it is dismissed.
void serve_rank_0(Cluster& cluster, Backend& member, const std::vector<const Problem*>& problems,
                  const SearchSettings& settings);

}  // namespace tilesmith
