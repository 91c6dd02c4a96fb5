#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <set>

#include "search/store/store.hpp"
#include "search/strategies/strategy.hpp"

namespace tilesmith {

/// Lower is better. Nothing if this verified trial cannot be scored.
using TrialScorer = std::function<std::optional<double>(const Trial&)>;

/// Problems that were tuned before, from which a search can start warm. Searches on any thread may use it.
class History {
 public:
  /// Takes the problems of a run's folder or of a recording. A fault is an InputError.
  void add_file(const std::filesystem::path& path);

  /// Takes a problem of the run under way, whose trials are read only when they are wanted. `store` must
  /// outlive this.
  void add(const std::string& name, const std::string& sizes, const Store& store);

  /// Those of the few problems whose sizes are nearest, but for the run's own of that name.
  std::vector<Precedent> precedents(const Problem& problem, const Space& space,
                                    const TrialScorer& score) const;

  bool has_files() const { return has_files_; }

 private:
  struct Entry {
    std::string own_name;               ///< Empty if it is from a file.
    std::shared_ptr<const Json> sizes;  ///< Null if the file does not say.
    std::function<std::vector<Trial>()> trials;
    bool is_superseded = false;  ///< A later entry is of the same problem.
  };
  /// Places in `entries_`, by the sum of the logarithms of their sizes.
  using Shelf = std::multimap<double, std::size_t>;

  void add_foreign(const std::string& sizes, std::vector<Trial> trials);
  void add_entry(Entry entry, const std::set<std::string>& families);

  /// All entries that could serve `space` and lie within `reach` of `sizes`, and some farther ones.
  std::set<std::size_t> within(double reach, const Json* sizes, const Space& space) const;

  mutable std::mutex mutex_;
  std::vector<Entry> entries_;
  std::map<std::string, std::size_t> own_entries_;
  /// By each family that has a verified trial, and then by the form of the sizes.
  std::map<std::string, std::map<std::string, Shelf>> shelves_;
  bool has_files_ = false;
};

/// The scores of those `trials` that were verified and that have a counterpart in `space`.
Precedent precedent_of(const std::vector<Trial>& trials, const Space& space, const TrialScorer& score);

}  // namespace tilesmith
