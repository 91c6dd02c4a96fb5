#pragma once

#include "core/compile/program.hpp"
#include "core/kernel/plan.hpp"

// What a worker is told about a network.

namespace tilesmith {

/// The kernels that convert and compare tensors.
Program tensor_program(const std::string& target);

/// A layer's reference at the size of its steps.
struct LayerReference {
  Plan plan;
  Binary binary;
  // How much a right kernel may round, beyond the types of its buffers.
  int operand_bits = 53, result_bits = 53;  ///< Significant bits.
  double result_step = 0;                   ///< If not 0, results are whole multiples of this.
};
TILESMITH_DECLARE_JSON(LayerReference);

/// A step of the unfused network.
struct ReferenceStep {
  std::string name;
  std::size_t exact = 0, rounded = 0;  ///< Places among the references: in f32, and in the layer's own types.
  std::map<std::string, std::size_t> inputs, outputs, weights;  ///< By buffer.
};
TILESMITH_DECLARE_JSON(ReferenceStep);

/// What all schedules of a network are checked and timed on.
struct NetworkWorkload {
  std::int64_t batch = 1;
  std::vector<Buffer> tensors, weights;  ///< As in NetworkProblem.
  std::optional<ArrayFile> file;
  std::vector<std::uint8_t> bundle;  ///< An encoded runtime::NetworkInfo, with every step that may be tried.
  bool bits_vary = false;            ///< Some kernel is not deterministic.
  std::int64_t length = 1;
  bool has_cache = false;

  // Without steps, the values of the outputs are not checked.
  std::vector<LayerReference> references;
  std::vector<ReferenceStep> steps;
  Binary tensor_kernels;
};
TILESMITH_DECLARE_JSON(NetworkWorkload);

struct NetworkEntry {
  std::vector<std::uint8_t> schedule;  ///< An encoded runtime::NetworkInfo::Schedule.
  std::int64_t runs = 1;               ///< In each lap, back to back.
  /// If set, a lap has one run, and only so many of its first steps are timed.
  std::optional<std::size_t> timed_steps;
};
TILESMITH_DECLARE_JSON(NetworkEntry);

}  // namespace tilesmith
