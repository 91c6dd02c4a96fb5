#pragma once

#include <list>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace tilesmith {

/// Decides which of a run's problems starts next. Several search at once, so that the cores and the GPU are
/// both kept busy. The others wait, and can then start warm.
class Schedule {
 public:
  struct Entry {
    std::string
        table;         ///< The first problem of a table searches before the others, which learn most from it.
    double bytes = 0;  ///< Of the GPU's memory.
    bool runs_alone = false;  ///< And only after all before it.
  };

  /// A problem that needs more than `most_bytes` has the GPU to itself.
  Schedule(std::vector<Entry> entries, std::size_t most_searches, double most_bytes);

  /// Nothing if no problem can start until another has moved on.
  std::optional<std::size_t> start_next();
  /// It goes on to its finals. It may be told twice.
  void end_search(std::size_t problem);
  void end(std::size_t problem);

  std::size_t size() const { return entries_.size(); }
  bool runs_alone(std::size_t problem) const { return entries_[problem].runs_alone; }
  std::size_t searches() const { return searching_.size(); }
  bool is_idle() const { return running_.empty(); }

 private:
  bool has_room_for(const Entry& entry) const;

  std::vector<Entry> entries_;
  std::size_t most_searches_;
  double most_bytes_;
  std::list<std::size_t> waiting_, searching_, running_;
  std::map<std::string, bool> is_table_searched_;  ///< For those that have begun.
};

}  // namespace tilesmith
