#include "core/measure/device.hpp"

#include "core/base/serialize.hpp"

namespace tilesmith {

FileMap embedded_core_kernels();

TILESMITH_JSON_ENUM(Status)
TILESMITH_JSON_FIELDS(Entrant, id, first_run_us, label)
TILESMITH_JSON_FIELDS(Lap, time_us, cache)
TILESMITH_JSON_FIELDS(NetworkVerdict, error, allowed_error, workspace_bytes)
TILESMITH_JSON_FIELDS(VendorOptions, stages, unlikely)

Program inspector_program(const std::string& target) {
  return {.sources = std::make_shared<const Sources>(
              pick_sources("measure/verify/inspector.cu", embedded_core_kernels())),
          .entries = {"fill_buffer", "summarize_expected", "compare_output", "compare_words", "read_element",
                      "invert_late", "do_nothing"},
          .target = target};
}

}  // namespace tilesmith
