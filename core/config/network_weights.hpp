#pragma once

#include <filesystem>

#include "core/config/network_problem.hpp"
#include "core/kernel/reading/field.hpp"
#include "core/runtime/safetensors.hpp"

namespace tilesmith {

/// Matches the weights buffers of a network's steps with the tensors of its file.
class NetworkWeights {
 public:
  /// `path` is the network's `weights`, relative to `folder`.
  NetworkWeights(const std::optional<Field>& path, const std::filesystem::path& folder);

  /// Reads the `weights` of a step's `table`.
  NetworkStep::Places bind(const Field& table, const NetworkStep& step, const std::vector<Buffer>& buffers);

  /// From now on, a tensor cannot be random: it would have nothing to do with those of the replaced steps.
  void end_unfused_steps() { may_invent_ = false; }

  void give_to(NetworkProblem& network) &&;

 private:
  std::size_t place_of(const std::string& name, const std::string& layer, const Buffer& buffer);

  std::optional<tilesmith_export::Safetensors> file_;
  std::optional<ArrayFile> source_;
  std::vector<Buffer> stored_;
  bool may_invent_ = true;
};

}  // namespace tilesmith
