#pragma once

#include "core/config/problem.hpp"
#include "core/kernel/device_info.hpp"

namespace tilesmith {

/// The only family of every network. It has no parameters, as the race in place makes all choices.
inline constexpr const char* kNetworkFamily = "network";

/// A `[[network]]` table's problem for one batch size, still without its `name`, `where` and `table`. It
/// marks the problems of its steps among `known`. `folder` is the config's.
Problem read_network(const Field& table, std::int64_t batch, std::int64_t length,
                     const std::filesystem::path& folder, std::vector<Problem>& known,
                     const DeviceInfo& device);

}  // namespace tilesmith
