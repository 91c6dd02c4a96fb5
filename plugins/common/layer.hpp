#pragma once

// The keys, arguments and launches that the built-in layers have in common.

#include <string>

#include "plugins/common/sdk/description.hpp"
#include "plugins/common/sdk/keys.hpp"
#include "plugins/common/types.hpp"

namespace tilesmith::plugin {

/// The spelling in a config, which is also the name in device code.
std::string name_of(DType type);
/// The type of a buffer in a description.
std::string storage_of(DType type);
/// The CUDA type that a reference kernel reads such a buffer as.
std::string cuda_type_of(DType type);

Key dtype_key(bool offers_e4m3 = false);
Key out_dtype_key();
Key activation_key(Activation fallback, std::string help);
Key f32_on_tensor_cores_key();

DType read_dtype(const KeyReader& keys);
DType read_out_dtype(const KeyReader& keys);
Activation read_activation(const KeyReader& keys);
/// Whether families on tensor cores are offered, for a layer whose shortest sums have so many `terms`.
bool read_on_tensor_cores(const KeyReader& keys, std::int64_t terms);

/// The `precision` of a layer of products, which sets its roofline.
std::string precision_of(DType type, bool on_tensor_cores);

/// Stands in for a buffer that a problem lacks, so that kernels keep one signature.
Argument null_pointer(std::string name);

/// A vector of biases if it is `present`, and else a null pointer.
Argument bias_argument(std::string name, bool present, DType type, std::int64_t length);

/// A grid of at least `blocks` (an expression) that overflows from x into y, for `folded_block_index`.
std::vector<Expr> folded_grid(const std::string& blocks);

/// Launches a kernel whose threads loop over `tasks` (an expression), whatever the grid.
Launch strided_launch(std::string entry, const std::string& tasks, std::vector<std::string> args = {});

/// The `overlap` of a launch that older GPUs run too.
Expr overlap_if(bool is_asked_for);

Rule packet_alignment();

/// What a tiled family needs of a call: aligned buffers, and `blocks` (an expression) that fit a grid's x.
std::vector<Rule> tiled_validity(const std::string& blocks);

}  // namespace tilesmith::plugin
