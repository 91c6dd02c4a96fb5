#include "cli/progress_line.hpp"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <iostream>

#include "core/base/plural.hpp"
#include "core/base/text.hpp"
#include "reports/text_table.hpp"

namespace tilesmith::cli {
namespace {

std::string problem_text(const Progress& progress) {
  std::string text = fmt::format("{}: {}", progress.problem, counted(progress.trials, "trial"));
  if (progress.resumed > 0) text += fmt::format(" ({} resumed)", progress.resumed);
  if (progress.stage == Progress::Stage::done) return text + ", done";
  if (progress.best_us)
    text += fmt::format(", best {} ({})", format_time(*progress.best_us), progress.best_family);
  return progress.stage == Progress::Stage::racing ? text + ", racing" : text;
}

std::string bar_text(const Progress& progress) {
  constexpr int kWidth = 20;
  const std::string filled(static_cast<std::size_t>(kWidth * progress.share_done), '#');
  std::string text =
      fmt::format("[{:.<{}}] {}/{} done", filled, kWidth, progress.problems_done, progress.problems);
  if (progress.run_seconds_left) text += fmt::format(", {:.0f} s left", *progress.run_seconds_left);
  return text;
}

/// A line that wraps could not be redrawn.
std::string fit_terminal(const std::string& text) {
  winsize size{};
  const bool known = ::ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 4;
  return known ? shorten(text, size.ws_col - 4) : text;
}

}  // namespace

ProgressLine::ProgressLine() : on_terminal_(::isatty(STDERR_FILENO) != 0) {}

ProgressLine::~ProgressLine() {
  if (line_open_) std::cerr << '\n';
}

void ProgressLine::show(const Progress& progress) {
  const char* const erase = on_terminal_ ? "\r\x1b[K" : "";
  const bool done = progress.stage == Progress::Stage::done;
  if (done) {
    std::cerr << fmt::format("{}[{}/{}] {}\n", erase, progress.problems_done, progress.problems,
                             problem_text(progress));
    line_open_ = false;
  }
  const bool is_due =
      !since_shown_ || since_shown_->seconds() >= (on_terminal_ ? 0.1 : 5) || (on_terminal_ && done);
  if (!is_due || progress.problems_done == progress.problems) return;
  since_shown_.emplace();
  line_open_ = on_terminal_;
  const std::string text = bar_text(progress) + (done ? "" : " | " + problem_text(progress));
  std::cerr << (on_terminal_ ? erase + fit_terminal(text) : text + '\n');
}

}  // namespace tilesmith::cli
