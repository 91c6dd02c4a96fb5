#include "call.hpp"

#include <algorithm>

#include "range.hpp"
#include "table_writer.hpp"
#include "textures.hpp"

namespace tilesmith_export {
namespace {

/// Whether `holds(term, low, high)` for each bound of the plan, and for those that this GPU adds.
template <class Holds>
bool all_bounds(const Plan& plan, const Module& module, const Holds& holds) {
  for (const Plan::Bound& bound : plan.bounds) {
    if (!holds(bound.term, bound.low, bound.high)) return false;
  }
  for (const Plan::Launch& launch : plan.launches) {
    const Function& function = module.functions()[launch.function];
    if (!holds(launch.threads, 1, function.most_threads) ||
        !holds(launch.shared_bytes, 0, function.most_shared_bytes))
      return false;
  }
  return true;
}

bool must_be_resident(const Plan::Launch& launch) {
  return launch.is_cooperative || launch.caps_grid;
}

std::uint64_t bits_in(Format format, Number value) {
  if (format == Format::f32) return bits_of(static_cast<float>(value.real()));
  return format == Format::f64 ? bits_of(value.real()) : bits_of(value.integer());
}

}  // namespace

Call::Call(const Plan& plan, const Module& module)
    : plan_(plan),
      module_(module),
      terms_(plan.formulas.values),
      parts_(plan.workspace.size() + 1),
      block_(plan.arguments.size() / sizeof(TensorMap) + 1),
      mapped_(plan.maps.size()) {
  plan.arguments.copy(argument(0), plan.arguments.size());
  for (const Plan::Launch& step : plan.launches) {
    Launch& launch = launches_.emplace_back(Launch{});
    for (const std::size_t offset : step.offsets) launch.arguments.push_back(argument(offset));
    launch.arguments.push_back(nullptr);
  }
}

// ---- A new size

[[gnu::flatten]] bool Call::resize(Size size, std::int64_t alignment) {
  is_laid_out_ = false;
  plan_.formulas.evaluate<Number>(terms_.data(), size.n, size.length, alignment);
  for (const Term condition : plan_.conditions) {
    if (!terms_[condition].is_true()) return false;
  }
  const auto holds = [this](std::size_t term, std::int64_t low, std::int64_t high) {
    return terms_[term].is_within(low, high);
  };
  if (!all_bounds(plan_, module_, holds)) return false;
  for (std::size_t i = 0; i < launches_.size(); ++i) {
    if (must_be_resident(plan_.launches[i]) && !fit_grid(plan_.launches[i], launches_[i])) return false;
  }
  for (std::size_t i = 0; i < plan_.workspace.size(); ++i)
    parts_[i + 1] = parts_[i] + aligned(whole(plan_.workspace[i]));
  return true;
}

void Call::lay_out() {
  for (const Plan::Computed& scalar : plan_.computed)
    put(scalar.offset, scalar.bytes, bits_in(scalar.format, terms_[scalar.value]));
  std::fill(mapped_.begin(), mapped_.end(), 0);
  for (std::size_t i = 0; i < launches_.size(); ++i) {
    if (!must_be_resident(plan_.launches[i])) lay_out(plan_.launches[i], launches_[i]);
  }
  is_laid_out_ = true;
}

void Call::lay_out(const Plan::Launch& step, Launch& launch) const {
  LaunchAttribute* next = launch.attributes;
  next->id = kLaunchCluster;
  unsigned* const cluster = next->values;
  for (std::size_t axis = 0; axis < 3; ++axis) {
    launch.config.grid[axis] = whole(step.grid[axis]);
    launch.config.block[axis] = whole(step.block[axis]);
    cluster[axis] = whole(step.cluster[axis]);
  }
  if (cluster[0] * cluster[1] * cluster[2] > 1) ++next;
  if (step.is_cooperative) *next++ = {kLaunchCooperative, {1}};
  if (step.overlaps) *next = {kLaunchOverlap, {1}};
  launch.config.shared_bytes = whole(step.shared_bytes);
  launch.config.attributes = launch.attributes;
  launch.config.attribute_count = launch.fixed_attributes = next - launch.attributes;
}

/// False if the GPU cannot run all blocks at once, even after any cap.
bool Call::fit_grid(const Plan::Launch& step, Launch& launch) const {
  lay_out(step, launch);
  unsigned* const grid = launch.config.grid;
  std::int64_t most =
      module_.resident_blocks(module_.functions()[step.function], launch.config) / grid[1] / grid[2];
  most -= most % whole(step.cluster[0]);
  if (step.caps_grid && most > 0) grid[0] = std::min<std::int64_t>(grid[0], most);
  return grid[0] <= most;
}

// ---- Launching

inline std::uint64_t Call::find(const Source& source, const Bindings& bindings) const {
  if (source.kind == Source::Kind::input) return bindings.inputs[source.place];
  if (source.kind == Source::Kind::weight) return bindings.weights[source.place];
  return source.kind == Source::Kind::packed ? bindings.packed + source.place
                                             : bindings.workspace + parts_[source.place];
}

// A copy of a known size is one instruction.
inline void Call::put(std::size_t offset, std::size_t bytes, std::uint64_t bits) {
  if (bytes == 8) {
    std::memcpy(argument(offset), &bits, 8);
  } else if (bytes == 4) {
    std::memcpy(argument(offset), &bits, 4);
  } else {
    std::memcpy(argument(offset), &bits, std::min<std::size_t>(bytes, 2));
  }
}

void Call::encode(const Plan::Map& map, Address address) {
  std::uint64_t sides[kMostMapAxes], strides[kMostMapAxes], stride = map.element_bytes;
  unsigned box[kMostMapAxes], steps[kMostMapAxes];
  for (std::size_t i = 0; i < map.axes.size(); ++i) {
    sides[i] = whole(map.axes[i].side);
    box[i] = whole(map.axes[i].box);
    steps[i] = whole(map.axes[i].step);
    strides[i] = stride *= sides[i];
  }
  // The driver's codes for unsigned integers of this size, for the swizzle, and for fetching 128 bytes at a
  // time.
  const int type = map.tf32                 ? kTensorMapTf32
                   : map.element_bytes == 8 ? 4
                                            : static_cast<int>(map.element_bytes / 2);
  const int pattern = whole(map.swizzle) == 128 ? 3 : static_cast<int>(whole(map.swizzle) / 32),
            promotion = 2;
  check(driver()->encode_tensor_map(&block_[map.offset / sizeof(TensorMap)], type, map.axes.size(), address,
                                    sides, strides, box, steps, 0, pattern, promotion, 0));
}

void Call::write_tables(const Bindings& bindings, Stream stream) const {
  for (const Plan::Table& table : plan_.tables) {
    const std::uint64_t rows = whole(table.rows), stride = whole(table.stride);
    for (std::size_t first = 0; first < table.buffers.size(); first += TableWriter::kMostBuffers) {
      const std::size_t count = std::min(table.buffers.size() - first, TableWriter::kMostBuffers);
      TableWriter::Job job{
          find(table.memory, bindings) + first * rows * sizeof(Address), count * rows, rows, stride, {}};
      for (std::size_t i = 0; i < count; ++i) job.buffers[i] = find(table.buffers[first + i], bindings);
      module_.table_writer().write(job, stream);
    }
  }
}

void Call::launch_with_textures(const Plan::Launch& step, Launch& launch, const Bindings& bindings) {
  Textures::Use use(module_.textures(), launch.config.stream);
  for (const Plan::Texture& texture : step.textures) {
    std::array<std::size_t, 3> sides{};
    for (std::size_t axis = 0; axis < 3; ++axis) sides[axis] = whole(texture.sides[axis]);
    put(texture.offset, 8, use.bind(texture, sides, find(texture.buffer, bindings)));
  }
  check(driver()->launch(&launch.config, module_.functions()[step.function].handle, launch.arguments.data(),
                         nullptr));
  use.finish();
}

void Call::enqueue(const Bindings& bindings, Stream stream, bool may_overlap,
                   const std::function<void()>* before_overlap) {
  const Driver& cuda = *driver();
  if (!is_laid_out_) lay_out();
  for (const Plan::Passed& value : plan_.passed) put(value.offset, value.bytes, find(value.source, bindings));
  for (std::size_t i = 0; i < mapped_.size(); ++i) {
    const Address address = find(plan_.maps[i].buffer, bindings);
    if (std::exchange(mapped_[i], 0) != address) encode(plan_.maps[i], address);
    mapped_[i] = address;
  }
  for (const auto& [buffer, term] : plan_.cleared) {
    if (whole(term) > 0) check(cuda.set_bytes(find(buffer, bindings), 0, whole(term), stream));
  }
  if (!plan_.tables.empty()) {
    write_tables(bindings, stream);
    may_overlap = false;  // It may reach its weights through a table.
  }
  Launch* launch = launches_.data();
  for (const Plan::Launch& step : plan_.launches) {
    const bool overlaps = std::exchange(may_overlap, true) && step.overlaps && module_.can_overlap();
    if (overlaps && before_overlap != nullptr) (*before_overlap)();
    LaunchConfig& config = launch->config;
    config.stream = stream;
    config.attribute_count = launch->fixed_attributes + (overlaps ? 1 : 0);
    if (step.textures.empty()) {
      check(
          cuda.launch(&config, module_.functions()[step.function].handle, launch->arguments.data(), nullptr));
    } else {
      launch_with_textures(step, *launch, bindings);
    }
    ++launch;
  }
}

void Call::prepare(const Kernel& kernel, const Bindings& bindings, Stream stream) {
  for (std::size_t i = 0; i < kernel.constants.size(); ++i) {
    const auto& [weights, bytes] = kernel.constants[i];
    if (bytes > 0) check(driver()->copy(module_.constant(i), find(weights, bindings), bytes, stream));
  }
  enqueue(bindings, stream, /*may_overlap=*/false);
}

// ---- Many sizes at once

Forecast::Forecast(const Plan& plan, const Module& module, std::int64_t low, std::int64_t high,
                   std::int64_t max_length, std::int64_t alignment) {
  std::vector<Range> terms(plan.formulas.values.begin(), plan.formulas.values.end());
  plan.formulas.evaluate<Range>(terms.data(), {low, high}, {std::int64_t{1}, max_length}, alignment);
  const auto require = [this](const Range& condition) {
    is_certain = is_certain && condition.is_true();
    return is_possible = is_possible && !condition.is_false() && !condition.is_empty();
  };
  for (const Term condition : plan.conditions) require(terms[condition]);
  all_bounds(plan, module, [&](std::size_t term, std::int64_t least, std::int64_t most) {
    const Range& value = terms[term];
    return require(value >= least && value <= most && (value.is_whole() ? Range(true) : value % 1 == 0));
  });
  if (std::any_of(plan.launches.begin(), plan.launches.end(), must_be_resident)) is_certain = false;
  for (const Term bytes : plan.workspace)
    workspace_bytes += kFullAlignment * std::ceil(terms[bytes].high.real() / kFullAlignment);
}

}  // namespace tilesmith_export
