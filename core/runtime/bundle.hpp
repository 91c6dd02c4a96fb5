#pragma once

#include <array>
#include <string>

#include "formulas.hpp"

// A bundle is all that this runtime is told of a layer: code, launch plans, and the rules that pick a kernel.
// archive.hpp stores a struct by its `fields`, or as it is if it has no padding.

namespace tilesmith_export {

/// The alignment of the buffers that kernels were tuned on, and of those that this library lays out.
constexpr std::int64_t kFullAlignment = 256;

/// The alignment below which a layer that `realigns` copies a buffer.
constexpr std::int64_t kPacketAlignment = 16;

constexpr std::size_t aligned(std::size_t bytes) {
  return (bytes + kFullAlignment - 1) / kFullAlignment * kFullAlignment;
}

/// Where a call finds an address, or a scalar of the caller's.
struct Source {
  enum class Kind : std::size_t { input, weight, packed, workspace };

  Kind kind;
  std::size_t place;  ///< Among the inputs, the weights or the workspace's parts. If packed, in bytes.
};

/// How a scalar's bytes are read.
enum class Format : std::uint32_t { signed_integer, unsigned_integer, f32, f64 };

/// The launches of one call. Their arguments lie in one block, at the offsets that are given here.
struct Plan {
  /// The term must be a whole number from `low` to `high`.
  struct Bound {
    std::int64_t low, high;
    std::size_t term;
  };
  struct Passed {
    std::uint32_t offset, bytes;
    Source source;
  };
  struct Computed {
    std::uint32_t offset, bytes;
    Term value;
    Format format;
  };
  struct Cleared {
    Source buffer;
    std::size_t bytes_term;
  };
  /// How TMA sees a dense buffer. Axes are listed innermost first.
  struct Map {
    struct Axis {
      Term side, box, step;
    };

    std::uint32_t offset, element_bytes;
    Source buffer;
    std::vector<Axis> axes;
    Term swizzle;
    bool tf32;

    auto fields() { return std::tie(offset, element_bytes, buffer, axes, swizzle, tf32); }
  };
  /// A texture object over a dense buffer. The numbers are the driver's.
  struct Texture {
    std::uint32_t offset, texel_bytes;
    Source buffer;
    std::array<Term, 3>
        sides;  ///< Width, height and depth. An axis that it lacks has 0, and layers are depth.
    std::uint32_t format, channels;
    std::array<std::uint32_t, 3> address_modes;
    std::uint32_t filter, flags, array_flags;
    bool needs_array;

    auto fields() {
      return std::tie(offset, texel_bytes, buffer, sides, format, channels, address_modes, filter, flags,
                      array_flags, needs_array);
    }
  };
  /// Pointers in device memory: for each buffer, `rows` of them that lie `stride` bytes apart.
  struct Table {
    Source memory;
    std::vector<Source> buffers;
    Term rows, stride;

    auto fields() { return std::tie(memory, buffers, rows, stride); }
  };
  struct Launch {
    std::size_t function;  ///< Its place in an Image.
    std::array<Term, 3> grid, block, cluster;
    Term threads, shared_bytes;
    bool overlaps;
    std::vector<std::uint32_t> offsets;
    bool is_cooperative = false, caps_grid = false;
    std::vector<Texture> textures;

    auto fields() {
      return std::tie(function, grid, block, cluster, threads, shared_bytes, overlaps, offsets,
                      is_cooperative, caps_grid, textures);
    }
  };

  Formulas formulas;
  std::vector<Term> conditions;  ///< It serves a call if these are true, and its `bounds` hold.
  std::vector<Bound> bounds;
  std::vector<Term> workspace;  ///< The bytes of each part.
  std::string arguments;        ///< The block, with the arguments that never change.
  std::vector<Passed> passed;
  std::vector<Computed> computed;
  std::vector<Map> maps;
  std::vector<Cleared> cleared;
  std::vector<Launch> launches;
  std::vector<Table> tables;

  auto fields() {
    return std::tie(formulas, conditions, bounds, workspace, arguments, passed, computed, maps, cleared,
                    launches, tables);
  }
};

/// A cubin or PTX. Each has its own names, as those in an anonymous namespace differ from compile to compile.
struct Image {
  int arch = 0;      ///< Times ten: the compute capability of a cubin, and the least for PTX.
  std::string code;  ///< Empty if there is none.
  std::vector<std::string> functions, constants;

  auto fields() { return std::tie(arch, code, functions, constants); }
};

/// One candidate.
struct Kernel {
  /// What a `__constant__` variable takes.
  struct Constant {
    Source weights;
    std::size_t bytes;
  };

  Image cubin, ptx;
  std::vector<Constant> constants;
  std::vector<Size> tuned_sizes;  ///< Where it won. None for the fallback and the portable kernel.
  std::size_t packed_bytes = 0;
  Plan prepare, run;
  std::size_t device_launches = 0;  ///< How many launches from the device may wait at once.

  auto fields() {
    return std::tie(cubin, ptx, constants, tuned_sizes, packed_bytes, prepare, run, device_launches);
  }
};

/// A buffer or a scalar that the caller passes.
struct Operand {
  std::string name;
  std::uint32_t element_bytes = 0;
  bool is_scalar = false, is_written = false;
  Term bytes = 0;  ///< 0 for a scalar, and a constant for weights.
  Format format = Format::f32;
  bool is_limited = false;  ///< A scalar must then be from `low` to `high`.
  Number low, high;

  auto fields() {
    return std::tie(name, element_bytes, is_scalar, is_written, bytes, format, is_limited, low, high);
  }
};

struct LayerInfo {
  Formulas formulas;
  std::vector<Operand> weights, inputs;
  bool is_idle_at_zero = false;  ///< At size 0, there is nothing to write.
  bool is_stateless = true;      ///< Its kernels write no `__device__` variable.
  bool realigns = false;  ///< Its kernels work on copies of misaligned buffers, which lie in the workspace.
  std::vector<Kernel> kernels;
  std::int64_t max_length = 1;  ///< The limit of its second dynamic size.

  std::size_t weight_bytes(std::size_t place) const {
    return formulas.values[weights[place].bytes].integer();
  }
  auto fields() {
    return std::tie(formulas, weights, inputs, is_idle_at_zero, is_stateless, realigns, kernels, max_length);
  }
};

}  // namespace tilesmith_export
