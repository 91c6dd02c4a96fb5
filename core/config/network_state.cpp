#include "core/config/network_state.hpp"

#include <fmt/format.h>

#include "core/base/lists.hpp"

namespace tilesmith {

bool has_state(const NetworkProblem& network) {
  return !network.has_cache && contains(network.tensors, Role::inout, &Buffer::role);
}

ItemBuffers call_buffers(const Description& family) {
  if (family.space_only) throw InputError("it has no kernel");
  if (family.has_shaped_output()) throw InputError("the shape of its output follows a parameter");
  if (const ArgumentRule* scalar = find_in(family.kernel.args, true, &ArgumentRule::runtime))
    throw InputError(fmt::format("its scalar '{}' is `runtime`; give it a fixed value", scalar->name));
  ItemBuffers buffers;
  for (const Buffer& buffer : family.shared_buffers()) {
    if (buffer.count() == 0) throw InputError(fmt::format("its buffer '{}' is empty", buffer.name));
    auto& tensors = is_output(buffer.role) ? buffers.outputs : buffers.inputs;
    (buffer.weights ? buffers.resident : tensors).push_back(buffer);
  }
  if (buffers.outputs.empty()) throw InputError("it writes no buffer");
  return buffers;
}

}  // namespace tilesmith
