#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/kernel/recipe.hpp"

namespace tilesmith {

struct Parameter {
  std::string name;
  std::vector<Value> values;
};

struct Rule {
  Formula formula;
  std::string why;
};

/// A value for each parameter, in their order.
using Assignment = std::vector<Value>;

/// The alignment of every buffer that tilesmith allocates.
inline constexpr std::int64_t kBufferAlignment = 256;

/// The widest access that a thread can make, and so what a kernel that claims no alignment is checked at.
inline constexpr std::int64_t kUsualAlignment = 16;

/// What shows a candidate's outputs to be right. Of several, the weakest counts.
enum class Evidence { reference, files, each_other, recording };
constexpr auto spellings(Evidence /*tag*/) {
  return std::array{"reference", "files", "each other", "recording"};
}
TILESMITH_DECLARE_JSON(Evidence);

/// A second dynamic size, such as the tokens of a sequence. Unlike the first, it has a stated limit.
struct Length {
  std::string name;
  std::int64_t tuned = 1, most = 1;

  bool operator==(const Length&) const = default;
};

/// One family of kernels, in the terms of docs/kernels.md. The variables of its formulas are the parameters,
/// then the dynamic size, the length and the alignment.
struct Description {
  std::string name;
  std::string definition;  ///< The JSON that it was read from.
  /// If set, why it has parameters and rules but nothing to compile. It can then only be counted and
  /// replayed.
  std::optional<std::string> space_only;

  std::vector<Parameter> params;
  std::vector<Rule> constraints;
  std::vector<Rule> valid_when;
  std::optional<std::string> dynamic;
  std::int64_t size = 0;  ///< The dynamic size that is tuned for.
  std::optional<Length> length;

  std::optional<Assignment> default_params, portable, fallback;
  std::optional<Assignment> stand_in;  ///< Takes the place of a first candidate that cannot be the reference.
  std::vector<Assignment> start;
  bool deterministic = true;
  bool prune_spills = false;
  bool any_size = false;  ///< Its author vouches for the sizes above the largest that was checked.

  Recipe kernel, reference;
  std::map<std::size_t, Value> reference_params;  ///< By the parameter's place.
  bool reference_is_candidate = false;            ///< It is the kernel itself, and so bound by `valid_when`.
  Evidence evidence = Evidence::reference;
  ArrayFiles inputs, expected;
  std::optional<Formula> rtol, atol;
  double atol_gain = 1;  ///< For a layer's files that are larger than the random inputs that `atol` is for.
  Formula sum_length;
  std::optional<Tolerance> exact;
  std::vector<InputSet> exact_inputs;

  double flops = 0, bytes = 0;
  std::string precision;

  std::vector<Value> variables(const Assignment& values, std::int64_t at_size) const;
  std::vector<Value> variables(const Assignment& values) const { return variables(values, size); }
  std::int64_t tuned_length() const { return length ? length->tuned : 1; }
  /// The same family, as if it were tuned for this length.
  Description at_length(std::int64_t other) const;
  Assignment first_values() const;
  /// The buffers that all candidates share, at the tuned size.
  std::vector<Buffer> shared_buffers() const { return kernel.shared_buffers(variables(first_values())); }
  /// True if the shape of an output follows a parameter, so that candidates' callers pass different buffers.
  bool has_shaped_output() const;
  /// With each parameter that shapes an output narrowed to its value in `values`.
  Description shaped_like(const Assignment& values) const;
  bool is_valid_at(const Assignment& values, std::int64_t at_size,
                   std::int64_t alignment = kBufferAlignment) const;

  /// The least pointer alignment that `valid_when` allows, or nothing if it does not speak of alignment.
  std::optional<std::int64_t> claimed_alignment(const Assignment& values) const;

  /// True if files hold data for the tuned size alone.
  bool is_tied_to_size() const;

  bool follows_size(const Formula& formula) const { return formula.reads(params.size()); }
  bool follows_length(const Formula& formula) const { return formula.reads(params.size() + 1); }

  /// True if its weights or its `prepare` steps depend on a dynamic size, and so serve the tuned one alone.
  bool set_up_follows_size() const;

  /// The reference's parameters: its own, and otherwise those of `default`, `portable`, `stand_in` or
  /// `first_candidate`.
  Assignment reference_values(const Assignment& first_candidate) const;
  Workload workload(const Assignment& reference_values, std::int64_t at_size, CacheMode cache) const;
};

}  // namespace tilesmith
