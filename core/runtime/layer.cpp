#include "layer.hpp"

#include <algorithm>
#include <thread>

namespace tilesmith_export {
namespace {

/// The largest power of two that divides `bits`, up to kFullAlignment.
std::int64_t alignment_of(std::uint64_t bits) {
  bits |= kFullAlignment;
  return static_cast<std::int64_t>(bits & -bits);
}

/// The ratio to the nearest size at which the kernel won, which is 1 for that size alone.
double distance(const Kernel& kernel, Size size) {
  double nearest = HUGE_VAL;
  for (const Size tuned : kernel.tuned_sizes) nearest = std::min(nearest, size.distance_to(tuned));
  return nearest;
}

/// Whether `a` is tried before `b` at every size from `low` to `high`. The sizes that are nearer to `b` lie
/// around its tuned ones, so it is enough to look at those and at the ends.
bool always_precedes(const Kernel& a, const Kernel& b, bool wins_ties, std::int64_t low, std::int64_t high) {
  const auto precedes = [&](Size size) {
    const std::int64_t n = std::clamp(size.n, low, high);
    return distance(a, n) < distance(b, n) || (wins_ties && distance(a, n) == distance(b, n));
  };
  return precedes(low) && precedes(high) && std::all_of(b.tuned_sizes.begin(), b.tuned_sizes.end(), precedes);
}

Number value_of(const Operand& scalar, std::uint64_t bits) {
  const auto read = [bits](auto value) {
    return *static_cast<decltype(value)*>(std::memcpy(&value, &bits, sizeof value));
  };
  if (scalar.format == Format::f32) return double{read(0.0F)};
  if (scalar.format == Format::f64) return read(0.0);
  if (scalar.format == Format::unsigned_integer)
    return bits <= INT64_MAX ? Number(bits) : Number(static_cast<double>(bits));
  const unsigned unused = 64 - 8 * scalar.element_bytes;
  return static_cast<std::int64_t>(bits << unused) >> unused;
}

}  // namespace

bool accepts(const Operand& scalar, std::uint64_t bits) {
  if (!scalar.is_limited) return true;
  const Number value = value_of(scalar, bits);
  if (std::isnan(scalar.low.real())) return std::isnan(value.real());  // It was tuned at NaN alone.
  return (scalar.low <= value && value <= scalar.high).is_true();
}

// ---- Creating

Status Layer::set_up(const LayerInfo& info, const std::vector<const void*>& weights, Stream stream) {
  info_ = &info;
  if (std::count(weights.begin(), weights.end(), nullptr) != 0) return Status::invalid_argument;
  if (driver() == nullptr) return Status::no_driver;
  context_ = current_or_primary_context();

  // Where the winners run, a fallback is not worth a second packed copy of large weights.
  const auto is_dead_weight = [&](const Kernel& kernel) {
    return kernel.tuned_sizes.empty() && kernel.packed_bytes > 1 << 20 && &kernel != &info.kernels.back() &&
           !kernels_.empty() && kernels_.front().module->is_native();
  };
  const ContextScope scope(context_);
  for (const Kernel& kernel : info.kernels) {
    if (is_dead_weight(kernel)) continue;
    const auto module = Module::load(kernel, info.is_stateless && kernel.constants.empty());
    if (!module) continue;
    kernels_.push_back({&kernel, module, Call(kernel.prepare, *module)});
    if (!kernels_.back().prepare.resize(1, kFullAlignment)) return Status::unsupported_device;
  }
  if (kernels_.empty()) return Status::unsupported_device;
  if (info.realigns) realigner_.load();
  allocate();
  recent_ = std::vector<Recent>(kRecentCalls);
  for (Recent& recent : recent_) {
    recent.terms = info.formulas.values;
    recent.realigned.resize(info.realigns ? info.inputs.size() : 0);
    for (const Loaded& loaded : kernels_) recent.calls.emplace_back(loaded.kernel->run, *loaded.module);
  }
  turns_.open();
  const Status status = set_weights(weights, stream);
  workspace_ = Staircase([this](std::int64_t n) { return workspace_at(n); },
                         [this](std::int64_t low, std::int64_t high) { return workspace_bound(low, high); });
  recent_.front().size = 0;  // Its choices were made before the promise.
  check(driver()->synchronize_stream(stream));
  return status;
}

void Layer::allocate() {
  std::size_t total = 0;
  for (std::size_t i = 0; i < info_->weights.size(); ++i)
    weights_.push_back(std::exchange(total, total + aligned(info_->weight_bytes(i))));
  for (Loaded& loaded : kernels_)
    loaded.packed = std::exchange(total, total + aligned(loaded.kernel->packed_bytes));
  if (total > 0) check(driver()->allocate(memory_.receiver(driver()->free), total));
  for (Address& address : weights_) address += memory_.get();
  for (Loaded& loaded : kernels_) {
    loaded.packed += memory_.get();
    loaded.weights_read = weights_read_by(loaded);
  }
}

Layer::~Layer() {
  if (context_ == nullptr) return;
  const ContextScope scope(context_);
  driver()->synchronize_context();  // Its kernels may still be running.
  memory_ = {};
  kernels_.clear();
  realigner_.unload();
  turns_.close();
}

// ---- Weights

std::vector<Extent> Layer::weights_read_by(const Loaded& loaded) const {
  const Plan& plan = loaded.kernel->run;
  std::vector<Extent> extents;
  const auto add = [&extents](Address start, std::size_t bytes) {
    if (bytes == 0) return;
    if (extents.empty() || extents.back().start + extents.back().bytes != start)
      extents.push_back({start, 0});
    extents.back().bytes += aligned(bytes);
  };
  for (std::size_t place = 0; place < weights_.size(); ++place) {
    const auto is_it = [place](Source source) {
      return source.kind == Source::Kind::weight && source.place == place;
    };
    if (std::any_of(plan.passed.begin(), plan.passed.end(), [&](auto& use) { return is_it(use.source); }) ||
        std::any_of(plan.maps.begin(), plan.maps.end(), [&](auto& map) { return is_it(map.buffer); }))
      add(weights_[place], info_->weight_bytes(place));
  }
  add(loaded.packed, loaded.kernel->packed_bytes);
  return extents;
}

const std::vector<Extent>& Layer::weights_read(Size size) const {
  const Loaded* loaded = take(size, kFullAlignment)->loaded;
  return (loaded != nullptr ? *loaded : kernels_.front()).weights_read;
}

void Layer::copy_weights(std::size_t place, Address from, Stream stream) const {
  if (const std::size_t bytes = info_->weight_bytes(place); bytes > 0)
    check(driver()->copy(weights_[place], from, bytes, stream));
}

void Layer::prepare(const Loaded& loaded, const Address* weights, Stream stream) const {
  const std::lock_guard<std::mutex> lock(preparing_);
  loaded.prepare.prepare(*loaded.kernel, {nullptr, weights, loaded.packed, 0}, stream);
}

Status Layer::set_weights(const std::vector<const void*>& weights, Stream stream) const {
  const ContextScope scope(context_);
  return catching_failures([&] {
    turns_.take(stream, [&] {
      for (std::size_t i = 0; i < weights_.size(); ++i) copy_weights(i, bits_of(weights[i]), stream);
      for (const Loaded& loaded : kernels_) prepare(loaded, weights_.data(), stream);
    });
    return Status::ok;
  });
}

// ---- The workspace

std::size_t Layer::workspace_at(std::int64_t n) const {
  if (info_->max_length > 1) {  // The lengths are too many to try each.
    const double bound = workspace_bound(n, n);
    if (bound < 0x1p62) return static_cast<std::size_t>(bound);
  }
  std::size_t most = 0;
  Recent& recent = recent_.front();
  for (std::int64_t alignment = least_alignment(); alignment <= kFullAlignment; alignment *= 2) {
    choose_kernel(recent, {n, info_->max_length}, alignment, /*copies=*/false, /*is_promised=*/false);
    if (recent.call != nullptr) most = std::max(most, recent.call->workspace_bytes());
  }
  return most;
}

// A kernel counts unless one that is tried before it serves all of the sizes. With a length, that order is
// not known.
double Layer::workspace_bound(std::int64_t low, std::int64_t high) const {
  double most = 0;
  std::vector<Forecast> forecasts;
  for (std::int64_t alignment = least_alignment(); alignment <= kFullAlignment; alignment *= 2) {
    forecasts.clear();
    for (const Loaded& loaded : kernels_)
      forecasts.emplace_back(loaded.kernel->run, *loaded.module, low, high, info_->max_length, alignment);
    for (std::size_t i = 0; i < kernels_.size(); ++i) {
      bool counts = forecasts[i].is_possible && forecasts[i].workspace_bytes > most;
      for (std::size_t j = 0; counts && info_->max_length == 1 && j < kernels_.size(); ++j) {
        counts = !forecasts[j].is_certain ||
                 !always_precedes(*kernels_[j].kernel, *kernels_[i].kernel, j < i, low, high);
      }
      if (counts) most = forecasts[i].workspace_bytes;
    }
  }
  return most;
}

std::size_t Layer::workspace_size_aligned(Size size) const {
  const std::size_t bytes = workspace_.at(size.n);
  return bytes == 0 ? 0 : bytes + kFullAlignment - 1;  // With room to align it.
}

// The copies of misaligned buffers follow the kernel's own workspace.
std::size_t Layer::workspace_size(Size size) const {
  if (!info_->realigns || size.n <= 0) return workspace_size_aligned(size);
  std::vector<Number> terms = info_->formulas.values;
  info_->formulas.evaluate<Number>(terms.data(), size.n, info_->max_length, kFullAlignment);
  std::size_t bytes = workspace_.at(size.n) + kFullAlignment - 1;
  for (const Operand& input : info_->inputs) {
    if (!terms[input.bytes].is_within(0, std::int64_t{1} << 56)) return SIZE_MAX;
    bytes += aligned(terms[input.bytes].integer());
  }
  return bytes;
}

// ---- Picking a kernel

// The promised workspace rules a kernel out only where a forecast could not bound its need.
void Layer::choose_kernel(Recent& recent, Size size, std::int64_t alignment, bool copies,
                          bool is_promised) const {
  recent.size = size;
  recent.alignment = alignment;
  recent.copies = copies;
  if (copies) alignment = kPacketAlignment;
  // From the nearest to the farthest, without sorting: the first is nearly always valid.
  using Rank = std::pair<double, const Loaded*>;
  for (Rank tried{0, kernels_.data()};;) {
    Rank next{0, nullptr};
    for (const Loaded& loaded : kernels_) {
      const Rank rank{distance(*loaded.kernel, size), &loaded};
      if (rank > tried && (next.second == nullptr || rank < next)) next = rank;
    }
    const auto [ratio, loaded] = tried = next;
    recent.loaded = loaded;
    recent.call = loaded != nullptr ? &recent.calls[loaded - kernels_.data()] : nullptr;
    recent.match = Match::none;
    if (loaded == nullptr) return;
    if (!recent.call->resize(size, alignment)) continue;
    if (const std::size_t need = recent.call->workspace_bytes();
        is_promised && need > 0 && need > workspace_.at(size.n))
      continue;
    const bool is_tuned = !copies && loaded->module->is_native() && !loaded->kernel->tuned_sizes.empty();
    recent.match = !is_tuned ? Match::fallback : ratio == 1 ? Match::exact : Match::near;
    return info_->formulas.evaluate<Number>(recent.terms.data(), size.n, size.length, alignment);
  }
}

// A thread that finds its entry in use takes the next.
Layer::Taken Layer::take(Size size, std::int64_t alignment, bool may_copy) const {
  const std::size_t home = (static_cast<std::size_t>(size.n) + size.length - 1 + alignment) % kRecentCalls;
  std::size_t place = home;
  while (recent_[place].is_taken.exchange(true, std::memory_order_acquire)) {
    place = (place + 1) % kRecentCalls;
    if (place == home) std::this_thread::yield();
  }
  Recent& recent = recent_[place];
  const bool copies = may_copy && alignment < least_alignment();
  if (!(recent.size == size) || recent.alignment != alignment || recent.copies != copies)
    choose_kernel(recent, size, alignment, copies, /*is_promised=*/true);
  return Taken(&recent);
}

Match Layer::match(Size size, std::size_t alignment) const {
  if (size.length < 1 || size.length > info_->max_length) return Match::none;
  if (size.n <= 0) return size.n == 0 && info_->is_idle_at_zero ? Match::exact : Match::none;
  return take(size, alignment_of(alignment))->match;
}

/// Gives `action` the kernel for this call, or says why there is none.
template <class Action>
Status Layer::with_kernel(Size size, const std::uint64_t* inputs, bool may_copy, const Action& action) const {
  if (size.n < 0 || size.length < 0) return Status::invalid_argument;
  if (size.length == 0 || size.length > info_->max_length) return Status::unsupported_size;
  if (size.n == 0) return info_->is_idle_at_zero ? Status::ok : Status::unsupported_size;
  std::uint64_t address_bits = 0;
  for (const Operand& input : info_->inputs) {
    const std::uint64_t bits = *inputs++;
    if (input.is_scalar ? !accepts(input, bits) : bits == 0) return Status::invalid_argument;
    if (input.is_scalar) continue;
    if ((bits & (input.element_bytes - 1)) != 0) return Status::misaligned;
    address_bits |= bits;
  }
  if (const Taken recent = take(size, alignment_of(address_bits), may_copy); recent->call != nullptr)
    return catching_failures([&] { return action(*recent); });
  return match(size, kFullAlignment) != Match::none ? Status::misaligned : Status::unsupported_size;
}

Status Layer::validate(Size size, const std::uint64_t* inputs) const {
  return with_kernel(size, inputs, /*may_copy=*/true, [](const Recent& /*recent*/) { return Status::ok; });
}

// ---- Calling

inline Span Layer::span_of(const Recent& recent, const std::uint64_t* inputs, std::size_t place) const {
  const Operand& input = info_->inputs[place];
  return {inputs[place], recent.terms[input.bytes], input.is_written};
}

/// Whether `span` clashes with one of the first `count` inputs.
inline bool Layer::clashes(const Recent& recent, const std::uint64_t* inputs, const Span& span,
                           std::size_t count) const {
  for (std::size_t i = 0; i < count; ++i) {
    if (span.clashes_with(span_of(recent, inputs, i))) return true;
  }
  return false;
}

/// 0 unless the kernel gets a copy of this input.
inline std::size_t Layer::copied_bytes(const Recent& recent, const std::uint64_t* inputs,
                                       std::size_t place) const {
  const bool is_copied = recent.copies && inputs[place] % kPacketAlignment != 0;
  return is_copied ? span_of(recent, inputs, place).bytes : 0;
}

/// Whether each output, and the workspace, has its memory to itself.
bool Layer::has_room(const Recent& recent, const std::uint64_t* inputs, Address workspace) const {
  const std::size_t count = info_->inputs.size();
  std::size_t bytes = recent.call->workspace_bytes();
  for (std::size_t i = 0; i < count; ++i) {
    if (clashes(recent, inputs, span_of(recent, inputs, i), i)) return false;
    bytes += aligned(copied_bytes(recent, inputs, i));
  }
  return bytes == 0 || (workspace != 0 &&
                        !clashes(recent, inputs, {aligned(workspace), bytes, /*is_written=*/true}, count));
}

void Layer::launch(Recent& recent, Bindings bindings, Stream stream, bool may_overlap) const {
  if (!recent.copies) return recent.call->enqueue(bindings, stream, may_overlap);
  const std::uint64_t* const given = std::exchange(bindings.inputs, recent.realigned.data());
  Address room = bindings.workspace + recent.call->workspace_bytes();
  for (std::size_t i = 0; i < recent.realigned.size(); ++i) {
    const std::size_t bytes = copied_bytes(recent, given, i);
    recent.realigned[i] = bytes > 0 ? std::exchange(room, room + aligned(bytes)) : given[i];
    if (!info_->inputs[i].is_written) realigner_.copy(recent.realigned[i], given[i], bytes, stream);
  }
  recent.call->enqueue(bindings, stream, /*may_overlap=*/false);
  for (std::size_t i = 0; i < recent.realigned.size(); ++i) {
    if (info_->inputs[i].is_written)
      realigner_.copy(given[i], recent.realigned[i], copied_bytes(recent, given, i), stream);
  }
}

Status Layer::enqueue(Size size, const std::uint64_t* inputs, Address workspace, Stream stream,
                      bool may_overlap, bool may_alias, bool may_copy) const {
  return with_kernel(size, inputs, may_copy && workspace != 0, [&](Recent& recent) {
    if (!may_alias && !has_room(recent, inputs, workspace)) return Status::invalid_argument;
    const ContextScope scope(context_);
    const auto work = [&] {
      launch(recent, {inputs, weights_.data(), recent.loaded->packed, aligned(workspace)}, stream,
             may_overlap);
    };
    info_->is_stateless ? work() : turns_.take(stream, work);
    return Status::ok;
  });
}

Status Layer::enqueue_with(const void* const* weights, Size size, const std::uint64_t* inputs,
                           Address workspace, Stream stream) const {
  return with_kernel(size, inputs, /*may_copy=*/workspace != 0, [&](Recent& recent) {
    if (!has_room(recent, inputs, workspace)) return Status::invalid_argument;
    const Kernel& kernel = *recent.loaded->kernel;
    bool writes_handle = !info_->is_stateless || kernel.packed_bytes > 0 || !kernel.constants.empty();
    std::vector<Address> addresses(weights_.size());
    for (std::size_t i = 0; i < addresses.size(); ++i) {
      addresses[i] = bits_of(weights[i]);
      if (clashes(recent, inputs, {addresses[i], info_->weight_bytes(i), /*is_written=*/false},
                  info_->inputs.size()))
        return Status::invalid_argument;
      writes_handle = writes_handle || addresses[i] % kFullAlignment != 0;
    }
    const ContextScope scope(context_);
    const auto work = [&] {
      for (std::size_t i = 0; i < addresses.size(); ++i) {
        // Kernels are checked only on weights that are fully aligned.
        if (addresses[i] % kFullAlignment != 0)
          copy_weights(i, std::exchange(addresses[i], weights_[i]), stream);
      }
      prepare(*recent.loaded, addresses.data(), stream);
      const Bindings bindings{inputs, addresses.data(), recent.loaded->packed, aligned(workspace)};
      launch(recent, bindings, stream, /*may_overlap=*/false);
    };
    writes_handle ? turns_.take(stream, work) : work();
    return Status::ok;
  });
}

}  // namespace tilesmith_export
