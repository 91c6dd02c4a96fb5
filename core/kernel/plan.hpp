#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "core/base/data_type.hpp"

// A description with its parameters and size filled in: numbers only, which is all that the worker sees.

namespace tilesmith {

constexpr std::int64_t round_up(std::int64_t bytes, std::int64_t alignment) {
  return (bytes + alignment - 1) / alignment * alignment;
}

enum class Role { in, out, inout, workspace, packed };
constexpr auto spellings(Role /*tag*/) {
  return std::array{"in", "out", "inout", "workspace", "packed"};
}
TILESMITH_DECLARE_JSON(Role);

/// Workspace and packed buffers belong to one candidate, the others to the problem.
constexpr bool is_scratch(Role role) {
  return role == Role::workspace || role == Role::packed;
}
constexpr bool is_input(Role role) {
  return role == Role::in || role == Role::inout;
}
constexpr bool is_output(Role role) {
  return role == Role::out || role == Role::inout;
}

enum class Fill { random, zeros, iota };
constexpr auto spellings(Fill /*tag*/) {
  return std::array{"random", "zeros", "iota"};
}
TILESMITH_DECLARE_JSON(Fill);

enum class Combine { sum, max, min, crop };
constexpr auto spellings(Combine /*tag*/) {
  return std::array{"sum", "max", "min", "crop"};
}
TILESMITH_DECLARE_JSON(Combine);

/// How an output whose shape follows a parameter becomes one that is the same for all candidates.
struct Combination {
  Combine how = Combine::sum;
  std::vector<std::int64_t> shape;  ///< Of the result. Unless it crops, each combined axis is 1.
};
TILESMITH_DECLARE_JSON(Combination);

struct Buffer {
  std::string name;
  DataType type = DataType::f32;
  Role role = Role::in;
  std::vector<std::int64_t> shape;
  Fill fill = Fill::random;
  double low = -1, high = 1;
  double density = 0.5;
  bool weights = false;
  std::string constant;  ///< The `__constant__` variable that it is copied to, if any.
  std::optional<Combination> combination;

  /// What is compared: the buffer itself, or the result of its `combination`.
  Buffer combined() const;
  std::int64_t count() const;
  std::int64_t bytes() const { return count() * size_of(type); }
};
TILESMITH_DECLARE_JSON(Buffer);

/// How TMA sees a dense buffer. Axes are listed outermost first.
struct TensorMap {
  std::vector<std::int64_t> shape, box;
  std::int64_t swizzle = 0;         ///< In bytes.
  bool tf32 = false;                ///< Loads round f32 elements to tf32.
  std::vector<std::int64_t> steps;  ///< From one element that a box takes to the next. Empty for all 1.
};
TILESMITH_DECLARE_JSON(TensorMap);

/// What a texture gives outside its edges. The driver has the same order.
enum class AddressMode { wrap, clamp, mirror, border };
constexpr auto spellings(AddressMode /*tag*/) {
  return std::array{"wrap", "clamp", "mirror", "border"};
}
TILESMITH_DECLARE_JSON(AddressMode);

/// How a texture reads a dense buffer, whose axes are [layer], [z], [y], x and [channel].
struct Texture {
  std::int64_t channels = 1;
  std::vector<AddressMode> address;  ///< For each axis of a layer, outermost first. Empty to clamp them all.
  bool interpolates = false, normalized_coordinates = false, normalized_values = false;
  bool layered = false;
  bool array = false;  ///< It reads a copy in a CUDA array, even where it could read the buffer itself.
};
TILESMITH_DECLARE_JSON(Texture);

/// How a kernel reaches buffers without their addresses: as a `texture`, or else through a table of pointers.
struct Indirection {
  std::vector<std::string> buffers;
  bool by_rows = false;  ///< The table points at each slice along the first axis of its only buffer.
  std::optional<Texture> texture;
};
TILESMITH_DECLARE_JSON(Indirection);

/// A scalar if it has `bits`, a struct if it has `fields`, and a texture or a table if it has `via`. Else it
/// is the buffer of that name: as a `map` if it has one, or its address.
struct LaunchArgument {
  std::string name;
  DataType type = DataType::f32;
  std::optional<std::uint64_t> bits;
  std::optional<TensorMap> map;
  std::vector<LaunchArgument> fields;
  std::optional<Indirection> via;

  /// Of a scalar or an address.
  std::int64_t bytes() const { return bits ? size_of(type) : 8; }

  /// The offset of each of `fields` as C lays them out, and then the size of the struct.
  std::vector<std::int64_t> layout() const;
};
TILESMITH_DECLARE_JSON(LaunchArgument);

using Extent = std::array<std::int64_t, 3>;

inline std::int64_t volume(const Extent& extent) {
  return extent[0] * extent[1] * extent[2];
}

struct Launch {
  std::string entry;
  Extent grid{1, 1, 1}, block{1, 1, 1}, cluster{1, 1, 1};
  std::int64_t shared_memory = 0;
  std::vector<LaunchArgument> args;
  bool overlap = false;      ///< It may start before the stream's previous kernel has ended.
  bool cooperative = false;  ///< All its blocks run at once.
  bool cap_grid = false;     ///< The grid's x shrinks until all blocks can run at once.
  /// Set if it launches kernels itself: how many may wait at once, or 0 for one from each thread.
  std::optional<std::int64_t> device_launches;
};
TILESMITH_DECLARE_JSON(Launch);

struct Plan {
  std::vector<Buffer> buffers;
  std::vector<Launch> prepare;
  std::vector<Launch> launches;

  std::vector<const Launch*> all_launches() const;
  const Buffer* find_buffer(const std::string& name) const;
};
TILESMITH_DECLARE_JSON(Plan);

/// An element passes within `rtol * |expected| + atol + rms_share * (the RMS of the expected output)`. The
/// RMS leaves out the outputs that are far larger than the element.
struct Tolerance {
  double rtol = 0, atol = 0, rms_share = 0;
};
TILESMITH_DECLARE_JSON(Tolerance);

/// What one input buffer holds in one check.
struct Filling {
  double low = -1, high = 1;
  /// If set, this share of the elements are `low` or `high`, and the rest 0. Else they are uniform in
  /// between.
  std::optional<double> density;
  bool balanced = false;       ///< Each pair of neighbours in a row then holds both values, or two zeros.
  std::int64_t diagonals = 0;  ///< If not 0, `high` lies wherever row - column is a multiple of this.
  int seed = 0;                ///< Fillings of one buffer with one seed use the same random numbers.
};
TILESMITH_DECLARE_JSON(Filling);

/// Other inputs than those that candidates are timed on. What it does not name stays as it is.
struct InputSet {
  std::string name;  ///< For messages: "inputs from -16 to 16".
  std::map<std::string, Filling> buffers;
  std::map<std::string, double> scalars;
  std::optional<Tolerance> exact;  ///< Set if the inputs are chosen so that a right kernel does not round.
};
TILESMITH_DECLARE_JSON(InputSet);

enum class CacheMode { cold, warm };
constexpr auto spellings(CacheMode /*tag*/) {
  return std::array{"cold", "warm"};
}
TILESMITH_DECLARE_JSON(CacheMode);

/// A .npy file, and the type that its elements are read as.
struct ArrayFile {
  std::string path, digest;
  DataType type = DataType::f32;
};
TILESMITH_DECLARE_JSON(ArrayFile);

/// By buffer.
using ArrayFiles = std::map<std::string, ArrayFile>;

/// How many of a buffer's last elements show whether a reference gets to its end.
inline constexpr std::int64_t kEndElements = 256;

/// What all candidates of a problem are checked and timed on.
struct Workload {
  std::vector<Buffer> buffers;  ///< In, out and inout, in the order of the arguments.
  Plan reference;               ///< Has no launches if files give every output.
  ArrayFiles inputs, expected;
  std::map<std::string, Tolerance> tolerances;  ///< By output.
  std::optional<Tolerance> exact;               ///< Set if there is a check on sparse integers too.
  CacheMode cache = CacheMode::cold;

  /// Calls `visit` on each of `inputs` and `expected`.
  template <class Visit>
  void for_each_file(const Visit& visit) {
    for (ArrayFiles* files : {&inputs, &expected}) {
      for (auto& [buffer, file] : *files) visit(file);
    }
  }

  /// The GPU memory that checking takes: the buffers, a clean copy of the inputs and the expected outputs.
  double device_bytes() const;
};
TILESMITH_DECLARE_JSON(Workload);

}  // namespace tilesmith
