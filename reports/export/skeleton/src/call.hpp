#pragma once

#include <cstring>
#include <limits>

#include "driver.hpp"
#include "number.hpp"

namespace tilesmith_export {

/// The alignment of the buffers that kernels were tuned on, and of those that this library lays out.
constexpr std::int64_t kFullAlignment = 256;

constexpr std::size_t aligned(std::size_t bytes) {
  return (bytes + kFullAlignment - 1) / kFullAlignment * kFullAlignment;
}

/// A kernel's argument, as the driver reads it.
template <class Scalar>
std::uint64_t bits_of(Scalar value) {
  std::uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof value);
  return bits;
}

struct Function {
  CUfunc_st* handle = nullptr;
  int most_threads = 0, most_shared_bytes = 0;
};

struct Extent {
  Number x = 1, y = 1, z = 1;
};

/// One pass over a launch plan. A rehearsal launches nothing: it finds out whether the plan can serve the call, and
/// how much workspace it takes.
class Call {
 public:
  const Function* functions = nullptr;
  const Address* weights = nullptr;
  Address packed = 0;
  const std::uint64_t* inputs = nullptr;  ///< The caller's buffers and scalars.
  Address workspace = 0;
  Stream stream = nullptr;
  Number alignment = kFullAlignment;
  bool is_rehearsal = true;

  bool is_possible() const { return possible_; }
  std::size_t workspace_bytes() const { return workspace_bytes_; }
  Result result() const { return result_; }

  void require(Number condition) { possible_ = possible_ && condition.is_true(); }

  template <class Scalar>
  std::uint64_t scalar(Number value) {
    using Limits = std::numeric_limits<Scalar>;
    if constexpr (std::is_integral_v<Scalar>) {
      require(value.is_within(Limits::min(), std::is_same_v<Scalar, std::uint64_t> ? INT64_MAX : Limits::max()));
      return possible_ ? bits_of(static_cast<Scalar>(value.integer())) : 0;
    } else {
      require(abs(value) <= double{Limits::max()});
      return possible_ ? bits_of(static_cast<Scalar>(value.real())) : 0;
    }
  }

  /// The next part of the workspace.
  Address scratch(Number bytes, bool zeroed) {
    require(bytes.is_within(0, std::int64_t{1} << 56));
    if (!possible_) return 0;
    const Address address = workspace + workspace_bytes_;
    workspace_bytes_ += aligned(bytes.integer());
    if (zeroed && bytes.integer() > 0 && is_live()) result_ = driver()->set_bytes(address, 0, bytes.integer(), stream);
    return address;
  }

  template <class... Arguments>
  void launch(int function, const Extent& grid, const Extent& block, const Extent& cluster, Number shared_bytes,
              Arguments... arguments) {
    const Function& kernel = functions[function];
    LaunchConfig config{};
    ClusterAttribute attribute;
    narrow(grid, INT32_MAX, 65535, 65535, config.grid);
    narrow(block, 1024, 1024, 64, config.block);
    narrow(cluster, 8, 8, 8, attribute.sides);
    require(block.x * block.y * block.z <= kernel.most_threads && shared_bytes.is_within(0, kernel.most_shared_bytes));
    require(!(grid.x % cluster.x || grid.y % cluster.y || grid.z % cluster.z));
    if (!is_live()) return;

    config.shared_bytes = static_cast<unsigned>(shared_bytes.integer());
    config.stream = stream;
    config.attributes = &attribute;
    config.attribute_count = (cluster.x * cluster.y * cluster.z > 1).is_true() ? 1 : 0;
    void* pointers[] = {&arguments..., nullptr};
    result_ = driver()->launch(&config, kernel.handle, pointers, nullptr);
  }

 private:
  bool is_live() const { return !is_rehearsal && possible_ && result_ == kSuccess; }

  void narrow(const Extent& extent, std::int64_t most_x, std::int64_t most_y, std::int64_t most_z, unsigned* sides) {
    require(extent.x.is_within(1, most_x) && extent.y.is_within(1, most_y) && extent.z.is_within(1, most_z));
    if (!possible_) return;
    sides[0] = static_cast<unsigned>(extent.x.integer());
    sides[1] = static_cast<unsigned>(extent.y.integer());
    sides[2] = static_cast<unsigned>(extent.z.integer());
  }

  bool possible_ = true;
  std::size_t workspace_bytes_ = 0;
  Result result_ = kSuccess;
};

}  // namespace tilesmith_export
