#include "python/native/replays.hpp"

#include <algorithm>

namespace tilesmith::python {

using runtime::driver;
using runtime::Status;

Status Replays::launch(const runtime::Network& network, std::span<const std::uint64_t> call,
                       runtime::Stream stream) {
  constexpr std::size_t kMostReplays = 16;
  const auto found = std::ranges::find_if(
      recent_, [&](const Replay& replay) { return std::ranges::equal(replay.call, call); });
  if (found == recent_.end()) {
    if (recent_.size() == kMostReplays) recent_.pop_back();
    recent_.push_front({{call.begin(), call.end()}});
    return launch_each(network, call, stream);
  }
  recent_.splice(recent_.begin(), recent_, found);
  const Status status = found->graph.get() == nullptr ? capture(network, *found) : Status::ok;
  if (status == Status::ok) runtime::check(driver()->launch_graph(found->graph.get(), stream));
  return status;
}

Status Replays::capture(const runtime::Network& network, Replay& replay) {
  if (capturing_.get() == nullptr)
    runtime::check(
        driver()->create_stream(capturing_.receiver(driver()->destroy_stream), runtime::kStreamNonBlocking));
  runtime::Owned<CUgraph_st*> graph;
  runtime::check(driver()->begin_capture(capturing_.get(), runtime::kCaptureRelaxed));
  const Status status = launch_each(network, replay.call, capturing_.get());
  runtime::check(driver()->end_capture(capturing_.get(), graph.receiver(driver()->destroy_graph)));
  if (status == Status::ok)
    runtime::check(
        driver()->instantiate_graph(replay.graph.receiver(driver()->destroy_executable), graph.get(), 0));
  return status;
}

}  // namespace tilesmith::python
