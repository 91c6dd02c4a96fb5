#include "tracer/reports/idle_gaps.hpp"

#include <algorithm>
#include <cctype>
#include <nlohmann/json.hpp>
#include <set>

namespace tilesmith::trace {
namespace {

constexpr std::size_t kMostGaps = 20;

/// Samples are too far apart to say what happened in a shorter one.
constexpr std::uint64_t kShortestGapNs = 1'000'000;

bool has_name(const StackFrame& frame) {
  return !frame.function.starts_with('[');
}

/// "app.cu:12" for "/src/app.cu:12".
std::string_view without_folder(std::string_view place) {
  return place.substr(place.rfind('/') + 1);
}

/// Not the system's, the standard library's, CUDA's or an installed package's.
bool is_own_code(const StackFrame& frame) {
  const auto starts = [](std::string_view text, std::initializer_list<std::string_view> starts) {
    return std::ranges::any_of(starts, [text](std::string_view start) { return text.starts_with(start); });
  };
  const auto is_in = [&](std::string_view part) { return frame.place.find(part) != std::string_view::npos; };
  const std::string_view name = frame.function, file = without_folder(frame.place);
  if (!has_name(frame) || starts(frame.place, {"/usr/lib", "/lib", "/usr/include/", "<frozen"}) ||
      std::ranges::any_of(
          std::array{"-packages/", "/lib/python3", "/include/c++/", "/cuda_runtime", ".cudafe1."}, is_in))
    return false;
  if (is_in(".py:")) return true;
  const std::string_view head = name.substr(0, name.find_first_of("<("));  // A template's has its result too.
  const bool is_runtime = name.size() > 4 && name.starts_with("cuda") && std::isupper(name[4] & 127) != 0;
  return !is_runtime && !starts(head.substr(head.rfind(' ') + 1), {"std::", "__", "_start", "libcudart"}) &&
         !starts(file, {"libc.so", "libm.so", "libstdc++", "libgcc", "libgomp", "ld-", "libcu", "libnv",
                        "libtorch", "libc10", "libpython", "python3", "tracer.so", "hooks.so"});
}

/// The stacks of one thread in one gap.
class GapStacks {
 public:
  GapStacks(const SampledProcess& process, std::uint32_t thread, Language language, const IdleGap& gap) {
    const auto spans = process.threads.find({thread, language});
    if (spans == process.threads.end()) return;
    for (auto span = std::ranges::upper_bound(spans->second, gap.start, {}, &StackSpan::end);
         span != spans->second.end() && span->start < gap.end; ++span) {
      const std::uint64_t time = std::min(span->end, gap.end) - std::max(span->start, gap.start);
      stacks_.emplace_back(span->innermost, time);
      total_ += time;
      running_ += span->is_waiting ? 0 : time;
      std::set<FunctionKey> functions;
      for (const StackFrame* frame : path_to(span->innermost)) functions.insert(key_of(*frame));
      for (const FunctionKey& function : functions) inclusive_[function] += time;
    }
  }

  std::uint64_t running() const { return running_; }

  double share_of(const StackFrame& frame) const {
    return static_cast<double>(inclusive_.at(key_of(frame))) /
           static_cast<double>(std::max<std::uint64_t>(total_, 1));
  }

  /// Each stack votes for its innermost function that `counts` and has more than the `least` share. The
  /// result is the line on which the winner spent longest.
  const StackFrame* innermost(bool (*counts)(const StackFrame&), double least) const {
    std::map<FunctionKey, std::uint64_t> votes;
    std::map<const StackFrame*, std::uint64_t> lines;
    std::vector<const StackFrame*> candidates;
    for (auto [frame, time] : stacks_) {
      while (frame != nullptr && !(share_of(*frame) > least && counts(*frame))) frame = frame->caller;
      if (frame == nullptr) continue;
      votes[key_of(*frame)] += time;
      lines[frame] += time;
      candidates.push_back(frame);
    }
    const auto rank = [&](const StackFrame* frame) { return std::pair(votes[key_of(*frame)], lines[frame]); };
    return candidates.empty() ? nullptr : std::ranges::max(candidates, {}, rank);
  }

  const StackFrame* own_function() const {
    const StackFrame* dominant = innermost(is_own_code, 0.5);
    return dominant != nullptr ? dominant : innermost(is_own_code, 0);
  }

 private:
  using FunctionKey = std::pair<std::string_view, std::string_view>;

  /// Every Python file has a "<module>".
  static FunctionKey key_of(const StackFrame& frame) {
    return {frame.function, frame.place.substr(0, frame.place.rfind(':'))};
  }

  std::vector<std::pair<const StackFrame*, std::uint64_t>> stacks_;
  std::map<FunctionKey, std::uint64_t> inclusive_;
  std::uint64_t total_ = 0, running_ = 0;
};

std::uint32_t thread_that_gave(const Event& work, const SampledProcess& process) {
  const auto call = std::ranges::find_if(process.traced->events, [&](const Event& event) {
    return event.kind == Kind::call && event.correlation == work.correlation;
  });
  return call != process.traced->events.end() ? call->lane : process.pid;
}

/// The thread that ends a gap may only have waited for another, as PyTorch's thread for gradients does. So
/// one that was busy goes first, and then one that was in the program's own code.
void find_cause(IdleGap& gap, const SampledProcess& process) {
  int best = -1;
  for (const std::uint32_t thread :
       {thread_that_gave(*gap.after, process), thread_that_gave(*gap.before, process), process.pid}) {
    const GapStacks native(process, thread, Language::native, gap),
        python(process, thread, Language::python, gap);
    const GapStacks* stacks = python.own_function() != nullptr ? &python : &native;
    const StackFrame* own = stacks->own_function();
    if (own == nullptr && python.innermost(has_name, 0.5) != nullptr) stacks = &python;
    const StackFrame* cause = own != nullptr ? own : stacks->innermost(has_name, 0.5);
    const int merit = (2 * native.running() > gap.end - gap.start ? 2 : 0) + (own != nullptr ? 1 : 0);
    if (cause == nullptr || merit <= best) continue;
    best = merit;
    gap.thread = thread;
    gap.cause = cause;
    gap.share = stacks->share_of(*cause);
    gap.inside = native.innermost(has_name, 0.5);
  }
}

}  // namespace

std::vector<IdleGap> longest_gaps(const SampledProcess& process) {
  std::map<std::uint32_t, const Event*> last_work;
  std::vector<IdleGap> gaps;
  for (const Event& work : process.traced->events) {
    if (!work.is_on_gpu() || work.start == 0) continue;
    const Event*& last = last_work[work.device];
    if (last != nullptr && work.start > last->end && work.start - last->end >= kShortestGapNs)
      gaps.push_back({work.device, last->end, work.start, last, &work});
    if (last == nullptr || work.end > last->end) last = &work;
  }
  std::ranges::stable_sort(gaps, std::greater(), [](const IdleGap& gap) { return gap.end - gap.start; });
  std::map<std::uint32_t, std::size_t> counts;
  std::vector<IdleGap> longest;
  for (const IdleGap& gap : gaps) {
    if (++counts[gap.device] <= kMostGaps) find_cause(longest.emplace_back(gap), process);
  }
  return longest;
}

Json gap_json(const IdleGap& gap, const File& process, std::uint64_t origin) {
  Json json{{"start_us", static_cast<double>(gap.start - origin) / 1e3},
            {"duration_us", static_cast<double>(gap.end - gap.start) / 1e3},
            {"next_work", process.texts[gap.after->name]},
            {"function", nullptr}};
  if (gap.cause == nullptr) return json;
  Json callers = Json::array();
  for (const StackFrame* frame = gap.cause->caller; frame != nullptr; frame = frame->caller) {
    if (is_own_code(*frame))
      callers.push_back({{"function", frame->function}, {"place", without_folder(frame->place)}});
  }
  json.update({{"function", gap.cause->function},
               {"place", without_folder(gap.cause->place)},
               {"share", gap.share},
               {"callers", std::move(callers)},
               {"inside", gap.inside != nullptr ? Json(gap.inside->function) : Json()},
               {"thread", gap.thread}});
  return json;
}

}  // namespace tilesmith::trace
