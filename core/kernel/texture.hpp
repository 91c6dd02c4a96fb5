#pragma once

#include "core/compile/program.hpp"
#include "core/kernel/plan.hpp"

// How a buffer becomes a texture.

namespace tilesmith {

/// The axes that a kernel gives coordinates for: one to three. The buffer's outer axes count as one if it has
/// more.
std::size_t dimensions_of(const Texture& texture, std::size_t buffer_axes);

/// The buffer's axes that make up the width, the height, and the depth or the layers.
std::array<std::vector<std::size_t>, 3> axes_of(const Texture& texture, std::size_t buffer_axes);

/// The most that each of those three can be.
Extent most_sides(const Texture& texture, std::size_t buffer_axes);

bool needs_array(const Texture& texture, std::size_t buffer_axes);

/// Why no GPU has a texture of this size, if so.
std::optional<std::string> oversized(const Texture& texture, const Buffer& buffer);

/// The fewest channels of this type that have all that `reads` use.
std::int64_t channels_needed(const std::vector<std::string>& reads, DataType type);

/// Why one of `reads` uses a channel that the texture lacks, if so.
std::optional<std::string> lacked_channel(const Texture& texture, const Buffer& buffer,
                                          const std::vector<std::string>& reads);

/// Why the kernel cannot be launched, if it reads or writes a surface.
std::optional<std::string> surface_refusal(const std::string& entry, const KernelInfo& kernel);

/// The plain texture that `reads`, as in KernelParameter, take `buffer` for. Nothing if that is in doubt.
std::optional<Texture> implied_texture(const Buffer& buffer, const std::vector<std::string>& reads);

/// With the dimensions and the kind of memory that suit the kernel. Only some of `reads` may be of this
/// texture.
Texture fitted(Texture texture, const Buffer& buffer, const std::vector<std::string>& reads);

/// Why none of `reads` can be of this texture, if so.
std::optional<std::string> misread(const Texture& texture, const Buffer& buffer,
                                   const std::vector<std::string>& reads);

}  // namespace tilesmith
