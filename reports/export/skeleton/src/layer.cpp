#include "layer.hpp"

#include <algorithm>

namespace tilesmith_export {
namespace {

/// The largest power of two that divides `bits`, up to kFullAlignment.
std::int64_t alignment_of(std::uint64_t bits) {
  bits |= kFullAlignment;
  return static_cast<std::int64_t>(bits & -bits);
}

/// The ratio to the nearest size at which the kernel won, which is 1 for that size alone.
double distance(const Kernel& kernel, std::int64_t n) {
  double nearest = HUGE_VAL;
  for (const std::int64_t tuned : kernel.tuned_sizes)
    nearest =
        std::min(nearest, static_cast<double>(std::max(n, tuned)) / static_cast<double>(std::min(n, tuned)));
  return nearest;
}

}  // namespace

// ---- Creating

Status Layer::set_up(const LayerInfo& info, const void* const* weights, Stream stream) {
  info_ = &info;
  no_inputs_.resize(info.element_bytes.size());
  if (std::count(weights, weights + info.weight_bytes.size(), nullptr) != 0) return Status::invalid_argument;
  if (driver() == nullptr) return Status::no_driver;
  context_ = current_or_primary_context();

  const ContextScope scope(context_);
  for (const Kernel* kernel : info.kernels) {
    if (auto module = Module::load(*kernel, info.is_stateless && kernel->constants.empty()))
      kernels_.push_back({kernel, std::move(module), 0});
  }
  if (kernels_.empty()) return Status::unsupported_device;
  upload(weights, stream);
  for (const Loaded& loaded : kernels_) {
    for (const Constant& constant : loaded.kernel->constants) {
      check(driver()->copy(loaded.module->address_of(constant.symbol), weights_[constant.weights],
                           info.weight_bytes[constant.weights], stream));
    }
    Call call = call_of(loaded);
    loaded.kernel->prepare(call);
    if (!call.is_possible()) return Status::unsupported_device;
    call.stream = stream;
    call.is_rehearsal = false;
    loaded.kernel->prepare(call);
    check(call.result());
  }
  check(driver()->synchronize_stream(stream));
  return Status::ok;
}

void Layer::upload(const void* const* weights, Stream stream) {
  std::size_t total = 0;
  for (const std::size_t bytes : info_->weight_bytes) total += aligned(bytes);
  for (const Loaded& loaded : kernels_) total += aligned(loaded.kernel->packed_bytes);
  if (total > 0) check(driver()->allocate(&memory_, total));

  Address next = memory_;
  for (const std::size_t bytes : info_->weight_bytes) {
    if (bytes > 0) check(driver()->copy(next, bits_of(weights[weights_.size()]), bytes, stream));
    weights_.push_back(next);
    next += aligned(bytes);
  }
  for (Loaded& loaded : kernels_) {
    loaded.packed = next;
    next += aligned(loaded.kernel->packed_bytes);
  }
}

Layer::~Layer() {
  if (context_ == nullptr) return;
  const ContextScope scope(context_);
  driver()->synchronize_context();  // Its kernels may still be running.
  if (memory_ != 0) driver()->free(memory_);
  kernels_.clear();
}

// ---- Calling

Call Layer::call_of(const Loaded& loaded) const {
  Call call;
  call.functions = loaded.module->functions();
  call.weights = weights_.data();
  call.packed = loaded.packed;
  call.inputs = no_inputs_.data();
  return call;
}

Call Layer::rehearse(const Loaded& loaded, std::int64_t n, std::int64_t alignment) const {
  Call call = call_of(loaded);
  call.alignment = alignment;
  loaded.kernel->run(call, n);
  return call;
}

Layer::Choice Layer::choose_kernel(std::int64_t n, std::int64_t alignment) const {
  // From the nearest to the farthest, without sorting: the first is nearly always valid.
  using Rank = std::pair<double, const Loaded*>;
  for (Rank tried{0, kernels_.data()};;) {
    Rank next{0, nullptr};
    for (const Loaded& loaded : kernels_) {
      const Rank rank{distance(*loaded.kernel, n), &loaded};
      if (rank > tried && (next.second == nullptr || rank < next)) next = rank;
    }
    const auto [ratio, loaded] = tried = next;
    if (loaded == nullptr) return {};
    const Call call = rehearse(*loaded, n, alignment);
    if (!call.is_possible()) continue;
    const bool is_tuned = loaded->module->is_native() && !loaded->kernel->tuned_sizes.empty();
    return {loaded,
            !is_tuned    ? Match::fallback
            : ratio == 1 ? Match::exact
                         : Match::near,
            call.workspace_bytes()};
  }
}

std::size_t Layer::workspace_size(std::int64_t n) const {
  std::size_t most = 0;
  for (std::int64_t alignment = 1; n > 0 && alignment <= kFullAlignment; alignment *= 2)
    most = std::max(most, choose_kernel(n, alignment).workspace_bytes);
  return most == 0 ? 0 : most + kFullAlignment - 1;  // With room to align it.
}

Match Layer::match(std::int64_t n, std::size_t alignment) const {
  if (n <= 0) return n == 0 && info_->is_idle_at_zero ? Match::exact : Match::none;
  return choose_kernel(n, alignment_of(alignment)).match;
}

Layer::Choice Layer::choose_for(std::int64_t n, const std::uint64_t* inputs) const {
  const auto refuse = [](Status status) { return Choice{nullptr, Match::none, 0, status}; };
  if (n < 0) return refuse(Status::invalid_argument);
  if (n == 0) return refuse(info_->is_idle_at_zero ? Status::ok : Status::unsupported_size);
  std::uint64_t address_bits = 0;
  for (std::size_t i = 0; i < info_->element_bytes.size(); ++i) {
    const std::size_t element = info_->element_bytes[i];
    if (element == 0) continue;
    if (inputs[i] == 0) return refuse(Status::invalid_argument);
    if (inputs[i] % element != 0) return refuse(Status::misaligned);
    address_bits |= inputs[i];
  }
  if (const Choice choice = choose_kernel(n, alignment_of(address_bits)); choice.loaded != nullptr)
    return choice;
  return refuse(choose_kernel(n, kFullAlignment).loaded != nullptr ? Status::misaligned
                                                                   : Status::unsupported_size);
}

Status Layer::enqueue(std::int64_t n, const std::uint64_t* inputs, Address workspace, Stream stream) const {
  const Choice choice = choose_for(n, inputs);
  if (choice.loaded == nullptr) return choice.status;
  if (choice.workspace_bytes > 0 && workspace == 0) return Status::invalid_argument;

  const ContextScope scope(context_);
  Call call = call_of(*choice.loaded);
  call.inputs = inputs;
  call.workspace = aligned(workspace);
  call.stream = stream;
  call.is_rehearsal = false;
  choice.loaded->kernel->run(call, n);
  return status_of(call.result());
}

}  // namespace tilesmith_export
