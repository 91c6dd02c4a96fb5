#pragma once

#include <nlohmann/json_fwd.hpp>

namespace tilesmith {

/// Objects keep their order, so that parameters and keys come out as the user wrote them.
using Json = nlohmann::ordered_json;

}  // namespace tilesmith
