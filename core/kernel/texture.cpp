#include "core/kernel/texture.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "core/base/lists.hpp"
#include "core/compile/ptx.hpp"

namespace tilesmith {
namespace {

/// What an opcode such as "tex.a2d.v4.f32.f32/3" says.
struct TextureRead {
  explicit TextureRead(const std::string& opcode)
      : is_layered(opcode.find(".a1d") != std::string::npos || opcode.find(".a2d") != std::string::npos),
        is_gather(opcode.starts_with("tld4")),
        is_fetch(opcode.substr(0, opcode.find('/')).ends_with(".s32")),
        gives_floats(opcode.find(".f32.") != std::string::npos || opcode.find(".f16") != std::string::npos) {
    for (const std::size_t count : {1, 2, 3}) {
      if (opcode.find(fmt::format("{}d.", count)) != std::string::npos) dimensions = count;
    }
    if (const std::size_t slash = opcode.find('/'); slash != std::string::npos)
      components = ptx::number_of(opcode.substr(slash + 1));
  }

  /// An element of 64 bits is read as two components.
  std::int64_t channels(DataType type) const {
    return static_cast<std::int64_t>(
        std::bit_ceil<std::uint64_t>(size_of(type) == 8 ? (components + 1) / 2 : components));
  }

  bool is_layered, is_gather, is_fetch, gives_floats;
  std::size_t dimensions = 0;   ///< 0 for a cubemap.
  std::int64_t components = 0;  ///< Up to the last that is used, or 0 if that is not known.
};

std::vector<TextureRead> parse_reads(const std::vector<std::string>& opcodes) {
  return transformed(opcodes, [](const std::string& opcode) { return TextureRead(opcode); });
}

std::string kind_text(std::size_t dimensions, bool is_layered) {
  return dimensions == 0 ? "a cubemap"
                         : fmt::format("a {}{}D texture", is_layered ? "layered " : "", dimensions);
}

bool holds_floats(const Texture& texture, DataType type) {
  return type == DataType::f32 || type == DataType::f16 || texture.normalized_values;
}

std::string channel_advice(const Texture& texture, const Buffer& buffer, std::int64_t needed) {
  return fmt::format(
      R"(it is read with at least {0} channels, but has {1}; give '{2}' a last axis of {0}, and `channels = {0}` )"
      R"(to any argument of type "texture" for it)",
      needed, texture.channels, buffer.name);
}

}  // namespace

std::size_t dimensions_of(const Texture& texture, std::size_t buffer_axes) {
  if (!texture.address.empty()) return texture.address.size();
  return std::min<std::size_t>(buffer_axes - (texture.layered ? 1 : 0) - (texture.channels > 1 ? 1 : 0), 3);
}

std::array<std::vector<std::size_t>, 3> axes_of(const Texture& texture, std::size_t buffer_axes) {
  std::array<std::vector<std::size_t>, 3> axes;
  const std::size_t first = texture.layered ? 1 : 0, end = buffer_axes - (texture.channels > 1 ? 1 : 0);
  for (std::size_t axis = first; axis < end; ++axis)
    axes[std::min(end - 1 - axis, dimensions_of(texture, buffer_axes) - 1)].push_back(axis);
  if (texture.layered) axes[2] = {0};
  return axes;
}

bool needs_array(const Texture& texture, std::size_t buffer_axes) {
  return texture.array || texture.layered || dimensions_of(texture, buffer_axes) == 3;
}

Extent most_sides(const Texture& texture, std::size_t buffer_axes) {
  const std::size_t dimensions = dimensions_of(texture, buffer_axes);
  if (texture.layered) return {32768, 32768, 2048};
  if (dimensions == 3) return {16384, 16384, 16384};
  if (dimensions == 2) return texture.array ? Extent{32768, 32768, 1} : Extent{131072, 65536, 1};
  return {texture.array ? 131072 : 1 << 28, 1, 1};
}

std::optional<std::string> oversized(const Texture& texture, const Buffer& buffer) {
  const auto axes = axes_of(texture, buffer.shape.size());
  const Extent most = most_sides(texture, buffer.shape.size());
  for (std::size_t side = 0; side < 3; ++side) {
    std::int64_t length = 1;
    for (const std::size_t axis : axes[side]) length *= buffer.shape[axis];
    if (length < 1 || length > most[side])
      return fmt::format("the texture of '{}' has a side of {}, outside 1 to {}", buffer.name, length,
                         most[side]);
  }
  return std::nullopt;
}

std::int64_t channels_needed(const std::vector<std::string>& reads, DataType type) {
  std::int64_t most = 1;
  for (const TextureRead& read : parse_reads(reads)) most = std::max(most, read.channels(type));
  return most;
}

std::optional<std::string> lacked_channel(const Texture& texture, const Buffer& buffer,
                                          const std::vector<std::string>& reads) {
  const std::int64_t needed = channels_needed(reads, buffer.type);
  return needed > texture.channels ? std::optional(channel_advice(texture, buffer, needed)) : std::nullopt;
}

std::optional<std::string> surface_refusal(const std::string& entry, const KernelInfo& kernel) {
  const auto is_surface = [](const std::string& opcode) { return opcode.starts_with("su"); };
  if (std::ranges::none_of(kernel.texture_reads, is_surface)) return std::nullopt;
  return fmt::format(
      "{} uses a cudaSurfaceObject_t, and surfaces are not supported; pass it a pointer or a texture instead",
      entry);
}

std::optional<Texture> implied_texture(const Buffer& buffer, const std::vector<std::string>& reads) {
  const std::vector<TextureRead> parsed = parse_reads(reads);
  if (parsed.empty() || buffer.shape.empty()) return std::nullopt;
  const TextureRead& read = parsed.front();
  const auto differs = [&read](const TextureRead& other) {
    return other.dimensions != read.dimensions || other.is_layered != read.is_layered ||
           other.gives_floats != read.gives_floats;
  };
  if (read.dimensions == 0 || std::ranges::any_of(parsed, differs)) return std::nullopt;
  Texture texture{
      .address = std::vector(read.dimensions, AddressMode::clamp),
      .normalized_values = read.gives_floats && !is_floating(buffer.type) && size_of(buffer.type) <= 2,
      .layered = read.is_layered};
  const std::size_t axes = read.dimensions + (read.is_layered ? 1 : 0);
  const bool may_have_channels =
      buffer.shape.back() == 2 || (buffer.shape.back() == 4 && size_of(buffer.type) < 8);
  if (buffer.shape.size() == axes) return texture;
  // One index may count the elements of any shape, or the texels of [n, 4]. Using all four settles that.
  if (read.is_fetch && axes == 1) {
    if (!may_have_channels) return texture;
    texture.channels = channels_needed(reads, buffer.type);
    return texture.channels == buffer.shape.back() ? std::optional(texture) : std::nullopt;
  }
  texture.channels = buffer.shape.back();
  return buffer.shape.size() == axes + 1 && may_have_channels ? std::optional(texture) : std::nullopt;
}

Texture fitted(Texture texture, const Buffer& buffer, const std::vector<std::string>& reads) {
  std::vector<TextureRead> parsed = parse_reads(reads);
  const auto is_flat = [](const TextureRead& read) { return read.dimensions == 1 && read.is_fetch; };
  if (!parsed.empty() && !texture.layered && std::ranges::all_of(parsed, is_flat))
    texture.address = {AddressMode::clamp};
  const std::size_t dimensions = dimensions_of(texture, buffer.shape.size());
  std::erase_if(parsed,
                [&](const TextureRead& read) { return read.dimensions != dimensions || read.is_layered; });
  // Only tex1Dfetch reads linear memory, and it neither filters nor scales.
  const bool is_sampled = texture.interpolates || texture.normalized_coordinates ||
                          (!parsed.empty() && std::ranges::none_of(parsed, is_flat));
  texture.array |= dimensions == 1 ? is_sampled : std::ranges::any_of(parsed, &TextureRead::is_gather);
  return texture;
}

std::optional<std::string> misread(const Texture& texture, const Buffer& buffer,
                                   const std::vector<std::string>& reads) {
  const std::size_t dimensions = dimensions_of(texture, buffer.shape.size());
  std::optional<std::string> reason;
  for (const TextureRead& read : parse_reads(reads)) {
    if (read.dimensions != dimensions || read.is_layered != texture.layered) {
      reason = fmt::format("it is read as {}, but '{}' makes {}; check its `shape`, `channels` and `layered`",
                           kind_text(read.dimensions, read.is_layered), buffer.name,
                           kind_text(dimensions, texture.layered));
    } else if (read.is_fetch && dimensions == 1 && texture.array) {
      reason = "tex1Dfetch reads it, so remove `filter`, `normalized_coordinates` and `array`";
    } else if (read.gives_floats != holds_floats(texture, buffer.type)) {
      reason = fmt::format("it is read as {}, but '{}' is {}{}", read.gives_floats ? "floats" : "integers",
                           buffer.name, name_of(buffer.type),
                           texture.normalized_values ? " with `normalized_values`" : "");
      if (!is_floating(buffer.type) && size_of(buffer.type) <= 2) *reason += "; change `normalized_values`";
    } else if (read.channels(buffer.type) > texture.channels) {
      reason = channel_advice(texture, buffer, read.channels(buffer.type));
    } else {
      return std::nullopt;
    }
  }
  return reason;
}

}  // namespace tilesmith
