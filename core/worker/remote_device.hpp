#pragma once

#include <filesystem>
#include <memory>
#include <mutex>
#include <nlohmann/json.hpp>

#include "core/measure/device.hpp"
#include "core/worker/device_turns.hpp"

namespace tilesmith {

class Process;

/// The host's handle on a measuring worker. Every call has a deadline. After a crash or a hang, the next call
/// starts a new worker and brings it back to the same device and workload. Threads may share it: each
/// holds it from loading a workload until its entrants have left.
class RemoteDevice final : public Device {
 public:
  /// A workload that was loaded. As long as someone has this, the worker keeps the workload when it turns to
  /// others.
  struct Loaded {
    std::uint64_t number;
    Json request;
    double seconds;  ///< What loading it took.
  };

  /// `timeout_s` is the deadline for each call that runs a candidate. Set-up gets longer.
  RemoteDevice(std::filesystem::path worker, double timeout_s);
  ~RemoteDevice() override;

  /// Another worker for this open GPU, which takes turns with this one. It is for one thread at a time, and
  /// so starts the driver, and lists and prepares a vendor's algorithms, without holding the GPU.
  std::unique_ptr<RemoteDevice> second_worker() const;

  /// From now on, each call holds this lock. Its deadline starts once it does.
  void guard_with(DeviceLock lock) { turns_->guard_with(std::move(lock)); }

  /// Keeps other threads and processes off the GPU between calls too.
  [[nodiscard]] std::unique_lock<DeviceTurns> hold(std::optional<Activity> activity = std::nullopt) {
    turns_->lock(activity);
    return {*turns_, std::adopt_lock};
  }
  ActivitySeconds seconds() const { return turns_->seconds(); }

  /// Null if none is.
  std::shared_ptr<const Loaded> loaded() const { return current_; }
  /// Whether other workloads have run since this one was made.
  bool was_set_aside() const { return loaded_ && was_set_aside_; }
  /// Unless it is loaded already, all entrants leave. Its reference runs again only if the worker has lost
  /// it.
  void return_to(std::shared_ptr<const Loaded> workload);

  /// The next call starts a new worker. All entrants leave.
  void replace_worker();

  void open(int ordinal, const Binary& inspector) override;
  std::string obstacle(const std::vector<std::string>& metrics) override;
  void load(const Workload& workload, const Binary& reference) override;
  bool switch_workload(std::uint64_t current, std::uint64_t wanted,
                       const std::set<std::uint64_t>& kept) override;
  bool reaches_end_of(const std::string& buffer) override;
  VendorOptions vendor_options(const VendorCall& vendor) override;
  void prepare_vendor(const VendorCall& vendor) override;
  Entrant enter(const Plan& plan, const Binary& binary) override;
  Entrant enter_vendor(const VendorCall& vendor) override;
  void load_pipeline(const PipelineWorkload& workload) override;
  Entrant enter_pipeline(const PipelineEntry& entry) override;
  void load_network(const NetworkWorkload& workload) override;
  Entrant enter_network(const NetworkEntry& entry) override;
  NetworkVerdict verify_network(const NetworkEntry& entry) override;
  void learn(const InputSet& inputs) override;
  std::vector<InstructionCounts> count_instructions(std::size_t id) override;
  void clear() override;

  // These only pass the call on, each with its deadline.
  std::vector<DeviceInfo> list() override {
    return ask<std::vector<DeviceInfo>>(setup_timeout_s_, "listing GPUs", "list");
  }
  std::string vendor_version(const VendorCall& vendor) override {
    return ask<std::string>(setup_timeout_s_, "loading a library", "vendor_version", vendor);
  }
  Lap lap(std::size_t id) override { return ask<Lap>(timeout_s_, "timing", "lap", id); }
  Lap glance(std::size_t id) override { return ask<Lap>(timeout_s_, "timing", "glance", id); }
  double launch_us() override { return ask<double>(setup_timeout_s_, "timing a launch", "launch_us"); }
  void recheck(std::size_t id) override { ask(timeout_s_, "verifying again", "recheck", id); }
  void check_alignment(std::size_t id, std::int64_t alignment) override {
    ask(timeout_s_, "verifying", "check_alignment", id, alignment);
  }
  void check_waits(std::size_t id) override { ask(timeout_s_, "verifying", "check_waits", id); }
  void check_on(std::size_t id, const InputSet& inputs) override {
    ask(timeout_s_ + learning_timeout_s(), "verifying", "check_on", id, inputs);
  }
  std::vector<Metrics> profile(const std::vector<std::size_t>& ids,
                               const std::vector<std::string>& metrics) override {
    return ask<std::vector<Metrics>>(setup_timeout_s_, "profiling", "profile", ids, metrics);
  }
  std::vector<BufferValues> survey_values(std::size_t id, const Binary& probe) override {
    return ask<std::vector<BufferValues>>(setup_timeout_s_, "looking at values", "survey_values", id, probe);
  }

 private:
  /// `activity` completes "the worker died while ...". `request` is the method's name and its arguments.
  template <class Result = void>
  Result ask(double timeout_s, const char* activity, const auto&... request) {
    const Json value = call(Json::array({request...}), timeout_s, activity);
    if constexpr (!std::is_void_v<Result>) return value.get<Result>();
  }

  Json call(const Json& request, double timeout_s, const char* activity);
  Json call_on_host(const Json& request, const char* activity);
  Json call_with_room(const Json& request, double timeout_s, const char* activity);
  Entrant admit(const Json& entrant);
  Json send(const Json& request, double timeout_s, const char* activity);
  void load_as(const Json& request, const char* activity);
  void start_process();
  void revive();
  double learning_timeout_s() const;

  std::filesystem::path worker_;
  double timeout_s_, setup_timeout_s_;
  std::shared_ptr<DeviceTurns> turns_ = std::make_shared<DeviceTurns>();
  bool is_second_ = false;
  std::unique_ptr<Process> process_;
  std::optional<Json> open_request_;
  std::shared_ptr<const Loaded> current_;
  std::vector<std::weak_ptr<const Loaded>> loads_;
  std::uint64_t load_count_ = 0;
  bool opened_ = false;
  bool loaded_ = false;   ///< The worker has `current_`, and nothing can have damaged it.
  bool is_used_ = false;  ///< This worker may have run a candidate, or hold other workloads.
  bool was_set_aside_ = false;
  bool has_entrants_ = false;
};

}  // namespace tilesmith
