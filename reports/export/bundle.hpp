#pragma once

#include <set>

#include "core/measure/pipeline/workload.hpp"
#include "core/runtime/network.hpp"
#include "search/gpu/environment.hpp"
#include "search/store/store.hpp"

// What an export holds, before it is written in any language.

namespace tilesmith::exports {

/// A buffer or a scalar that the caller of an export passes.
struct Parameter {
  std::string name;  ///< In the description.
  std::string id;    ///< In generated code.
  DataType type = DataType::f32;
  bool is_scalar = false;
  Role role = Role::in;
  std::vector<Residual> shape;  ///< Over the layer's `size` and `length`.
  std::vector<std::size_t> view;
  std::string accepted;  ///< The values that a scalar may have, such as "from 0 to 1". Empty for all.
};

struct Kernel {
  Candidate candidate;
  std::string folder;  ///< In the export.
  Program program;
  Binary binary;
  std::optional<Binary> ptx;
  int ptx_arch = 0;
  bool is_portable = false, is_fallback = false;
  std::map<runtime::Size, double> times_us;  ///< By the size at which it won.
  Plan plan;
  std::vector<std::string> needs;  ///< What it requires of the size and the alignment, for people.
};

/// What the caller of a layer or a network passes.
struct Signature {
  std::string name, id;
  std::string size;  ///< The identifier of the dynamic size, if there is one.
  std::vector<Parameter> weights, inputs;
  Evidence evidence = Evidence::reference;
  std::string length;  ///< That of a second one.
  std::int64_t max_length = 1;

  /// The identifiers of its dynamic sizes.
  std::vector<std::string> sizes() const;
  /// Such as "batch = 8, length = 128", with this `sign` in each.
  std::string text_of(runtime::Size tuned, const char* sign = " = ") const;
};

/// The problems that differ only in their dynamic size.
struct Layer : Signature {
  std::vector<std::string> fixed;  ///< "a = 2.0" for each scalar that is a plain number.
  bool is_from_plugin = false, is_deterministic = true;
  std::vector<Kernel> kernels;
  runtime::LayerInfo info;  ///< What the runtime loads. Its operands and kernels are in the same order.
};

/// The problems that differ only in their batch. Its `inputs` end with its outputs, and its `weights` are
/// empty.
struct Network : Signature {
  std::vector<Buffer> ports;                          ///< The same as `inputs`, for one item.
  std::vector<Buffer> stored;                         ///< What a weights file must hold.
  std::optional<std::filesystem::path> weights_file;  ///< The run's copy.
  std::map<runtime::Size, NetworkResult> tuned;
  runtime::NetworkInfo info;

  /// The place of `weights_file` in the export.
  std::string exported_weights() const { return "weights/" + id + ".safetensors"; }
};

/// A layer or a network in a pipeline.
struct Stage : runtime::StageInfo {
  std::size_t place = 0;  ///< Among the bundle's layers, or its networks.
  bool is_network = false;
};

/// The problems that differ only in the caller's kind of memory.
struct Pipeline {
  struct Winner {
    std::string memory;
    Candidate candidate;
    std::int64_t items = 0;
    double time_us = 0;
  };

  std::string name, id;
  std::int64_t x_bytes = 0;  ///< Of one item.
  std::vector<Stage> stages;
  std::vector<Winner> winners;
  std::optional<Kernel> gather;  ///< Set if it shuffles.

  /// What the runtime loads. `arch` is that of the tuned GPU.
  runtime::PipelineInfo info(int arch) const;
};

struct Bundle {
  std::string name;
  DeviceInfo device;
  bool replayed = false;
  std::vector<Network> networks;
  std::vector<Layer> layers;
  std::vector<Pipeline> pipelines;
  std::vector<std::string> notes;
  std::set<std::string> problems;  ///< Those that its layers come from.

  const Signature& part_of(const Stage& stage) const {
    if (stage.is_network) return networks[stage.place];
    return layers[stage.place];
  }
  bool is_verified(const Signature& part) const {
    return !replayed && (part.evidence == Evidence::reference || part.evidence == Evidence::files);
  }
  bool is_verified() const {
    const auto passes = [this](const Signature& part) { return is_verified(part); };
    return std::ranges::all_of(networks, passes) && std::ranges::all_of(layers, passes);
  }
};

/// Gathers the winners that `only` picks, and the layers of its pipelines. Without `only`, a layer that only
/// networks run is left out. It compiles what the store lacks: PTX, and everything of a replayed run.
/// A bundle that stays on the tuned kind of GPU needs no PTX.
Bundle gather_bundle(const Store& store, const std::string& name, const std::vector<std::string>& only,
                     const Environment& environment, bool serves_other_gpus = true);

}  // namespace tilesmith::exports
