#include "core/worker/remote_device.hpp"

#include <fmt/format.h>

#include "core/base/at_scope_end.hpp"
#include "core/base/interrupt.hpp"
#include "core/base/stopwatch.hpp"
#include "core/measure/network/workload.hpp"
#include "core/worker/process.hpp"

namespace tilesmith {

RemoteDevice::RemoteDevice(std::filesystem::path worker, double timeout_s)
    : worker_(std::move(worker)), timeout_s_(timeout_s), setup_timeout_s_(std::max(120.0, 10 * timeout_s)) {}

RemoteDevice::~RemoteDevice() = default;

std::unique_ptr<RemoteDevice> RemoteDevice::second_worker() const {
  auto second = std::make_unique<RemoteDevice>(worker_, timeout_s_);
  second->turns_ = turns_;
  second->open_request_ = open_request_;
  second->is_second_ = true;
  second->start_process();
  second->call_on_host(Json::array({"list"}), "listing GPUs");
  return second;
}

// Inputs that are lengths can keep the reference in a loop for hours, so its usual time sets the deadline.
double RemoteDevice::learning_timeout_s() const {
  return std::min(2.0, timeout_s_) + 10 * (current_ ? current_->seconds : 0);
}

Json RemoteDevice::send(const Json& request, double timeout_s, const char* activity) {
  Json reply;
  try {
    reply = process_->call(request, timeout_s);
  } catch (const ProcessLost& lost) {
    process_.reset();
    throw CandidateFault(lost.timed_out() ? Status::timed_out : Status::crashed,
                         fmt::format("the worker {} while {}", lost.what(), activity));
  } catch (const Interrupted&) {
    process_.reset();
    throw;
  }
  if (!reply.contains("error")) return std::move(reply.at("value"));
  const auto message = reply["error"].get<std::string>();
  if (!reply.contains("status")) throw Error(message);

  const auto status = reply["status"].get<Status>();
  has_entrants_ = false;
  is_used_ = is_used_ || !is_out_of_memory(message);
  if (status == Status::crashed) process_.reset();
  if (status == Status::wrong)
    loaded_ = false;  // It may have overwritten the inputs or the expected outputs.
  throw CandidateFault(status, message);
}

void RemoteDevice::start_process() {
  process_ = std::make_unique<Process>(worker_, "measure");
  opened_ = loaded_ = is_used_ = has_entrants_ = false;
}

// A fault here is not the next candidate's, so it must not reach the caller as one.
void RemoteDevice::revive() {
  try {
    if (!process_) start_process();
    if (open_request_ && !std::exchange(opened_, true))
      send(*open_request_, setup_timeout_s_, "opening the GPU");
    if (current_ && !loaded_) send(current_->request, setup_timeout_s_, "running the reference");
    was_set_aside_ = was_set_aside_ && loaded_;
    loaded_ = true;
  } catch (const Error& error) {
    process_.reset();
    throw Error(fmt::format("cannot set up a GPU worker: {}", error.what()));
  }
}

Json RemoteDevice::call(const Json& request, double timeout_s, const char* activity) {
  const auto held = hold();
  revive();
  return send(request, timeout_s, activity);
}

Json RemoteDevice::call_on_host(const Json& request, const char* activity) {
  return is_second_ && process_ ? send(request, setup_timeout_s_, activity)
                                : call(request, setup_timeout_s_, activity);
}

// The driver keeps the stack of the most demanding kernel so far, which can be many GB, and libraries keep
// pools.
Json RemoteDevice::call_with_room(const Json& request, double timeout_s, const char* activity) {
  const auto held = hold();
  revive();
  const bool new_worker_may_help = is_used_ && !has_entrants_;
  try {
    return send(request, timeout_s, activity);
  } catch (const CandidateFault& fault) {
    if (!new_worker_may_help || !is_out_of_memory(fault.what())) throw;
  }
  process_.reset();
  return call(request, timeout_s, activity);
}

Entrant RemoteDevice::admit(const Json& entrant) {
  is_used_ = has_entrants_ = true;
  return entrant.get<Entrant>();
}

void RemoteDevice::replace_worker() {
  const auto held = hold();
  process_.reset();
}

void RemoteDevice::open(int ordinal, const Binary& inspector) {
  const Json request = Json::array({"open", ordinal, inspector});
  call(request, setup_timeout_s_, "opening the GPU");
  open_request_ = request;
  opened_ = true;
}

std::string RemoteDevice::obstacle(const std::vector<std::string>& metrics) {
  try {
    return ask<std::string>(setup_timeout_s_, "trying the counters", "obstacle", metrics);
  } catch (const CandidateFault& fault) {
    return fault.what();
  }
}

void RemoteDevice::load_as(const Json& request, const char* activity) {
  const auto held = hold();
  return_to(nullptr);
  has_entrants_ = false;
  revive();
  const Stopwatch watch;
  call_with_room(request, setup_timeout_s_, activity);
  current_ = std::make_shared<const Loaded>(Loaded{++load_count_, request, watch.seconds()});
  loads_.push_back(current_);
}

void RemoteDevice::return_to(std::shared_ptr<const Loaded> workload) {
  const auto held = hold();
  if (workload == current_) return;
  const std::uint64_t previous = current_ && std::exchange(loaded_, false) ? current_->number : 0;
  current_ = std::move(workload);
  std::erase_if(loads_, [](const auto& load) { return load.expired(); });
  std::set<std::uint64_t> kept;
  for (const auto& load : loads_) {
    if (const auto alive = load.lock()) kept.insert(alive->number);
  }
  loaded_ = was_set_aside_ = switch_workload(previous, current_ ? current_->number : 0, kept);
}

bool RemoteDevice::switch_workload(std::uint64_t current, std::uint64_t wanted,
                                   const std::set<std::uint64_t>& kept) {
  has_entrants_ = false;
  if (!process_ || (open_request_ && !opened_)) return false;
  is_used_ = is_used_ || kept.contains(current);
  try {
    return send(Json::array({"switch_workload", current, wanted, kept}), setup_timeout_s_, "freeing memory");
  } catch (const CandidateFault&) {
    return false;  // No candidate is to blame, and the next call starts a new worker.
  }
}

void RemoteDevice::load(const Workload& workload, const Binary& reference) {
  load_as(Json::array({"load", workload, reference}), "running the reference");
}

bool RemoteDevice::reaches_end_of(const std::string& buffer) {
  try {
    return ask<bool>(learning_timeout_s(), "running the reference", "reaches_end_of", buffer);
  } catch (const CandidateFault& fault) {
    loaded_ = false;
    return !is_out_of_memory(fault.what());  // What it found there has upset it.
  }
}

void RemoteDevice::load_pipeline(const PipelineWorkload& workload) {
  load_as(Json::array({"load_pipeline", workload}), "making the items");
}

Entrant RemoteDevice::enter_pipeline(const PipelineEntry& entry) {
  return admit(call_with_room(Json::array({"enter_pipeline", entry}), timeout_s_, "verifying"));
}

void RemoteDevice::load_network(const NetworkWorkload& workload) {
  load_as(Json::array({"load_network", workload}), "running the unfused network");
}

Entrant RemoteDevice::enter_network(const NetworkEntry& entry) {
  return admit(call_with_room(Json::array({"enter_network", entry}), timeout_s_, "capturing a graph"));
}

NetworkVerdict RemoteDevice::verify_network(const NetworkEntry& entry) {
  return ask<NetworkVerdict>(setup_timeout_s_, "verifying", "verify_network", entry);
}

Entrant RemoteDevice::enter(const Plan& plan, const Binary& binary) {
  return admit(call_with_room(Json::array({"enter", plan, binary}), timeout_s_, "verifying"));
}

VendorOptions RemoteDevice::vendor_options(const VendorCall& vendor) {
  return call_on_host(Json::array({"vendor_options", vendor}), "listing algorithms").get<VendorOptions>();
}

void RemoteDevice::prepare_vendor(const VendorCall& vendor) {
  call_on_host(Json::array({"prepare_vendor", vendor}), "setting up an algorithm");
}

Entrant RemoteDevice::enter_vendor(const VendorCall& vendor) {
  return admit(call(Json::array({"enter_vendor", vendor}), setup_timeout_s_, "verifying"));
}

void RemoteDevice::learn(const InputSet& inputs) {
  try {
    ask(learning_timeout_s(), "running the reference", "learn", inputs);
  } catch (const CandidateFault&) {
    loaded_ = false;  // The reference may have written anywhere.
    throw;
  }
}

std::vector<InstructionCounts> RemoteDevice::count_instructions(std::size_t id) {
  const auto held = hold();
  const AtScopeEnd used_up([this] { replace_worker(); });
  return ask<std::vector<InstructionCounts>>(setup_timeout_s_, "counting instructions", "count_instructions",
                                             id);
}

void RemoteDevice::clear() {
  const auto held = hold();
  if (!std::exchange(has_entrants_, false) || !process_) return;
  send(Json::array({"clear"}), setup_timeout_s_, "freeing memory");
}

}  // namespace tilesmith
