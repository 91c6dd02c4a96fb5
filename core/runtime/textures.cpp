#include "textures.hpp"

#include <algorithm>

namespace tilesmith_export {
namespace {

/// Beyond these, the textures that nothing reads any more are freed.
constexpr std::size_t kMostLooseTextures = 256, kMostLooseBytes = std::size_t{1} << 30;

constexpr std::size_t kPitchAlignment = 32, kMostPitchedRows = 65000, kLongestPitch = (1 << 21) - 32;

std::size_t at_least_one(std::size_t side) {
  return std::max<std::size_t>(side, 1);
}

}  // namespace

Textures::Entry Textures::make(const Plan::Texture& texture, const Sides& sides, Address buffer) {
  const RareDriver& cuda = rare_driver();
  const auto [width, height, depth] = sides;
  const std::size_t pitch = width * texture.texel_bytes,
                    bytes = pitch * at_least_one(height) * at_least_one(depth);
  const bool is_aligned = buffer % kTextureAlignment == 0;
  Entry entry;
  TextureResource resource{
      kResourcePitched, buffer, texture.format, texture.channels, width, height, pitch, {}};
  if (!texture.needs_array && height == 0) {
    if (!is_aligned)
      check(driver()->allocate(entry.aligned_copy.receiver(driver()->free), entry.copied_bytes = bytes));
    resource = {kResourceLinear,
                is_aligned ? buffer : entry.aligned_copy.get(),
                texture.format,
                texture.channels,
                bytes,
                0,
                0,
                {}};
  } else if (texture.needs_array || !is_aligned || pitch % kPitchAlignment != 0 || pitch > kLongestPitch ||
             height > kMostPitchedRows) {
    const ArrayShape shape{width, height, depth, texture.format, texture.channels, texture.array_flags};
    check(cuda.create_array(entry.array.receiver(cuda.destroy_array), &shape));
    resource = {kResourceArray, reinterpret_cast<std::uintptr_t>(entry.array.get()), 0, 0, 0, 0, 0, {}};
    entry.copied_bytes = bytes;
  }
  const auto& modes = texture.address_modes;
  const TextureSampling sampling{{modes[0], modes[1], modes[2]}, texture.filter, texture.flags, {}};
  check(cuda.create_texture(entry.object.receiver(cuda.destroy_texture), &resource, &sampling, nullptr));
  check(driver()->create_event(entry.last_read.receiver(driver()->destroy_event), kEventUntimed));
  return entry;
}

void Textures::drop_idle() {
  for (auto at = entries_.begin(); at != entries_.end();) {
    const Entry& entry = at->second;
    if (entry.is_in_graph || rare_driver().query_event(entry.last_read.get()) != kSuccess) {
      ++at;
      continue;
    }
    --loose_entries_;
    loose_bytes_ -= entry.copied_bytes;
    at = entries_.erase(at);
  }
}

Textures::Use::Use(Textures& textures, Stream stream)
    : textures_(textures), stream_(stream), lock_(textures.mutex_) {
  check(driver()->get_capture_status(stream, &capture_));
}

std::uint64_t Textures::Use::bind(const Plan::Texture& texture, const Sides& sides, Address buffer) {
  const auto key = std::make_tuple(&texture, sides, buffer, stream_);
  auto found = textures_.entries_.find(key);
  if (found == textures_.entries_.end()) {
    // What this launch has bound already would look idle.
    if (capture_ == 0 && bound_.empty() &&
        (textures_.loose_entries_ >= kMostLooseTextures || textures_.loose_bytes_ >= kMostLooseBytes))
      textures_.drop_idle();
    found = textures_.entries_.emplace(key, make(texture, sides, buffer)).first;
    ++textures_.loose_entries_;
    textures_.loose_bytes_ += found->second.copied_bytes;
  }
  Entry& entry = found->second;
  bound_.push_back(&entry);
  if (capture_ != 0 && !std::exchange(entry.is_in_graph, true)) {
    --textures_.loose_entries_;
    textures_.loose_bytes_ -= entry.copied_bytes;
  }
  if (entry.array.get() != nullptr) {
    const std::size_t pitch = sides[0] * texture.texel_bytes, height = at_least_one(sides[1]);
    const BoxCopy copy{{{}, kMemoryOnDevice, nullptr, buffer, nullptr, nullptr, pitch, height},
                       {{}, kMemoryInArray, nullptr, 0, entry.array.get(), nullptr, 0, 0},
                       pitch,
                       height,
                       at_least_one(sides[2])};
    check(rare_driver().copy_box(&copy, stream_));
  } else if (entry.aligned_copy.get() != 0) {
    check(driver()->copy(entry.aligned_copy.get(), buffer, entry.copied_bytes, stream_));
  }
  return entry.object.get();
}

void Textures::Use::finish() const {
  if (capture_ != 0) return;
  for (const Entry* entry : bound_) check(driver()->record_event(entry->last_read.get(), stream_));
}

}  // namespace tilesmith_export
