#pragma once

#include <map>
#include <mutex>

#include "core/config/problem.hpp"
#include "core/kernel/plugins/catalog.hpp"
#include "core/kernel/reader.hpp"

namespace tilesmith {

/// The names of a plugin's problem keys.
std::vector<std::string> key_names(const CatalogEntry& plugin);

// For a key of a manifest whose type is `choice`.
std::vector<std::string> choices_of(const Field& key);
Field::Aliases aliases_of(const Field& key);

/// The places of those that `table` leaves to search.
std::vector<std::size_t> chosen_families(const Field& table, const std::vector<Description>& families);

/// What a plugin is told of the GPU when the layer of `table` runs on `device`, as `result.described_for` has
/// it. A layer that is pinned to a winner keeps the GPU of its `result`, as another may not be offered that
/// winner.
Json described_for(const Json& table, const DeviceInfo& device);

/// Asks plugins about layers. Families that include the same files share one copy of them. Several threads
/// may use it at once.
class LayerReader {
 public:
  explicit LayerReader(DeviceInfo device) : device_(std::move(device)) {}

  /// Fills `layer`, `sizes`, `families` and `searched`. `swept` replaces members of `table`.
  void read(const CatalogEntry& plugin, const Field& table, const std::map<std::string, Field>& swept,
            Problem& problem);

  /// The first family of the same layer with all its buffers in f32 or wider, for its reference. Nothing if
  /// the layer is that already, or if its plugin has no such layer.
  std::optional<Description> read_in_f32(const Problem& problem);

 private:
  std::vector<Description> read_families(const Document& answer);

  DeviceInfo device_;
  std::mutex sources_mutex_;
  std::map<std::string, std::shared_ptr<const Sources>> sources_;
};

}  // namespace tilesmith
