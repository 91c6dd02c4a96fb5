#include "tracer/sampling/stack_log.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "tracer/sampling/records.hpp"
#include "tracer/symbols.hpp"

namespace tilesmith::trace {

void StackLog::add(Event span, std::span<const Place> stack) {
  if (stack.empty()) return;
  for (std::size_t i = stack.size(); i-- > 0;) {
    const auto [node, is_new] = node_numbers_.try_emplace({span.amount, stack[i]}, nodes_.size() + 1);
    if (is_new) nodes_.push_back(node->first);
    span.amount = node->second;
  }
  const auto [last, is_first] = last_spans_.try_emplace(span.lane);
  if (!is_first) {
    // Timers jitter, so spans that nearly touch are made to.
    Event& before = spans_[last->second];
    if (span.start < before.end + kSamplePeriodNs / 4) span.start = before.end;
    if (span.end <= span.start) return;
    if (span.start == before.end && span.amount == before.amount && span.kind == before.kind) {
      before.end = span.end;
      return;
    }
  }
  last->second = spans_.size();
  spans_.push_back(span);
}

std::vector<CallPath> StackLog::named_places() const {
  std::vector<CallPath> named = named_frames(frames_);
  for (CallPath& path : named) {
    for (Frame& frame : path) {
      const std::string file = std::filesystem::path(frame.module).filename();
      if (frame.function.empty()) frame.function = file.starts_with('[') ? file : fmt::format("[{}]", file);
    }
  }
  return named;
}

void StackLog::write(Writer& writer, std::uint64_t& frames_before) const {
  const std::vector<CallPath> named = named_places();
  std::map<std::tuple<std::uint64_t, TextId, TextId>, std::uint64_t> written;
  std::vector<std::uint64_t> numbers{0};  // In the file, by node.
  for (const auto& [caller, place] : nodes_) {
    std::uint64_t number = numbers[caller];
    // The unnamed functions of one library make one frame.
    const std::string& name = named[place].back().function;
    const bool is_repeat =
        caller != 0 && name.starts_with('[') && named[nodes_[caller - 1].second][0].function == name;
    for (auto frame = named[place].rbegin(); !is_repeat && frame != named[place].rend(); ++frame) {
      const Event event{.kind = Kind::frame,
                        .name = writer.text(frame->function),
                        .note = writer.text(frame->line > 0 ? fmt::format("{}:{}", frame->file, frame->line)
                                                            : frame->module),
                        .amount = number};
      const auto [known, is_new] = written.try_emplace({number, event.name, event.note}, frames_before + 1);
      if (is_new) writer.add(event);
      frames_before += is_new ? 1 : 0;
      number = known->second;
    }
    numbers.push_back(number);
  }
  for (Event span : spans_) {
    span.amount = numbers[span.amount];
    writer.add(span);
  }
}

}  // namespace tilesmith::trace
