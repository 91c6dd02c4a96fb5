#include "core/worker/compile_pool.hpp"

#include <fmt/format.h>
#include <sched.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/base/stopwatch.hpp"
#include "core/worker/process.hpp"

namespace tilesmith {
namespace {

/// A batch scheduler may give a job fewer cores than the machine has.
std::size_t usable_cores() {
  cpu_set_t cores;
  if (::sched_getaffinity(0, sizeof cores, &cores) != 0)
    return std::max(1U, std::thread::hardware_concurrency());
  return CPU_COUNT(&cores);
}

}  // namespace

std::size_t default_compile_processes(std::size_t gpus, std::size_t sharers) {
  constexpr std::size_t kMostForOneGpu = 32;  // It cannot measure more than these compile.
  return std::clamp<std::size_t>(usable_cores() / sharers, 1, gpus * kMostForOneGpu);
}

CompilePool::CompilePool(CompileOptions options)
    : options_(std::move(options)), cache_(options_.cache_dir, options_.cache_cap_bytes) {
  const std::size_t count = options_.processes > 0 ? options_.processes : default_compile_processes();
  for (std::size_t i = 0; i < count; ++i) {
    threads_.emplace_back([this](const std::stop_token& stop) { serve(stop); });
  }
}

CompilePool::~CompilePool() {
  for (std::jthread& thread : threads_) thread.request_stop();
}

std::shared_future<Compiled> CompilePool::submit(const Program& program, std::stop_token withdrawn) {
  return enqueue(program, std::move(withdrawn), /*is_urgent=*/false);
}

std::shared_future<Compiled> CompilePool::submit_first(const Program& program, std::stop_token withdrawn) {
  return enqueue(program, std::move(withdrawn), /*is_urgent=*/true);
}

std::shared_future<Compiled> CompilePool::enqueue(const Program& program, std::stop_token withdrawn,
                                                  bool is_urgent) {
  const std::string key = program.cache_key();
  const std::lock_guard lock(mutex_);
  const auto [entry, is_new] = unfinished_.try_emplace(key);
  if (is_new) {
    entry->second.result = queue_.emplace_back(Job{key, program, {}}).promise.get_future().share();
    queued_.notify_one();
  }
  if (const auto job = is_urgent ? std::ranges::find(queue_, key, &Job::key) : queue_.end();
      job != queue_.end()) {
    urgent_.push_back(std::move(*job));
    queue_.erase(job);
  }
  entry->second.withdrawals.push_back(std::move(withdrawn));
  return entry->second.result;
}

void CompilePool::serve(const std::stop_token& stop) {
  std::unique_ptr<Process> process;
  std::unique_lock lock(mutex_);
  const auto has_work = [this] { return !urgent_.empty() || !queue_.empty(); };
  while (queued_.wait(lock, stop, has_work) && !stop.stop_requested()) {
    std::deque<Job>& next = urgent_.empty() ? queue_ : urgent_;
    Job job = std::move(next.front());
    next.pop_front();
    if (std::ranges::all_of(unfinished_.at(job.key).withdrawals, &std::stop_token::stop_requested)) {
      unfinished_.erase(job.key);
      continue;
    }
    lock.unlock();
    const Stopwatch watch;
    try {
      job.promise.set_value(compile(job, process, stop));
    } catch (...) {
      process.reset();
      job.promise.set_exception(std::current_exception());
    }
    busy_s_ += watch.seconds();
    cache_.trim();  // Only now, so that nobody waits for it.
    lock.lock();
    unfinished_.erase(job.key);
  }
}

Compiled CompilePool::compile(const Job& job, std::unique_ptr<Process>& process,
                              const std::stop_token& stop) const {
  if (auto cached = cache_.find(job.key)) return *std::move(cached);
  if (!process) process = std::make_unique<Process>(options_.worker, "compile");
  try {
    const Json reply = process->call(job.program, options_.timeout_s, stop);
    if (reply.contains("error")) throw Error(reply["error"].get<std::string>());
    auto compiled = reply.get<Compiled>();
    cache_.keep(job.key, compiled);
    return compiled;
  } catch (const ProcessLost& lost) {
    process.reset();
    return {.errors = fmt::format("the compiler {}", lost.what()), .timed_out = lost.timed_out()};
  }
}

}  // namespace tilesmith
