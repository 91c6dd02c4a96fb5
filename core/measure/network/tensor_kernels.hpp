#pragma once

#include "core/compile/program.hpp"
#include "core/gpu/context.hpp"
#include "core/kernel/plan.hpp"
#include "core/measure/network/tensor_types.hpp"

namespace tilesmith {

/// A tensor on the GPU, once for each draw of a network's inputs.
struct DrawnTensor {
  DrawnTensor(DataType type, std::int64_t count, std::int64_t draws)
      : type(type), count(count), draws(draws), memory(allocate(draws * stride() * size_of(type))) {}

  /// In elements. It keeps every draw aligned.
  std::int64_t stride() const { return round_up(count, 256); }
  /// Weights have one draw, which serves for all.
  CUdeviceptr address(std::int64_t draw) const {
    return memory.get() + draw % draws * stride() * size_of(type);
  }

  DataType type;
  std::int64_t count, draws;
  DeviceMemory memory;
};

/// The host's side of tensors.cu.
class TensorKernels {
 public:
  TensorKernels(const Context& context, const Binary& binary);

  DrawnTensor convert(const DrawnTensor& from, DataType type, inspector::Coarsening coarsening = {}) const;

  /// Adds the errors of the elements at `found` against one draw.
  void add_errors(DataType type, CUdeviceptr found, const DrawnTensor& exact, std::int64_t draw,
                  inspector::ErrorSums& sums) const;

 private:
  void launch(const char* name, std::uint64_t count, std::array<void*, 3> arguments) const;

  const Context& context_;
  Module module_;
  DeviceMemory sums_;
};

}  // namespace tilesmith
