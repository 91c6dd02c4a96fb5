#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <filesystem>
#include <future>
#include <mutex>
#include <thread>

#include "core/compile/cache.hpp"

namespace tilesmith {

class Process;

struct CompileOptions {
  std::filesystem::path worker;  ///< The tilesmith-worker program.
  std::filesystem::path cache_dir;
  std::uint64_t cache_cap_bytes = kDefaultCacheCap;
  std::size_t processes = 0;  ///< 0: one for each core that this process may use.
  double timeout_s = 60;
};

/// One for each core that this process may use and that `sharers` like it split, as far as `gpus` keep up.
std::size_t default_compile_processes(std::size_t gpus = 1, std::size_t sharers = 1);

/// Compiles in child processes, which scale with the cores where NVRTC's threads do not. A compile that
/// crashes or hangs costs that one result and a new process.
class CompilePool {
 public:
  explicit CompilePool(CompileOptions options);
  ~CompilePool();

  std::size_t size() const { return threads_.size(); }

  /// The time that its processes have been at work, added up.
  double busy_s() const { return busy_s_; }

  /// Jobs start in the order of submission. A program that is already on its way is compiled once.
  /// One that all its submitters have `withdrawn` does not start, so they must not wait for it.
  std::shared_future<Compiled> submit(const Program& program, std::stop_token withdrawn = {});

  /// The same, but ahead of all that `submit` has queued. A program that already waits there moves up.
  std::shared_future<Compiled> submit_first(const Program& program, std::stop_token withdrawn = {});

 private:
  struct Job {
    std::string key;
    Program program;
    std::promise<Compiled> promise;
  };

  struct Demand {
    std::shared_future<Compiled> result;
    std::vector<std::stop_token> withdrawals;
  };

  std::shared_future<Compiled> enqueue(const Program& program, std::stop_token withdrawn, bool is_urgent);
  void serve(const std::stop_token& stop);
  Compiled compile(const Job& job, std::unique_ptr<Process>& process, const std::stop_token& stop) const;

  CompileOptions options_;
  CompileCache cache_;
  std::atomic<double> busy_s_ = 0;
  std::mutex mutex_;
  std::condition_variable_any queued_;
  std::deque<Job> urgent_, queue_;
  std::map<std::string, Demand> unfinished_;
  std::vector<std::jthread> threads_;  // Last, so that they end before the rest goes.
};

}  // namespace tilesmith
