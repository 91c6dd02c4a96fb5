#include "core/measure/network/fixture.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "core/base/digest.hpp"
#include "core/base/lists.hpp"
#include "core/measure/pipeline/chain.hpp"
#include "core/runtime/archive.hpp"
#include "core/runtime/safetensors.hpp"

namespace tilesmith {
namespace {

template <class T>
T decoded(const std::vector<std::uint8_t>& bytes) {
  return runtime::decode<T>({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
}

std::vector<DrawnTensor> stored_weights(const Inspector& inspector, const NetworkWorkload& workload) {
  std::optional<runtime::Safetensors> file;
  if (workload.file) {
    if (file_digest(workload.file->path) != workload.file->digest)
      throw Error(workload.file->path + " has changed during the run; run it again");
    file.emplace(workload.file->path);
  }
  return transformed(workload.weights, [&](const Buffer& buffer) {
    DrawnTensor weights(buffer.type, buffer.count(), 1);
    if (file) {
      inspector.context().upload(weights.address(0), file->read(buffer.name));
    } else {
      inspector.fill(buffer, weights.address(0));
    }
    return weights;
  });
}

/// The ratio of two errors is erratic over a few elements, and the errors of one item share their causes. So
/// small outputs and batches are checked on several inputs.
std::int64_t draws_for(const NetworkWorkload& workload) {
  constexpr std::int64_t kEnoughElements = 128, kEnoughItems = 4, kMostDraws = 32;
  std::int64_t fewest = kEnoughElements;
  const bool has_items = workload.has_cache || !contains(workload.tensors, Role::inout, &Buffer::role);
  for (const Buffer& item : workload.tensors) {
    if (is_output(item.role)) fewest = std::min(fewest, item.count() * workload.batch);
  }
  return std::clamp(round_up(kEnoughElements, fewest) / fewest,
                    has_items ? round_up(kEnoughItems, workload.batch) / workload.batch : 1, kMostDraws);
}

}  // namespace

NetworkFixture::NetworkFixture(const Inspector& inspector, const NetworkWorkload& workload)
    : inspector_(inspector), workload_(workload), size_(workload.batch, workload.length) {
  add_ports(workload);
  weights_ = stored_weights(inspector, workload);
  if (!workload.steps.empty()) expected_.emplace(context(), workload, inputs_, weights_);
  const auto addresses = transformed(
      weights_, [](const DrawnTensor& stored) { return std::bit_cast<const void*>(stored.address(0)); });
  in_runtime("loading the network", [&] {
    info_ = decoded<runtime::NetworkInfo>(workload.bundle);
    check_status(network_.set_up_with(info_, addresses, context().stream()), "loading the network");
  });
  set_inputs(0);
}

void NetworkFixture::add_ports(const NetworkWorkload& workload) {
  for (Buffer port : workload.tensors) {
    if (port.role == Role::workspace) break;
    port.shape = {size_.n, port.count()};
    addresses_.push_back(ports_.emplace_back(inspector_, port, 1).address(0));
    if (!is_input(port.role)) continue;
    const DrawnTensor& input = inputs_.emplace_back(port.type, port.count(), draws_for(workload));
    port.shape = {input.draws, input.stride()};
    inspector_.fill(port, input.address(0));
  }
}

void NetworkFixture::set_inputs(std::int64_t draw) const {
  for (std::size_t i = 0; i < inputs_.size(); ++i)
    context().copy(addresses_[i], inputs_[i].address(draw), ports_[i].buffer().bytes());
}

void NetworkFixture::enqueue(const Schedule& schedule, std::size_t first, std::size_t last,
                             CUdeviceptr workspace) const {
  check_status(
      network_.enqueue(schedule, first, last, size_, addresses_.data(), workspace, context().stream()),
      "launching");
}

// ---- Verifying

// A step that reads too early then finds NaN, and not what the run before has left there.
void NetworkFixture::poison(const GuardedBuffer& workspace) const {
  context().set_bytes(workspace.address(0), inspector::kFloatPoison, workspace.buffer().bytes());
  for (std::size_t i = inputs_.size(); i < ports_.size(); ++i)
    inspector_.poison(ports_[i].buffer(), addresses_[i]);
}

NetworkVerdict NetworkFixture::verify(const NetworkEntry& entry) const {
  const auto schedule = decoded<Schedule>(entry.schedule);
  const auto bytes = static_cast<std::int64_t>(network_.workspace_size(schedule, size_));
  const GuardedBuffer workspace(
      inspector_, {.name = "the workspace", .type = DataType::u8, .shape = {round_up(bytes, 2)}}, 1);
  const GraphExec graph =
      context().capture([&] { enqueue(schedule, 0, schedule.entries.size(), workspace.address(0)); });

  ExpectedOutputs::Errors errors;
  for (std::int64_t draw = inputs_.front().draws; draw-- > 0;) {
    set_inputs(draw);
    poison(workspace);
    TILESMITH_CU(GraphLaunch, graph.get(), context().stream());
    if (expected_) expected_->add_errors(addresses_, draw, errors);
  }
  workspace.check_guards();
  for (std::size_t i = 0; i < ports_.size(); ++i) {
    ports_[i].check_guards();
    if (ports_[i].buffer().role == Role::in &&
        inspector_.compare_bits(ports_[i].buffer(), addresses_[i], inputs_[i].address(0)))
      throw CandidateFault(Status::wrong, fmt::format("changed its input '{}'", ports_[i].buffer().name));
  }
  NetworkVerdict verdict = expected_ ? judge(errors, schedule, workspace) : NetworkVerdict();
  if (!workload_.bits_vary) check_replays(schedule, graph, workspace);
  verdict.workspace_bytes = bytes;
  return verdict;
}

NetworkVerdict NetworkFixture::judge(const ExpectedOutputs::Errors& errors, const Schedule& schedule,
                                     const GuardedBuffer& workspace) const try {
  return expected_->judge(errors);
} catch (const CandidateFault& fault) {
  if (schedule.entries.size() != workload_.steps.size()) throw;  // Its fused steps are the suspects.
  const auto run_step = [&](std::size_t step) { enqueue(schedule, step, step + 1, workspace.address(0)); };
  const auto address_of = [&](std::size_t tensor) -> CUdeviceptr {
    return tensor < addresses_.size()
               ? addresses_[tensor]
               : runtime::aligned(workspace.address(0)) + schedule.offsets[tensor].at(size_);
  };
  set_inputs(0);
  poison(workspace);
  const std::string culprit = first_wrong_step(context(), workload_, inputs_, weights_, run_step, address_of);
  throw CandidateFault(
      fault.status(),
      fmt::format("{}; {}", fault.what(), culprit.empty() ? "no step goes wrong without overlap" : culprit));
}

void NetworkFixture::check_replays(Schedule schedule, const GraphExec& graph,
                                   const GuardedBuffer& workspace) const {
  constexpr int kReplays = 8;
  for (Schedule::Entry& entry : schedule.entries) entry.may_overlap = false;
  set_inputs(0);
  poison(workspace);
  enqueue(schedule, 0, schedule.entries.size(), workspace.address(0));
  std::map<std::size_t, DeviceMemory> serial;
  for (std::size_t i = 0; i < ports_.size(); ++i) {
    if (!is_output(ports_[i].buffer().role)) continue;
    serial[i] = allocate(ports_[i].buffer().bytes());
    context().copy(serial[i].get(), addresses_[i], ports_[i].buffer().bytes());
  }
  for (int replay = 0; replay < kReplays; ++replay) {
    if (info_.has_state || workload_.has_cache) set_inputs(0);
    if (replay % 2 == 0) poison(workspace);
    TILESMITH_CU(GraphLaunch, graph.get(), context().stream());
    for (const auto& [port, copy] : serial) {
      const Buffer& output = ports_[port].buffer();
      if (const auto found = inspector_.compare_bits(output, addresses_[port], copy.get()))
        throw CandidateFault(
            Status::wrong, fmt::format("a replay gives other bits than a run without overlap, in {} elements "
                                       "of '{}'",
                                       found->count, output.name));
    }
  }
}

// ---- Timing

NetworkFixture::Lane::Lane(NetworkFixture& fixture, const NetworkEntry& entry)
    : context_(fixture.context()), runs_(entry.timed_steps ? 1 : entry.runs), timer_(context_) {
  const auto schedule = decoded<Schedule>(entry.schedule);
  if (const std::size_t bytes = fixture.network_.workspace_size(schedule, fixture.size_);
      !fixture.workspace_ || bytes > fixture.workspace_bytes_) {
    fixture.workspace_bytes_ = bytes + bytes / 2;
    fixture.workspace_ =
        std::make_shared<const DeviceMemory>(allocate(static_cast<std::int64_t>(fixture.workspace_bytes_)));
  }
  workspace_ = fixture.workspace_;
  const std::size_t all = schedule.entries.size(), timed = entry.timed_steps.value_or(all);
  graph_ = context_.capture([&] {
    const auto enqueue_timed = [&] {
      for (std::int64_t run = 0; run < runs_; ++run) fixture.enqueue(schedule, 0, timed, workspace_->get());
    };
    timer_.around(enqueue_timed, CU_EVENT_RECORD_EXTERNAL);
    fixture.enqueue(schedule, timed, all, workspace_->get());
  });
}

double NetworkFixture::Lane::lap_us() const {
  for (int launch = 0; launch < 2; ++launch) TILESMITH_CU(GraphLaunch, graph_.get(), context_.stream());
  context_.synchronize();
  return timer_.microseconds() / static_cast<double>(runs_);
}

}  // namespace tilesmith
