#include "core/trace/value_settings.hpp"

#include "core/support/serialize.hpp"

namespace tilesmith::trace {

TILESMITH_JSON_FIELDS(ValueSettings, samples_calls, mantissa_bits, gpu_memory_bytes, probe_file)

}  // namespace tilesmith::trace
