#pragma once

#include "core/measure/device.hpp"

namespace tilesmith {

/// The whole life of a worker process: answers the host's requests in the role that `argv[1]` names,
/// "compile" or "measure", until the host goes. Returns only if it was not started by a host.
int serve_host(int argc, char** argv, Device& device);

}  // namespace tilesmith
