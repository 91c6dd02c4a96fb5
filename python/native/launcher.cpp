#include "python/native/launcher.hpp"

#include <algorithm>

namespace tilesmith::python {

using runtime::Status;
using runtime::Stream;

Launcher::Launcher(const runtime::NetworkInfo& info, const runtime::Network& network)
    : info_(&info), network_(&network) {
  constexpr std::size_t kShortestStretch = 4;
  if (info.schedules.size() != 1) return;
  const auto& entries = info.schedules.front().entries;
  const auto touches_a_port = [&](std::size_t place) {
    return std::ranges::any_of(info.steps[entries[place].step].tensors,
                               [&](std::size_t tensor) { return tensor < info.ports.size(); });
  };
  for (std::size_t first = 0, place = 0; place <= entries.size(); ++place) {
    if (place < entries.size() && !touches_a_port(place)) continue;
    if (place - first >= kShortestStretch) stretches_.push_back({first, place});
    first = place + 1;
  }
}

Status Launcher::launch(Call call, const Coda& coda, Stream stream) {
  const auto finish = [&coda](Status status, Stream on) {
    if (status == Status::ok && coda) coda(on);
    return status;
  };
  std::vector key(call.begin(), call.end());
  key.push_back(coda ? 1 : 0);
  const std::optional<Status> replayed = whole_calls_.launch(
      key, [&](Stream on) { return finish(launch_each(call, on), on); }, stream);
  return replayed ? *replayed : finish(launch_by_stretches(call, stream), stream);
}

Status Launcher::launch_each(Call call, Stream stream) const {
  return network_->enqueue(static_cast<std::int64_t>(call[0]), &call[2], call[1], stream);
}

Status Launcher::launch_by_stretches(Call call, Stream stream) {
  if (stretches_.empty()) return launch_each(call, stream);
  const runtime::NetworkInfo::Schedule& schedule = info_->schedules.front();
  const auto batch = static_cast<std::int64_t>(call[0]);
  const auto enqueue = [&](std::size_t first, std::size_t last, Stream on) {
    return network_->enqueue(schedule, first, last, batch, &call[2], call[1], on);
  };
  std::size_t done = 0;
  for (Stretch& stretch : stretches_) {
    const Replays::Launches inner = [&](Stream on) { return enqueue(stretch.first, stretch.last, on); };
    Status status = enqueue(std::exchange(done, stretch.last), stretch.first, stream);
    if (status != Status::ok) return status;
    const std::optional<Status> replayed = stretch.replays.launch({call[0], call[1]}, inner, stream);
    status = replayed ? *replayed : inner(stream);
    if (status != Status::ok) return status;
  }
  return enqueue(done, schedule.entries.size(), stream);
}

}  // namespace tilesmith::python
