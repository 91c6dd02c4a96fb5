#pragma once

#include "core/kernel/lowering.hpp"
#include "search/gpu/served_sizes.hpp"

// From a layer's winners to the bundle that the runtime loads.

namespace tilesmith {

/// A problem with its result.
struct TunedProblem {
  ProblemResult result;
  std::vector<Description> families;

  const Description& family_of(const Placing& placing) const {
    const auto found = std::ranges::find(families, placing.candidate->family, &Description::name);
    if (found == families.end())
      throw InputError("trials.db lacks a winner's description; tune again into another folder");
    return *found;
  }

  std::string layer_name() const { return tilesmith::layer_name(result.name, families.front()); }
};

/// The sizes that a family is tuned for, as the runtime takes them.
inline runtime::Size tuned_size_of(const Description& family) {
  return {std::max<std::int64_t>(family.size, 1), family.tuned_length()};
}

/// If an output's shape follows a parameter, callers pass the winner's shape. A portable kernel with another
/// shape is left out.
TunedProblem shaped_like_winner(TunedProblem problem);

/// What the caller passes, which all families of a layer share. It has no kernels yet.
runtime::LayerInfo describe_layer(const Description& family);

/// A kernel of `layer` that serves what `needs_of` allows. It has no code and no tuned sizes yet.
runtime::Kernel lower_winner(const runtime::LayerInfo& layer, const Description& family,
                             const Placing& placing, bool is_from_plugin, const Binary& binary);

/// Adds that kernel to `layer`, with `binary` as its cubin.
runtime::Kernel& add_stored_kernel(runtime::LayerInfo& layer, const TunedProblem& problem,
                                   const Placing& placing, const Binary& binary);

/// Narrows each `runtime` scalar to its `range`, or to its tuned value if it is not among the `varied` ones.
void limit_scalars(runtime::LayerInfo& layer, const Description& family, const std::set<std::string>& varied);

bool writes_variables(const Binary& binary);

}  // namespace tilesmith
