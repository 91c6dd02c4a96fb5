#include "core/config/network_link.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "core/config/network_state.hpp"

namespace tilesmith {

Link link_of(const NetworkProblem& network) {
  if (has_state(network)) throw InputError("it has `state`, and so no batch of items");
  if (network.has_cache || network.has_length()) throw InputError("it has a `cache` or a `length`");
  std::vector<Buffer> ports = network.ports();
  if (ports.size() != 2) {
    const auto inputs = std::ranges::count(ports, Role::in, &Buffer::role);
    throw InputError(fmt::format("its `inputs` and `outputs` name {} and {} tensors, not one each", inputs,
                                 std::ssize(ports) - inputs));
  }
  // A port without a shape stays flat, and so joins a layer of any shape.
  for (Buffer& port : ports) {
    if (port.shape.size() > 1) port.shape.insert(port.shape.begin(), 1);
  }
  return {ports[0], ports[1], network.file ? std::vector<Buffer>() : network.weights};
}

}  // namespace tilesmith
