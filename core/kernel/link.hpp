#pragma once

#include "core/kernel/description.hpp"

namespace tilesmith {

/// The buffers of a layer through which items pass.
struct ItemBuffers {
  std::vector<Buffer> inputs, outputs;  ///< For one item.
  std::vector<Buffer> resident;         ///< Its weights and other inputs, which do not grow.
  std::vector<std::string> per_token;   ///< The inputs and outputs that are in proportion to its length.
};

/// `size` is the dynamic size for one item. Throws an InputError that says why, if items cannot pass through
/// this family. If it `may_update`, its `inout` buffers are among the outputs.
ItemBuffers item_buffers(const Description& family, std::int64_t size, bool may_update = false);

/// A layer as a pipeline sees it: items stream from one buffer to another.
struct Link {
  Buffer input, output;          ///< For one item.
  std::vector<Buffer> resident;  ///< Its weights and other inputs, which stay on the GPU.
};
TILESMITH_DECLARE_JSON(Link);

/// Throws an InputError that says why, if items cannot stream through this family.
Link link_of(const Description& family);

/// Throws an InputError unless `next` reads what `previous` writes.
void require_joint(const Link& previous, const Link& next);

}  // namespace tilesmith
