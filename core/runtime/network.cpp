#include "network.hpp"

#include <algorithm>
#include <numeric>
#include <set>

#include "safetensors.hpp"

namespace tilesmith_export {
namespace {

thread_local std::string weights_error;

bool is_same_tensor(const NetworkInfo::Stored& wanted, const Safetensors::Tensor& found) {
  const auto count = [](const std::vector<std::int64_t>& shape) {
    return std::accumulate(shape.begin(), shape.end(), std::uint64_t{1}, std::multiplies<>());
  };
  return found.type == wanted.type &&
         (wanted.is_shape_known ? without_ones(found.shape) == without_ones(wanted.shape)
                                : count(found.shape) == count(wanted.shape));
}

// A deeper model of the same family has all of a shallower one's tensors, so more tensors are wrong too.
void require_same_model(const NetworkInfo& info, const Safetensors& file) {
  std::set<std::string> known(info.unused.begin(), info.unused.end());
  for (const NetworkInfo::Stored& wanted : info.stored) {
    known.insert(wanted.name);
    if (const Safetensors::Tensor& found = file.at(wanted.name); !is_same_tensor(wanted, found))
      file.fail("its tensor '" + wanted.name + "' is " + tensor_text(found.type, found.shape) +
                ", but this network takes " + tensor_text(wanted.type, wanted.shape));
  }
  for (const auto& [name, tensor] : file.tensors()) {
    if (known.count(name) == 0)
      file.fail("this network has no tensor '" + name + "', so the file may be another model's");
  }
}

bool runs_step(const std::vector<NetworkInfo::Schedule>& schedules, std::size_t step) {
  return std::any_of(schedules.begin(), schedules.end(), [step](const NetworkInfo::Schedule& schedule) {
    return std::any_of(schedule.entries.begin(), schedule.entries.end(),
                       [step](const auto& entry) { return entry.step == step; });
  });
}

/// Gives `use` a function from a step to its weights in the file.
template <class Use>
Status with_weights_file(const NetworkInfo& info, const char* path, const Use& use) try {
  if (path == nullptr) throw BadWeights("the path of the weights file is null");
  Safetensors file(path);
  require_same_model(info, file);
  std::deque<std::string> held;  // One step's at a time: a layer copies its weights as it takes them.
  return use([&](const NetworkInfo::Step& step) {
    held.clear();
    std::vector<const void*> weights;
    weights.reserve(step.weights.size());
    for (const std::size_t place : step.weights)
      weights.push_back(held.emplace_back(file.read(info.stored[place].name)).data());
    return weights;
  });
} catch (const BadWeights& error) {
  weights_error = error.what();
  return Status::bad_weights;
}

}  // namespace

const char* last_weights_error() {
  return weights_error.c_str();
}

// ---- Creating

template <class Find>
Status Network::set_up_steps(const NetworkInfo& info, const Find& find_weights, Stream stream) {
  info_ = &info;
  if (driver() == nullptr) return Status::no_driver;
  context_ = current_or_primary_context();
  const ContextScope scope(context_);
  const bool is_unfused = !info.unfused.empty() && !runs_natively(info.layers.front().kernels.front());
  schedules_ = is_unfused ? &info.unfused : &info.schedules;

  std::size_t widest = 1;
  for (const NetworkInfo::Step& step : info.steps) {
    const bool is_idle = !info.unfused.empty() && !runs_step(*schedules_, layers_.size());
    std::optional<Layer>& layer = layers_.emplace_back();
    if (is_idle) continue;
    const Status status = layer.emplace().set_up(info.layers[step.layer], find_weights(step), stream);
    if (status != Status::ok) return status;
    widest = std::max<std::size_t>(widest, step.size);
  }
  if (info.prefetches) prefetcher_.load();
  for (const NetworkInfo::Port& port : info.ports) widest = std::max(widest, port.bytes);
  for (const NetworkInfo::Schedule& schedule : *schedules_) widest = std::max(widest, schedule.arena.at(1));
  most_items_ =
      info.has_state ? 1 : static_cast<std::int64_t>((std::size_t{1} << 60) / widest) / info.max_length;
  return Status::ok;
}

Status Network::set_up(const NetworkInfo& info, const char* weights_path, Stream stream) {
  if (weights_path == nullptr && info.stored.empty()) return set_up_with(info, {}, stream);
  return with_weights_file(info, weights_path,
                           [&](const auto& weights_of) { return set_up_steps(info, weights_of, stream); });
}

Status Network::set_weights(const char* weights_path, Stream stream) const {
  const ContextScope scope(context_);
  check(driver()->synchronize_context());
  return with_weights_file(*info_, weights_path, [&](const auto& weights_of) {
    Status status = Status::ok;
    for (std::size_t place = 0; place < layers_.size() && status == Status::ok; ++place) {
      if (layers_[place]) status = layers_[place]->set_weights(weights_of(info_->steps[place]), stream);
      check(driver()->synchronize_stream(stream));
    }
    return status;
  });
}

Status Network::set_up_with(const NetworkInfo& info, const std::vector<const void*>& stored, Stream stream) {
  if (stored.size() != info.stored.size()) return Status::invalid_argument;
  const auto pick_weights = [&](const NetworkInfo::Step& step) {
    std::vector<const void*> weights;
    weights.reserve(step.weights.size());
    for (const std::size_t place : step.weights) weights.push_back(stored[place]);
    return weights;
  };
  return set_up_steps(info, pick_weights, stream);
}

Network::~Network() {
  if (context_ == nullptr) return;
  const ContextScope scope(context_);
  layers_.clear();  // They wait for the GPU.
  prefetcher_ = {};
}

bool Network::is_stateless() const {
  return std::all_of(layers_.begin(), layers_.end(),
                     [](const std::optional<Layer>& layer) { return !layer || layer->is_stateless(); });
}

// ---- The workspace: the arena, and then one place for the scratch of every step

std::size_t Network::workspace_size(const NetworkInfo::Schedule& schedule, Size size) const {
  std::size_t scratch = 0;
  for (const NetworkInfo::Schedule::Entry& entry : schedule.entries) {
    const NetworkInfo::Step& step = info_->steps[entry.step];
    std::size_t own = layers_[entry.step]->workspace_size_aligned(info_->size_of(entry.step, size));
    for (const std::size_t tensor : step.tensors) {  // Only the caller's can be misaligned.
      if (tensor < info_->ports.size() && info_->layers[step.layer].realigns)
        own += aligned(info_->ports[tensor].bytes_at(size));
    }
    scratch = std::max(scratch, own);
  }
  const std::size_t bytes = schedule.arena.at(size) + scratch;
  return bytes == 0 ? 0 : bytes + kFullAlignment - 1;  // With room to align it.
}

std::size_t Network::workspace_size(Size size) const {
  if (size.n <= 0 || size.length <= 0) return 0;
  if (size.n > most_items_) return SIZE_MAX;
  size.length = std::min(size.length, info_->max_length);
  std::size_t most = 0;
  for (const NetworkInfo::Schedule& schedule : *schedules_)
    most = std::max(most, workspace_size(schedule, size));
  return most;
}

// ---- Checking a call

/// The addresses that one step reads and writes.
struct Network::Arguments {
  // NOLINTNEXTLINE(*-member-init): clearing all of `values` would cost more than filling the few in use.
  Arguments(const NetworkInfo& info, const NetworkInfo::Schedule& schedule, std::size_t step, Size size,
            const std::uint64_t* ports, Address arena) {
    std::uint64_t* next = values;
    for (const std::size_t tensor : info.steps[step].tensors)
      *next++ = tensor < info.ports.size() ? ports[tensor] : arena + schedule.offsets[tensor].at(size);
  }

  std::uint64_t values[kMostStepTensors];
};

/// Whether each output, and the workspace, has its memory to itself.
bool Network::has_room(Size size, const std::uint64_t* ports, Address workspace) const {
  const auto span_of = [&](std::size_t place) {
    const NetworkInfo::Port& port = info_->ports[place];
    return Span(ports[place], port.bytes_at(size), port.is_written);
  };
  const Span scratch(workspace, workspace_size(size), /*is_written=*/true);
  for (std::size_t i = 0; i < info_->ports.size(); ++i) {
    if (span_of(i).clashes_with(scratch)) return false;
    for (std::size_t j = 0; j < i; ++j) {
      if (span_of(i).clashes_with(span_of(j))) return false;
    }
  }
  return workspace != 0 || scratch.bytes == 0;
}

Status Network::validate(const NetworkInfo::Schedule& schedule, Size size, const std::uint64_t* ports) const {
  for (const NetworkInfo::Schedule::Entry& entry : schedule.entries) {
    const Arguments arguments(*info_, schedule, entry.step, size, ports, kFullAlignment);
    const Status status = layers_[entry.step]->validate(info_->size_of(entry.step, size), arguments.values);
    if (status != Status::ok) return status;
  }
  return Status::ok;
}

// The nearest schedule nearly always serves. Another may, if that one has a fused step with narrow limits.
Status Network::choose(Size size, const std::uint64_t* ports, const NetworkInfo::Schedule*& chosen) const {
  if (size.length < 0) return Status::invalid_argument;
  if (size.n > most_items_ || size.length == 0 || size.length > info_->max_length)
    return Status::unsupported_size;
  using Rank = std::pair<double, const NetworkInfo::Schedule*>;
  Status refusal = Status::unsupported_size;
  for (Rank tried{0, schedules_->data()};;) {
    Rank next{0, nullptr};
    for (const NetworkInfo::Schedule& schedule : *schedules_) {
      const Rank rank{size.distance_to(schedule.size), &schedule};
      if (rank > tried && (next.second == nullptr || rank < next)) next = rank;
    }
    if (next.second == nullptr) return refusal;
    chosen = (tried = next).second;
    const Status status = validate(*chosen, size, ports);
    if (status == Status::ok) return status;
    if (status != Status::unsupported_size) refusal = status;
  }
}

Status Network::validate(Size size, const std::uint64_t* ports) const {
  if (size.n <= 0) return size.n == 0 ? Status::ok : Status::invalid_argument;
  const NetworkInfo::Schedule* schedule = nullptr;
  return choose(size, ports, schedule);
}

// ---- Calling

Status Network::enqueue(Size size, const std::uint64_t* ports, Address workspace, Stream stream) const {
  if (size.n <= 0) return size.n == 0 ? Status::ok : Status::invalid_argument;
  const NetworkInfo::Schedule* schedule = nullptr;
  if (const Status status = choose(size, ports, schedule); status != Status::ok) return status;
  if (!has_room(size, ports, workspace)) return Status::invalid_argument;
  return enqueue(*schedule, 0, schedule->entries.size(), size, ports, workspace, stream);
}

// A step may write where the step before it reads. That is safe because a launch that overlaps touches only
// its weights until it has waited, and any other launch starts after all earlier work. The first launch
// overlaps only in a network with state, whose calls follow one another as its steps do.
Status Network::enqueue(const NetworkInfo::Schedule& schedule, std::size_t first, std::size_t last, Size size,
                        const std::uint64_t* ports, Address workspace, Stream stream) const {
  const ContextScope scope(context());
  const Address arena = aligned(workspace), scratch = arena + schedule.arena.at(size);
  for (std::size_t place = first; place < last; ++place) {
    const NetworkInfo::Schedule::Entry& entry = schedule.entries[place];
    const bool may_overlap = entry.may_overlap && (place > first || info_->has_state);
    const Arguments arguments(*info_, schedule, entry.step, size, ports, arena);
    Status status = may_overlap && entry.prefetched > 0 ? prefetch(&entry, size, stream) : Status::ok;
    if (status == Status::ok)
      status = layers_[entry.step]->enqueue(info_->size_of(entry.step, size), arguments.values, scratch,
                                            stream, may_overlap, /*may_alias=*/info_->has_state);
    if (status != Status::ok) return status;
  }
  return Status::ok;
}

Status Network::prefetch(const NetworkInfo::Schedule::Entry* first, Size size, Stream stream) const {
  Prefetcher::Job job;
  for (const auto* entry = first; entry < first + first->prefetched; ++entry)
    job.add(layers_[entry->step]->weights_read(info_->size_of(entry->step, size)));
  return catching_failures([&] {
    prefetcher_.launch(job, stream);
    return Status::ok;
  });
}

}  // namespace tilesmith_export
