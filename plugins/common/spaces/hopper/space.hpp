#pragma once

// The description of a launch of device/hopper/product.cuh. Its expressions use the `parameters`, and the
// names m, n, k, batch_count and dtype.

#include "plugins/common/sdk/description.hpp"
#include "plugins/common/spaces/hopper/memory.hpp"
#include "plugins/common/spaces/hopper/options.hpp"

namespace tilesmith::plugin::hopper {

/// In the order in which the constraints can rule them out.
std::vector<Param> parameters(const Product& product, const Options& options);

/// Defines the tiles, threads and steps, for a family that defines `sum_registers`.
void add_schedule(Family& family, const Product& product);

/// The same with the product's registers.
void add_tiling(Family& family, const Product& product);

/// Lays out shared memory: the rings, the rest of `layout`, and the barriers of all `ring_stages`. Those may
/// depend on `other_bytes`, which is all but the stages and their barriers.
void add_layout(Family& family, const Formula& ring_bytes, const Layout<Formula>& layout,
                const Formula& least_other_bytes = 0);

/// Defines the product's layout, with stages up to `budget` (an expression) in bytes.
void add_shared_memory(Family& family, const Product& product, const Options& options,
                       const std::string& budget = "device_shared_memory");

std::vector<Rule> constraints(const std::vector<Table>& starts);

/// For `valid_when`.
Rule numbered_in_32_bits();

/// Of buffers with three axes.
TensorMap map_of_a(const Product& product, const std::string& buffer);
TensorMap map_of_b(const Product& product, const std::string& buffer);
TensorMap map_of_c(const std::string& buffer);

Launch product_launch(std::string entry, std::vector<std::string> args, bool overlap);

}  // namespace tilesmith::plugin::hopper
