#include "python/native/replays.hpp"

#include <algorithm>

namespace tilesmith::python {

using runtime::driver;
using runtime::Status;

std::optional<Status> Replays::launch(const std::vector<std::uint64_t>& key, const Launches& launches,
                                      runtime::Stream stream) {
  constexpr std::size_t kMostReplays = 16;
  constexpr int kSightingsThatPay = 3;
  if (const auto found = std::ranges::find(recent_, key, &Replay::key); found != recent_.end()) {
    recent_.splice(recent_.begin(), recent_, found);
  } else {
    if (recent_.size() == kMostReplays) recent_.pop_back();
    recent_.push_front({key});
  }
  Replay& replay = recent_.front();
  if (replay.graph.get() == nullptr) {
    if (++replay.sightings < kSightingsThatPay) return std::nullopt;
    if (const Status status = capture(launches, replay); status != Status::ok) return status;
  }
  runtime::check(driver()->launch_graph(replay.graph.get(), stream));
  return Status::ok;
}

Status Replays::capture(const Launches& launches, Replay& replay) {
  runtime::Owned<runtime::Stream> stream;  // The default stream cannot be captured.
  runtime::check(
      driver()->create_stream(stream.receiver(driver()->destroy_stream), runtime::kStreamNonBlocking));
  runtime::Owned<CUgraph_st*> graph;
  runtime::check(driver()->begin_capture(stream.get(), runtime::kCaptureRelaxed));
  const Status status = runtime::catching_failures([&] { return launches(stream.get()); });
  runtime::check(driver()->end_capture(stream.get(), graph.receiver(driver()->destroy_graph)));
  if (status == Status::ok)
    runtime::check(
        driver()->instantiate_graph(replay.graph.receiver(driver()->destroy_executable), graph.get(), 0));
  return status;
}

}  // namespace tilesmith::python
