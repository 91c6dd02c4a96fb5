#include "search/jobs/side_by_side.hpp"

#include <future>

#include "core/base/at_scope_end.hpp"
#include "core/base/interrupt.hpp"
#include "search/cluster/mailbox.hpp"
#include "search/jobs/run_progress.hpp"

namespace tilesmith {

void run_side_by_side(Schedule schedule, std::atomic<std::size_t>& searches, const ProblemTask& task,
                      const ProgressListener& listener) {
  RunProgress whole(schedule.size());
  const auto hear = [&](std::size_t problem, const Progress& progress) {
    if (progress.stage != Progress::Stage::searching) schedule.end_search(problem);
    if (listener) listener(whole.with_run(problem, progress));
  };

  struct News {
    std::size_t problem;
    std::optional<Progress> progress;  ///< Without it, the problem's task has ended.
    std::promise<void> heard;
  };
  Mailbox<News> news;
  // A task waits for the listener, so that a stop from there comes before the next trial.
  const auto send = [&](std::size_t problem, const Progress& progress) {
    std::promise<void> heard;
    const std::future<void> answer = heard.get_future();
    news.push({problem, progress, std::move(heard)});
    while (!is_interrupted() && answer.wait_for(std::chrono::milliseconds(10)) != std::future_status::ready) {
    }
  };
  const auto on_own_thread = [&](std::size_t problem) {
    const AtScopeEnd tell([&] { news.push({problem, std::nullopt}); });
    task(problem, [&](const Progress& progress) { send(problem, progress); });
  };

  std::map<std::size_t, std::future<void>> threads;  // Last, as each waits for its task when it goes.
  try {
    while (true) {
      while (const std::optional<std::size_t> problem = schedule.start_next()) {
        throw_if_interrupted();
        searches = schedule.searches();
        if (schedule.runs_alone(*problem)) {
          task(*problem, [&](const Progress& progress) { hear(*problem, progress); });
          schedule.end(*problem);
        } else {
          threads[*problem] = std::async(std::launch::async, on_own_thread, *problem);
        }
      }
      searches = schedule.searches();
      if (schedule.is_idle()) break;
      auto [problem, progress, heard] = news.pop();
      if (progress) {
        hear(problem, *progress);
        heard.set_value();
      } else {
        threads.extract(problem).mapped().get();
        schedule.end(problem);
      }
    }
  } catch (...) {
    if (!threads.empty()) set_interrupted(true);
    throw;
  }
}

}  // namespace tilesmith
