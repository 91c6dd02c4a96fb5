#pragma once

#include <memory>
#include <optional>

#include "core/compile/program.hpp"
#include "core/kernel/formula.hpp"
#include "core/kernel/plan.hpp"

namespace tilesmith {

/// Text with `{expression}` holes.
struct TextPattern {
  std::vector<std::string> texts;  ///< One more than `holes`.
  std::vector<Formula> holes;
};

struct TensorMapRule {
  std::size_t buffer;               ///< Its place in Recipe::args.
  std::vector<Formula> box, steps;  ///< Without steps, a box takes every element.
  Formula swizzle;
  bool tf32 = false;
  std::vector<Formula> shape{};  ///< Empty for the buffer's own.
};

/// A scalar if it has a `value`, a tensor map if it has a `map`, a struct if it has `fields`, a texture or a
/// table of pointers if it has `via`, and else a buffer.
struct ArgumentRule {
  std::string name;
  DataType type = DataType::f32;
  std::optional<Formula> value;
  std::optional<TensorMapRule> map;
  std::vector<std::size_t> fields;  ///< Places in Recipe::args.
  std::vector<Formula> shape;
  Role role = Role::in;
  Fill fill = Fill::random;
  Formula low, high, density;
  bool has_range = false;  ///< The description gives `low` and `high`.
  bool weights = false;
  std::string constant;           ///< The `__constant__` variable that takes it, in place of an argument.
  bool has_expected = false;      ///< A file gives this output.
  bool runtime = false;           ///< An export takes this scalar from its caller.
  std::vector<std::size_t> view;  ///< The axes in the order in which a framework shows them.
  std::optional<Indirection> via;
  std::optional<Combine> combine;  ///< Set for an output whose shape follows a parameter.
  std::vector<Formula> combined_shape;

  bool is_buffer() const { return !value && !map && fields.empty() && !via; }
};

struct LaunchRule {
  TextPattern entry;
  std::vector<Formula> grid, block, cluster;
  Formula shared_memory, overlap;
  std::vector<std::size_t> args;  ///< Places in Recipe::args.
  Formula cooperative, cap_grid;
  std::optional<Formula> device_launches;
};

/// How to compile and launch, as formulas: the part that a kernel and its reference each have.
struct Recipe {
  std::shared_ptr<const Sources> sources;
  std::vector<TextPattern> flags;
  Compiler compiler = Compiler::automatic;
  std::map<std::string, Formula> defines;
  std::vector<ArgumentRule> args;
  std::vector<LaunchRule> prepare, launches;

  Plan plan(Variables variables) const;
  Program program(Variables variables, const std::string& target) const;

  /// Only the in, out and inout buffers.
  std::vector<Buffer> shared_buffers(Variables variables) const;
};

}  // namespace tilesmith
