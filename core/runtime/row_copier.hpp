#pragma once

#include <atomic>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <thread>
#include <vector>

namespace tilesmith_export {

/// Copies rows in host memory on several threads, of which the caller's is one.
class RowCopier {
 public:
  explicit RowCopier(int threads);
  RowCopier(const RowCopier&) = delete;
  RowCopier& operator=(const RowCopier&) = delete;
  ~RowCopier();

  /// While they are awake, the other threads spin: waking one takes about as long as a chunk does.
  void set_awake(bool awake);

  /// Who reads the copy next.
  enum class Reader { host, gpu };

  /// Row i of `to` gets row `order[i]` of `from`, or row i if there is no `order`.
  void copy(std::byte* to, const std::byte* from, const std::int64_t* order, std::size_t rows,
            std::size_t row_bytes, Reader reader);

 private:
  enum class State { asleep, awake, ending };
  struct Job {
    std::byte* to;
    const std::byte* from;
    const std::int64_t* order;
    std::size_t bytes, row_bytes;
    Reader reader;
    std::uint64_t first_piece;
  };

  void enter(State state);
  void end_helpers();
  void help();
  bool copy_a_piece();

  Job job_{};                                                   ///< Changes only while all pieces are done.
  std::atomic<std::uint64_t> offered_{0}, taken_{0}, done_{0};  ///< Pieces, counted over all jobs.
  std::atomic<State> state_{State::asleep};
  std::mutex mutex_;
  std::condition_variable state_changed_;
  std::vector<std::thread> helpers_;
};

}  // namespace tilesmith_export
