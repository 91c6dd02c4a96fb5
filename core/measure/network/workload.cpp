#include "core/measure/network/workload.hpp"

#include "core/base/serialize.hpp"

namespace tilesmith {

FileMap embedded_core_kernels();

TILESMITH_JSON_FIELDS(LayerReference, plan, binary, operand_bits, result_bits, result_step)
TILESMITH_JSON_FIELDS(ReferenceStep, name, exact, rounded, inputs, outputs, weights)
TILESMITH_JSON_FIELDS(NetworkWorkload, batch, tensors, weights, file, bundle, bits_vary, length, has_cache,
                      references, steps, tensor_kernels)
TILESMITH_JSON_FIELDS(NetworkEntry, schedule, runs, timed_steps)

Program tensor_program(const std::string& target) {
  return {.sources = std::make_shared<const Sources>(
              pick_sources("measure/network/tensors.cu", embedded_core_kernels())),
          .entries = {"convert_elements", "sum_errors"},
          .target = target};
}

}  // namespace tilesmith
