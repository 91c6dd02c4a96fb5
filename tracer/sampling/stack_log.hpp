#pragma once

#include <map>
#include <span>
#include <vector>

#include "tracer/value_format.hpp"
#include "tracer/writer.hpp"

namespace tilesmith::trace {

/// The stacks that threads had, and when. Stacks share their outer frames.
class StackLog {
 public:
  using Place = std::uint32_t;

  /// Numbers a place in a program, which `code` and `position` tell from all others.
  template <class MakeFrame>
  Place place(const void* code, std::uint64_t position, const MakeFrame& make_frame) {
    const auto [known, is_new] = places_.try_emplace({code, position}, frames_.size());
    if (is_new) frames_.push_back(make_frame());
    return known->second;
  }

  /// `span` is an event but for its `amount`, and no earlier than its thread's last. The innermost place is
  /// the first.
  void add(Event span, std::span<const Place> stack);

  /// Names the frames, and writes them and the spans. `frames_before` counts the frames that the file has,
  /// and is updated.
  void write(Writer& writer, std::uint64_t& frames_before) const;

 private:
  using Node = std::pair<std::size_t, Place>;  ///< Its caller is counted from 1.

  std::vector<CallPath> named_places() const;

  std::map<std::pair<const void*, std::uint64_t>, Place> places_;
  std::vector<Frame> frames_;  ///< By place.
  std::map<Node, std::size_t> node_numbers_;
  std::vector<Node> nodes_;
  std::vector<Event> spans_;
  std::map<std::uint32_t, std::size_t> last_spans_;  ///< By thread.
};

}  // namespace tilesmith::trace
