#pragma once

// The host side of squeeze-and-excite, which is in gates.cuh and gating.cuh of device/blocks.

#include "plugins/common/blocks/block.hpp"

namespace tilesmith::plugin {

inline constexpr std::int64_t most_squeeze = 256;

inline Key gate_activation_key() {
  return choice_key("gate_activation", {"sigmoid", "hardsigmoid"}, "Turns the excitation into gates");
}

/// Of one channel's packed weights and bias.
inline std::int64_t excitation_bytes(std::int64_t squeeze) {
  return 2 * round_up(squeeze, 8) + 16;
}

/// Of one slice: the weights of the squeeze and of the excitation.
inline std::int64_t gate_weight_bytes(std::int64_t squeeze) {
  return 32 * squeeze + 16 * excitation_bytes(squeeze);
}

/// For a block that has so many `slices`. Its shared memory begins at `start`.
template <class Number>
struct GatingLayout {
  Number holds_weights = 0, end = 0;

  GatingLayout(NamedSizes<Number>& name, const Gpu& gpu, std::int64_t squeeze, const Number& slices,
               const Number& cluster, const Number& start) {
    const std::int64_t part_bytes = 4 * round_up(squeeze, 8);
    const Number gates_at = name("gates_at", name("channel_sums_at", start) + 64 * slices);
    const Number parts_at = name("parts_at", name("squeezed_at", gates_at + 32 * slices) + part_bytes);
    const Number squeeze_at = name("squeeze_at", parts_at + cluster * part_bytes);
    name("excite_at", squeeze_at + 32 * squeeze * slices);
    const Number weights_end = squeeze_at + gate_weight_bytes(squeeze) * slices;
    holds_weights = name("holds_gates", either(weights_end > gpu.shared_per_block, 0, 1));
    end = either(holds_weights > 0, weights_end, squeeze_at);
  }
};

/// Adds the buffer `packed_excitation`, and the launch that fills it.
inline void add_packed_excitation(Family& family, DType dtype, std::int64_t channels, std::int64_t squeeze) {
  const std::string length = fmt::format("CLUSTER * steps * {}", 8 * excitation_bytes(squeeze));
  append(family.scratch,
         {{.name = "excitation_length", .type = "i32", .value = length},
          {.name = "packed_excitation", .type = storage_of(dtype), .shape = {length}, .role = "packed"}});
  family.prepare.push_back(
      strided_launch(fmt::format("pack_excitation<{}>", channels), length,
                     {"excitation_length", "excite_w", "excite_bias", "packed_excitation"}));
}

}  // namespace tilesmith::plugin
