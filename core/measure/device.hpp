#pragma once

#include <set>
#include <string>
#include <vector>

#include "core/compile/program.hpp"
#include "core/gpu/counters/instruction_counts.hpp"
#include "core/gpu/counters/metrics.hpp"
#include "core/kernel/device_info.hpp"
#include "core/kernel/plan.hpp"
#include "core/kernel/plugins/plugin.hpp"
#include "core/kernel/status.hpp"
#include "core/measure/pipeline/workload.hpp"
#include "core/measure/values/buffer_survey.hpp"

namespace tilesmith {

/// A candidate or baseline that has passed verification and can now be measured.
struct Entrant {
  std::size_t id = 0;
  double first_run_us = 0;  ///< Rough: one launch, with its overhead.
  std::string label;        ///< For a baseline, the algorithm.
};
TILESMITH_DECLARE_JSON(Entrant);

struct Lap {
  double time_us = 0;
  std::string cache;  ///< The state reached: "cold", "partly warm" or "warm".
};
TILESMITH_DECLARE_JSON(Lap);

/// What a baseline can choose from.
struct VendorOptions {
  std::vector<std::uint32_t> stages;    ///< The number of algorithms for each.
  std::vector<std::uint32_t> unlikely;  ///< Algorithms of the first stage that are not worth trying.
};
TILESMITH_DECLARE_JSON(VendorOptions);

struct NetworkWorkload;
struct NetworkEntry;

/// A network's error and its limit, as in NetworkResult, and the workspace that it ran in.
struct NetworkVerdict {
  double error = 0, allowed_error = 0;
  std::int64_t workspace_bytes = 0;
};
TILESMITH_DECLARE_JSON(NetworkVerdict);

/// What a worker does for the host. GpuDevice does it; RemoteDevice asks a worker to.
/// Calls about an entrant throw a CandidateFault if it is to blame, after which no entrant is left.
class Device {
 public:
  virtual ~Device() = default;

  virtual std::vector<DeviceInfo> list() = 0;

  /// `inspector` is `inspector_program`, compiled for this device.
  virtual void open(int ordinal, const Binary& inspector) = 0;

  /// Why these metrics cannot be measured here, with the remedy. Empty if they can.
  virtual std::string obstacle(const std::vector<std::string>& metrics) = 0;

  /// Fills the buffers and runs the reference. Entrants of an earlier workload leave.
  virtual void load(const Workload& workload, const Binary& reference) = 0;

  /// Sets the loaded workload aside under the number `current`, and takes up the one that was set aside as
  /// `wanted`. False if there is none, and so none is loaded. All that are not among `kept` are freed, and so
  /// are all once a kernel has been wrong, as it may have written anywhere.
  virtual bool switch_workload(std::uint64_t current, std::uint64_t wanted,
                               const std::set<std::uint64_t>& kept) = 0;

  /// Whether the reference writes, changes or depends on the last elements of this buffer.
  virtual bool reaches_end_of(const std::string& buffer) = 0;

  /// The version of a baseline's library. Throws an Error with the remedy if it is missing. Needs no GPU.
  virtual std::string vendor_version(const VendorCall& call) = 0;

  /// These two run nothing on the GPU. The second sets an algorithm up and drops it again, so that a library
  /// that compiles it has done so.
  virtual VendorOptions vendor_options(const VendorCall& call) = 0;
  virtual void prepare_vendor(const VendorCall& call) = 0;

  virtual Entrant enter(const Plan& plan, const Binary& binary) = 0;
  virtual Entrant enter_vendor(const VendorCall& call) = 0;

  /// Takes the place of `load` and `enter`. Of the calls below, a pipeline has `lap`, `recheck` and `clear`.
  virtual void load_pipeline(const PipelineWorkload& workload) = 0;
  virtual Entrant enter_pipeline(const PipelineEntry& entry) = 0;

  /// The same for a network, which has `lap` and `clear`. Its entrants are timed without being verified.
  virtual void load_network(const NetworkWorkload& workload) = 0;
  virtual Entrant enter_network(const NetworkEntry& entry) = 0;
  /// Throws a CandidateFault unless its outputs, its guards and its replays are right.
  virtual NetworkVerdict verify_network(const NetworkEntry& entry) = 0;

  /// The time of one run, from one replay of the entrant's graph.
  virtual Lap lap(std::size_t id) = 0;

  /// The time of a run on a warm cache. It is rough, but far quicker than a lap.
  virtual Lap glance(std::size_t id) = 0;

  /// What an empty kernel takes in a graph.
  virtual double launch_us() = 0;

  /// Verifies again, on the workspace as the laps left it.
  virtual void recheck(std::size_t id) = 0;

  /// Verifies again, on buffers that have this alignment and no more.
  virtual void check_alignment(std::size_t id, std::int64_t alignment) = 0;

  /// Verifies again, on buffers that are not ready until each overlapping launch has waited for them.
  virtual void check_waits(std::size_t id) = 0;

  /// Runs the reference on further inputs. Throws a CandidateFault if it cannot take them.
  virtual void learn(const InputSet& inputs) = 0;

  /// Verifies again, on inputs that the reference can take.
  virtual void check_on(std::size_t id, const InputSet& inputs) = 0;

  /// Counters and energy for each of `ids`. Counters are collected for all of them in one session.
  virtual std::vector<Metrics> profile(const std::vector<std::size_t>& ids,
                                       const std::vector<std::string>& metrics) = 0;

  /// What each instruction of the entrant's kernels does in one run. All entrants then leave, as it
  /// uses up the worker.
  virtual std::vector<InstructionCounts> count_instructions(std::size_t id) = 0;

  /// The patterns in the inputs, and in the outputs of one run. `probe` is `probe_program`, compiled for this
  /// device.
  virtual std::vector<BufferValues> survey_values(std::size_t id, const Binary& probe) = 0;

  /// All entrants leave.
  virtual void clear() = 0;
};

/// The kernels that fill and compare buffers.
Program inspector_program(const std::string& target);

}  // namespace tilesmith
