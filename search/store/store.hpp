#pragma once

#include <filesystem>

#include "core/base/files.hpp"
#include "core/config/problem.hpp"
#include "search/store/commit_queue.hpp"
#include "search/store/records.hpp"

namespace tilesmith {

/// A run's trials.db, whose tables docs/outputs.md gives. Every change but a trial is committed before the
/// call returns. Any thread may call.
class Store {
 public:
  static constexpr int kFormat = 1;
  enum class Access { read, write };

  /// Writing creates the folder if need be, and locks it against other runs. A file that is no store, or that
  /// has a newer format, is an InputError and stays untouched.
  Store(const std::filesystem::path& folder, Access access);
  Store(const Store&) = delete;
  Store& operator=(const Store&) = delete;
  ~Store();

  const std::filesystem::path& folder() const { return folder_; }

  /// Replaces a trial of the same key. Its commit starts at once, and ends before any other call begins.
  void save_trial(const std::string& problem, const Trial& trial);

  /// In the order in which they were first saved.
  std::vector<Trial> all_trials(const std::string& problem) const { return trials(problem, false); }

  /// The families among those that have a trial that passed verification.
  std::set<std::string> verified_families(const std::string& problem) const;

  /// Those that belong to the config as it was last tuned.
  std::vector<Trial> current_trials(const std::string& problem) const { return trials(problem, true); }
  void set_current_trials(const std::string& problem, const std::vector<std::string>& keys,
                          const Origin& origin);
  /// What they were charged.
  double search_seconds(const std::string& problem) const;
  /// That of the current trials. Nothing if they come from a tilesmith that did not keep it.
  std::optional<Origin> find_origin(const std::string& problem) const;

  /// Also keeps the problem's descriptions and sources.
  void save_result(const Problem& problem, const ProblemResult& result,
                   const std::map<std::string, Binary>& binaries);
  std::optional<ProblemResult> find_result(const std::string& problem) const;
  /// The name and the `sizes` of each problem that has a result, current or not.
  std::vector<std::pair<std::string, std::string>> tuned_sizes() const;
  Binary binary(const std::string& key) const;

  /// The workload of a result, with the run's own copies of its .npy files.
  Workload workload(const ProblemResult& result) const;

  /// The run's own copy of a network's weights file. Nothing if its weights were random.
  std::optional<std::filesystem::path> weights_file(const ProblemResult& network) const;

  /// A result's families as they were tuned, in their order.
  std::vector<Description> descriptions(const ProblemResult& result) const;

  /// Names the config's problems, in order, each with its fingerprint. Only results that match are current.
  void set_current_problems(const std::vector<std::pair<std::string, std::string>>& fingerprints);
  std::vector<std::string> current_problems() const;
  std::vector<ProblemResult> current_results() const;

  /// False if every trial was replayed.
  bool holds_measurements() const;

 private:
  /// The database with all trials committed, for one thread.
  struct Settled {
    std::unique_lock<std::recursive_mutex> lock;
    const Database& database;

    const Database* operator->() const { return &database; }
  };

  Settled settled() const;
  std::vector<Trial> trials(const std::string& problem, bool only_current) const;

  std::filesystem::path array_path(const ArrayFile& file, const char* extension) const;
  void keep_array(const ArrayFile& file, const char* extension) const;
  std::shared_ptr<const Sources> sources(const std::string& key) const;

  std::filesystem::path folder_;
  FileDescriptor lock_;
  mutable std::recursive_mutex mutex_;
  Database database_;
  mutable CommitQueue commits_{database_};
  mutable std::map<std::string, std::shared_ptr<const Sources>> sources_;  ///< By digest.
  bool keeps_journal_ = false;
};

}  // namespace tilesmith
