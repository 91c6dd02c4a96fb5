#include "core/trace/frame.hpp"

#include "core/support/serialize.hpp"

namespace tilesmith::trace {

TILESMITH_JSON_FIELDS(Frame, function, file, line, module, offset)

}  // namespace tilesmith::trace
