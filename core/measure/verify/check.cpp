#include "core/measure/verify/check.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "core/base/lists.hpp"
#include "core/kernel/extremes.hpp"

namespace tilesmith {
namespace {

/// Baselines may use Winograd or FFT algorithms. Their check only shows that they were set up rightly.
constexpr double kVendorRmsShare = 0.02;

std::string element_name(const Buffer& buffer, std::uint64_t index) {
  std::vector<std::uint64_t> coordinates(buffer.shape.size());
  for (std::size_t axis = coordinates.size(); axis-- > 0;) {
    coordinates[axis] = index % buffer.shape[axis];
    index /= buffer.shape[axis];
  }
  return fmt::format("{}[{}]", buffer.name, fmt::join(coordinates, ", "));
}

bool holds_random_floats(const Buffer& buffer, const Workload& workload) {
  return is_input(buffer.role) && is_floating(buffer.type) && buffer.fill == Fill::random &&
         !workload.inputs.contains(buffer.name);
}

/// No output up to this size is taken for a huge one: 1, or the largest input if that is smaller.
double harmless_size(const Workload& workload) {
  double largest = 0;
  for (const Buffer& buffer : workload.buffers) {
    if (!is_input(buffer.role) || buffer.fill == Fill::zeros) continue;
    largest =
        std::max(largest, holds_random_floats(buffer, workload) ? std::max(-buffer.low, buffer.high) : 1);
  }
  return largest > 0 ? std::min(largest, 1.0) : 1;
}

}  // namespace

BufferSet Bench::addresses(std::size_t set) const {
  BufferSet all;
  for (const GuardedBuffer& buffer : buffers) all.emplace_back(buffer.buffer().name, buffer.address(set));
  return all;
}

void Bench::check_guards(const Runnable& runnable) const {
  for (const GuardedBuffer& buffer : buffers) buffer.check_guards();
  runnable.check_guards();
}

// ---- Asking the reference

Check::Check(Bench& bench)
    : Check(bench, nullptr, {bench.workload.inputs.empty() ? "random inputs" : "the given inputs"}, true) {}

Check Check::sparse(Bench& bench, const Check& ordinary) {
  InputSet inputs{.name = "small-integer inputs", .exact = bench.workload.exact};
  for (const Buffer& buffer : bench.workload.buffers) {
    if (!is_input(buffer.role) || buffer.fill != Fill::random) continue;
    // Integers are exact already, and may be indices that have to stay in their range.
    if (is_floating(buffer.type)) {
      inputs.buffers[buffer.name] = {
          .low = buffer.low < 0 ? -1.0 : 1.0, .density = buffer.density, .seed = 1};
    } else if (!bench.workload.inputs.contains(buffer.name)) {
      inputs.buffers[buffer.name] = {.low = buffer.low, .high = buffer.high, .seed = 1};
    }
  }
  return {bench, &ordinary, std::move(inputs), true};
}

Check Check::further(Bench& bench, const Check& ordinary, InputSet inputs) {
  Check check(bench, &ordinary, std::move(inputs), false);
  check.require_no_overflow();
  if (check.inputs_.exact) return check;
  check.require_reads_in_bounds();
  check.allow_for_rounding();
  return check;
}

Check::Check(Bench& bench, const Check* ordinary, InputSet inputs, bool keeps_inputs)
    : bench_(&bench), ordinary_(ordinary), inputs_(std::move(inputs)), truths_(bench.buffers.size()) {
  const Workload& workload = bench.workload;
  for (std::size_t place = 0; keeps_inputs && place < truths_.size(); ++place) {
    const Buffer& buffer = workload.buffers[place];
    if (!is_input(buffer.role) || copy_of_input(place) != 0) continue;
    DeviceMemory copy = allocate(buffer.bytes());
    write_input(place, copy.get());
    truths_[place].input = std::move(copy);
  }
  std::map<std::string, double> scales;
  Outputs outputs = run_reference(0, nullptr, &scales);
  for (std::size_t place = 0; place < truths_.size(); ++place) {
    if (!outputs[place]) continue;
    Buffer form = outputs[place]->buffer();
    if (const auto file = workload.expected.find(form.name); file != workload.expected.end() && !ordinary) {
      form.type = file->second.type;
      bench.inspector.load(file->second, outputs[place].emplace(bench.inspector, form, 1).address(0));
    }
    expect(place, *std::move(outputs[place]));
    // A sum may be near zero by chance, while its parts were rounded at their own size.
    Tolerance& tolerance = truths_[place].tolerance;
    tolerance.atol += tolerance.rms_share * scales[form.name];
  }
}

/// 0 if there is none.
CUdeviceptr Check::copy_of_input(std::size_t place) const {
  const bool is_own = ordinary_ == nullptr || inputs_.buffers.contains(bench_->workload.buffers[place].name);
  return (is_own ? this : ordinary_)->truths_[place].input.get();
}

void Check::write_input(std::size_t place, CUdeviceptr address, double nudge) const {
  const auto& [inspector, workload, reference, buffers] = *bench_;
  const Buffer& buffer = workload.buffers[place];
  const auto own = inputs_.buffers.find(buffer.name);
  if (nudge > 0 && holds_random_floats(buffer, workload)) {
    const Filling filling = own != inputs_.buffers.end() ? own->second : Filling{buffer.low, buffer.high};
    inspector.fill(buffer, address, filling, std::max(nudge, 2 * unit_roundoff(buffer.type)));
  } else if (const CUdeviceptr copy = copy_of_input(place)) {
    inspector.context().copy(address, copy, buffer.bytes());
  } else if (own != inputs_.buffers.end()) {
    inspector.fill(buffer, address, own->second);
  } else if (const auto file = workload.inputs.find(buffer.name); file != workload.inputs.end()) {
    inspector.load(file->second, address);
  } else {
    inspector.fill(buffer, address);
  }
  if (const auto extreme = extreme_in(inputs_, buffer)) {
    inspector.fill({.type = buffer.type, .shape = {1}}, address + extreme->place * size_of(buffer.type),
                   {extreme->value, extreme->value});
  }
}

// The reference runs between guard bands too: if it strays, nothing that it gives can be trusted.
Check::Outputs Check::run_reference(double nudge, const std::function<void(const BufferSet&)>& alter,
                                    std::map<std::string, double>* scales) const {
  const auto& [inspector, workload, reference, buffers] = *bench_;
  Outputs outputs(buffers.size());
  BufferSet addresses = bench_->addresses(0);
  for (std::size_t place = 0; place < buffers.size(); ++place) {
    const Buffer& buffer = workload.buffers[place];
    CUdeviceptr& address = addresses[place].second;
    if (is_output(buffer.role))
      address = outputs[place]
                    .emplace(inspector, workload.reference.find_buffer(buffer.name)->combined(), 1)
                    .address(0);
    if (is_input(buffer.role)) {
      write_input(place, address, nudge);
    } else {
      inspector.poison(outputs[place]->buffer(), address);
    }
  }
  if (workload.reference.launches.empty()) return outputs;
  if (alter) alter(addresses);

  const std::unique_ptr<Runnable> runnable =
      make_kernel_runnable(inspector, workload.reference, reference, 1);
  runnable->pass_scalars(inputs_.scalars);
  runnable->prepare(addresses, 0);
  runnable->reset_own_outputs();
  runnable->enqueue(addresses, 0);
  inspector.context().synchronize();
  bench_->check_guards(*runnable);
  const std::map<std::string, double> combined = runnable->combine_own_outputs(addresses, inputs_);
  if (scales != nullptr) *scales = combined;
  for (const std::optional<GuardedBuffer>& output : outputs) {
    if (output) output->check_guards();
  }
  return outputs;
}

void Check::expect(std::size_t place, GuardedBuffer output) {
  const Buffer& buffer = bench_->workload.buffers[place];
  Truth& truth = truths_[place];
  truth.output = std::move(output);
  const Expectation& expected = truth.expected.emplace(
      bench_->inspector, buffer, truth.output->buffer(), truth.output->address(0),
      harmless_size(bench_->workload), ordinary_ != nullptr ? &*ordinary_->truths_[place].expected : nullptr);
  if (expected.not_a_number() > 0) {
    throw Error(
        fmt::format("wrote {} NaNs to '{}'{}", expected.not_a_number(), buffer.name,
                    ordinary_ == nullptr ? "; give the inputs a `range` in which it is defined" : ""));
  }
  if (expected.finite() == 0 && buffer.count() > 0)
    throw Error(fmt::format("wrote no finite value to '{}'", buffer.name));
  truth.tolerance = tolerance_of(place);
}

bool Check::reaches_end_of(const std::string& name) const {
  const auto& [inspector, workload, reference, buffers] = *bench_;
  const std::size_t place = index_in(workload.buffers, name, &Buffer::name);
  const Truth& truth = truths_.at(place);
  Buffer end = truth.output ? truth.output->buffer() : workload.buffers[place];
  const std::int64_t bytes = end.bytes();
  end.shape = {std::min(end.count(), kEndElements)};
  const std::int64_t offset = bytes - end.bytes();
  if (end.role == Role::inout)
    return inspector.compare_bits(end, truth.output->address(0) + offset, truth.input.get() + offset)
        .has_value();
  if (end.role == Role::out)
    return inspector.summarize(end, truth.output->address(0) + offset, end.type).finite > 0;

  // Integers may be indices, and have to stay in their range.
  if (!is_floating(end.type) && end.fill != Fill::random) return false;
  const Outputs again = run_reference(0, [&](const BufferSet& addresses) {
    const CUdeviceptr address = addresses[place].second + offset;
    bench_->inspector.fill(end, address, {.low = end.low, .high = end.high, .seed = 1});
    if (is_floating(end.type)) bench_->inspector.poison(end, address);
  });
  return !is_repeated_in(again);
}

bool Check::is_repeated_in(const Outputs& again) const {
  for (std::size_t place = 0; place < truths_.size(); ++place) {
    const Truth& truth = truths_[place];
    if (truth.expected && !truth.expected->is_repeated_at(again[place]->address(0), truth.tolerance))
      return false;
  }
  return true;
}

// ---- What a right kernel may make of further inputs

// They are there to catch gross faults, so no kernel that barely passes on the ordinary ones may fail by
// chance. The absolute tolerance grows with the outputs, and never falls below the ordinary one.
Tolerance Check::tolerance_of(std::size_t place) const {
  if (inputs_.exact) return *inputs_.exact;
  const Tolerance usual = bench_->workload.tolerances.at(bench_->workload.buffers[place].name);
  if (ordinary_ == nullptr) return usual;
  const double scale = ordinary_->truths_[place].expected->least_scale();
  return {.rtol = 2 * usual.rtol,
          .atol = (usual.atol + usual.rms_share * scale) * truths_[place].expected->growth(),
          .rms_share = 2 * (usual.rms_share + (scale > 0 ? usual.atol / scale : 0))};
}

void Check::require_no_overflow() const {
  for (std::size_t place = 0; place < truths_.size(); ++place) {
    const std::optional<Expectation>& expected = truths_[place].expected;
    // A mask may be infinite on any inputs.
    if (!expected || expected->overflows() <= ordinary_->truths_[place].expected->overflows()) continue;
    const Buffer& buffer = bench_->workload.buffers[place];
    throw Error(fmt::format("gave values that {} cannot hold, in '{}'", name_of(buffer.type), buffer.name));
  }
}

// A float that is read from a guard band is a NaN, but an integer leaves no trace until the band changes.
void Check::require_reads_in_bounds() {
  const auto may_be_indices = [this](const Buffer& buffer) {
    return !is_floating(buffer.type) && inputs_.buffers.contains(buffer.name);
  };
  if (inputs_.scalars.empty() && std::ranges::none_of(bench_->workload.buffers, may_be_indices)) return;
  for (GuardedBuffer& buffer : bench_->buffers) buffer.change_guards();
  if (!is_repeated_in(run_reference()))
    throw Error("read out of bounds, or gave another result in a second run");
}

// Larger inputs make larger errors inside a kernel, which an exponential or a sine then shows in full.
void Check::allow_for_rounding() {
  constexpr double kForIntegerOutputs = 0x1p-16, kLargestNudge = 0x1p-5;
  const Workload& workload = bench_->workload;
  const auto can_move = [&](const Buffer& buffer) { return holds_random_floats(buffer, workload); };
  double nudge = 0;  // The least that any output's tolerance allows for.
  for (std::size_t place = 0; place < truths_.size(); ++place) {
    const auto [rtol, atol, rms_share] = truths_[place].tolerance;
    if (!truths_[place].expected) continue;
    const bool is_float = is_floating(workload.buffers[place].type);
    const double allowed = is_float ? std::max(rtol, rms_share) / 4 : kForIntegerOutputs;
    if (allowed > 0) nudge = std::min(nudge > 0 ? nudge : kLargestNudge, allowed);
  }
  if (nudge == 0 || std::ranges::none_of(workload.buffers, can_move)) return;
  const Outputs nudged = run_reference(nudge);
  for (std::size_t place = 0; place < truths_.size(); ++place) {
    Truth& truth = truths_[place];
    if (truth.expected) truth.expected->allow_as_much_as(nudged[place]->address(0), truth.tolerance);
  }
}

// ---- Judging a run

void Check::reset(std::size_t set) const {
  for (std::size_t place = 0; place < truths_.size(); ++place) {
    const GuardedBuffer& guarded = bench_->buffers[place];
    if (is_input(guarded.buffer().role)) {
      write_input(place, guarded.address(set));
    } else {
      bench_->inspector.poison(guarded.buffer(), guarded.address(set));
    }
  }
}

void Check::restore(std::size_t set) const {
  for (std::size_t place = 0; place < truths_.size(); ++place) {
    const GuardedBuffer& guarded = bench_->buffers[place];
    if (guarded.buffer().role == Role::inout) write_input(place, guarded.address(set));
  }
}

void Check::compare(bool is_vendor) const {
  for (std::size_t place = 0; place < truths_.size(); ++place) {
    const Buffer& buffer = bench_->workload.buffers[place];
    const CUdeviceptr address = bench_->buffers[place].address(0);
    const Truth& truth = truths_[place];
    if (truth.expected) {
      Tolerance tolerance = truth.tolerance;
      if (is_vendor) tolerance.rms_share += kVendorRmsShare;
      const auto difference = truth.expected->compare(address, tolerance);
      if (!difference) continue;
      const auto& [elements, found, expected, rtol, atol] = *difference;
      const auto& combination = bench_->workload.reference.find_buffer(buffer.name)->combination;
      throw CandidateFault(
          Status::wrong,
          fmt::format(
              "{} is {}, but should be {}; {} of {} elements differ on {} (rtol {:.2g}, atol {:.2g}){}",
              element_name(buffer, elements.first), found, expected, elements.count, buffer.count(),
              inputs_.name, rtol, atol,
              combination && combination->how != Combine::crop
                  ? fmt::format(R"(. That is with combine = "{}")", name_of(combination->how))
                  : ""));
    }
    const CUdeviceptr original = copy_of_input(place);
    if (const auto changed =
            original != 0 ? bench_->inspector.compare_bits(buffer, address, original) : std::nullopt) {
      throw CandidateFault(Status::wrong,
                           fmt::format("changed its input {}; if that is meant, use role = \"inout\"",
                                       element_name(buffer, changed->first)));
    }
  }
}

}  // namespace tilesmith
