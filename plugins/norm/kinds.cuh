// For the host and the device alike.
#pragma once

namespace kinds {

enum class Kind { layer, rms, group, softmax, log_softmax };

}  // namespace kinds
