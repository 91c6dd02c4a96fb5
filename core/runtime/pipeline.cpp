#include "pipeline.hpp"

#include <algorithm>
#include <optional>

namespace tilesmith_export {
namespace {

/// 0 for pageable memory, which the driver does not know.
int memory_type(Address address) {
  int type = 0;
  return driver()->get_pointer_attribute(&type, kPointerMemoryType, address) == kSuccess ? type : 0;
}

bool is_pinned(const Span& span) {
  return memory_type(span.start) == kMemoryOnHost &&
         memory_type(span.start + span.bytes - 1) == kMemoryOnHost;
}

}  // namespace

// ---- Pinned memory

Status allocate_pinned(void** memory, std::size_t bytes) {
  if (memory == nullptr) return Status::invalid_argument;
  *memory = nullptr;
  if (driver() == nullptr) return Status::no_driver;
  return catching_failures([&] {
    const ContextScope scope(current_or_primary_context());
    check(driver()->allocate_pinned(memory, std::max<std::size_t>(bytes, 1), kHostPortableAndMapped));
    return Status::ok;
  });
}

void free_pinned(void* memory) {
  if (memory == nullptr) return;
  catching_failures([&] {
    const ContextScope scope(current_or_primary_context());
    return status_of(driver()->free_pinned(memory));
  });
}

// ---- Creating

/// A schedule, with the layers' workspaces and hidden values.
struct Pipeline::Route {
  std::vector<Owned<Address>> scratch;  ///< For each buffer. It also serves a last, shorter chunk.
  std::optional<Streamer> streamer;
};

Status Pipeline::set_up(const PipelineInfo& info, const std::vector<Chain::Link>& links) {
  info_ = &info;
  Schedule pinned = info.for_pinned, pageable = info.for_pageable;
  for (const Chain::Link& link : links) {
    if (link.context == nullptr || link.context != links.front().context ||
        std::count(link.resident.begin(), link.resident.end(), nullptr) != 0)
      return Status::invalid_argument;
    // Graphs cannot take turns on a layer's state, so only one chunk may be under way.
    if (!link.is_stateless) pinned.buffers = pageable.buffers = 1;
  }
  chain_ = Chain(info.stages, links);
  for (const Schedule& schedule : {pinned, pageable}) {
    if (const Status status = chain_.check_size(schedule.chunk); status != Status::ok) return status;
  }

  context_ = links.front().context;
  const ContextScope scope(context_);
  if (!info.gather.cubin.code.empty()) {
    gather_ = Module::load(info.gather, true);
    if (!gather_) return Status::unsupported_device;
  }
  for_pinned_ = make_route(pinned);
  for_pageable_ = pinned.fields() == pageable.fields() ? for_pinned_ : make_route(pageable);
  return Status::ok;
}

std::shared_ptr<Pipeline::Route> Pipeline::make_route(const Schedule& schedule) const {
  auto route = std::make_shared<Route>();
  route->scratch.resize(schedule.buffers);
  for (Owned<Address>& memory : route->scratch)
    check(driver()->allocate(memory.receiver(driver()->free), chain_.scratch_bytes(schedule.chunk)));
  const auto compute = [this, &route = *route](std::int64_t items, Address x, Address y, int buffer,
                                               Stream stream) {
    chain_.enqueue(items, x, y, route.scratch[buffer].get(), stream);
  };
  route->streamer.emplace(*driver(), schedule,
                          Cargo{info_->x_bytes, info_->stages.back().output_bytes,
                                gather_ ? gather_->functions()->handle : nullptr, compute});
  return route;
}

Pipeline::~Pipeline() {
  if (context_ == nullptr) return;
  const ContextScope scope(context_);
  for_pinned_.reset();
  for_pageable_.reset();
  gather_.reset();
}

// ---- A chunk

Chain::Chain(const std::vector<StageInfo>& stages, const std::vector<Link>& links) {
  for (const Link& link : links) {
    Stage stage{stages[stages_.size()], link, {}};
    for (auto next = link.resident.begin(); stage.inputs.size() < link.resident.size() + 2;) {
      const bool streams = stage.inputs.size() == stage.input || stage.inputs.size() == stage.output;
      stage.inputs.push_back(streams ? kFullAlignment : bits_of(*next++));
    }
    stages_.push_back(std::move(stage));
  }
}

Status Chain::check_size(std::int64_t items) const {
  for (const Stage& stage : stages_) {
    if (const Status status = stage.link.validate(items, stage.inputs.data()); status != Status::ok)
      return status;
  }
  return Status::ok;
}

std::size_t Chain::scratch_bytes(std::int64_t items) const {
  std::size_t bytes = kFullAlignment;  // The driver allocates no empty buffer.
  for (const Stage& stage : stages_) {
    bytes += aligned(stage.link.workspace_size(items));
    if (&stage != &stages_.back()) bytes += aligned(items * stage.output_bytes);
  }
  return bytes;
}

void Chain::enqueue(std::int64_t items, Address x, Address y, Address scratch, Stream stream) const {
  const auto take = [&scratch](std::size_t bytes) {
    return std::exchange(scratch, scratch + aligned(bytes));
  };
  for (const Stage& stage : stages_) {
    std::vector<std::uint64_t> inputs = stage.inputs;
    inputs[stage.input] = x;
    inputs[stage.output] = x = &stage == &stages_.back() ? y : take(items * stage.output_bytes);
    const Address workspace = take(stage.link.workspace_size(items));
    if (stage.link.enqueue(items, inputs.data(), workspace, stream) != Status::ok)
      throw DriverFailure{last_driver_result()};  // All else was checked before the first chunk.
  }
}

// ---- A call

Status Pipeline::run(std::int64_t items, const void* x, void* y, const std::int64_t* order) const {
  if (items == 0) return Status::ok;
  if (items < 0 || x == nullptr || y == nullptr) return Status::invalid_argument;
  const ContextScope scope(context_);
  for (const void* memory : std::initializer_list<const void*>{x, y, order}) {
    if (memory != nullptr && memory_type(bits_of(memory)) == kMemoryOnDevice) return Status::invalid_argument;
  }
  const Span read(bits_of(x), Number(items) * info_->x_bytes, /*is_written=*/false);
  const Span written(bits_of(y), Number(items) * info_->stages.back().output_bytes, /*is_written=*/true);
  const Span indices(bits_of(order), Number(order != nullptr ? items : 0) * sizeof *order,
                     /*is_written=*/false);
  if (written.clashes_with(read) || written.clashes_with(indices)) return Status::invalid_argument;
  const auto is_outside = [items](std::int64_t item) { return item < 0 || item >= items; };
  if (order != nullptr && std::any_of(order, order + items, is_outside)) return Status::invalid_argument;

  // The larger buffer decides, but the GPU can shuffle from pinned memory alone.
  const bool is_x_fit = (read.bytes < written.bytes && order == nullptr) || is_pinned(read);
  const bool is_y_fit = written.bytes <= read.bytes || is_pinned(written);
  Route& route = is_x_fit && is_y_fit ? *for_pinned_ : *for_pageable_;

  const std::lock_guard<std::mutex> lock(mutex_);
  if (const std::int64_t rest = items % route.streamer->schedule().chunk; rest > 0) {
    if (const Status status = chain_.check_size(rest); status != Status::ok) return status;
  }
  return catching_failures([&] {
    route.streamer->run(items, x, y, order);
    return Status::ok;
  });
}

}  // namespace tilesmith_export
