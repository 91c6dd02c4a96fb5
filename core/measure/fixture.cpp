#include "core/measure/fixture.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "core/measure/event_timer.hpp"

namespace tilesmith {
namespace {

constexpr double kMostSets = 512;

/// L2 does not evict strictly in order, so a rotation has to be this much larger to leave it cold.
constexpr double kColdFactor = 2;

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

}  // namespace

Fixture::Fixture(const Inspector& inspector, Workload workload, const Binary& reference)
    : inspector_(inspector), context_(inspector.context()), workload_(std::move(workload)) {
  for (const Buffer& buffer : workload_.buffers) set_bytes_ += static_cast<double>(buffer.bytes());
  if (workload_.cache == CacheMode::cold) {
    const double wanted =
        kColdFactor * static_cast<double>(context_.info().l2_bytes) / std::max(set_bytes_, 1.0);
    sets_ = static_cast<std::size_t>(std::clamp(std::ceil(wanted), 1.0, kMostSets));
  }
  for (const Buffer& buffer : workload_.buffers) buffers_.emplace_back(inspector, buffer, sets_);
  if (workload_.exact) checks_.push_back(make_check(Inputs::sparse_integers, reference));
  checks_.push_back(make_check(Inputs::random, reference));
  for (std::size_t set = 0; set < sets_; ++set) reset(checks_.back(), set);
  context_.synchronize();
}

Fixture::Check Fixture::make_check(Inputs inputs, const Binary& reference) const {
  // The reference runs between guard bands too: if it strays, nothing that it gives can be trusted.
  Check check{inputs, std::vector<Truth>(buffers_.size())};
  BufferSet addresses = buffers(0);
  for (std::size_t place = 0; place < buffers_.size(); ++place) {
    const Buffer& buffer = buffers_[place].buffer();
    Truth& truth = check.truths[place];
    if (is_input(buffer.role)) {
      truth.input = allocate(buffer.bytes());
      fill_input(buffer, truth.input.get(), inputs);
      context_.copy(addresses[place].second, truth.input.get(), buffer.bytes());
    }
    if (!is_output(buffer.role)) continue;
    truth.expected.emplace(inspector_, *workload_.reference.find_buffer(buffer.name), 1);
    addresses[place].second = truth.expected->address(0);
    if (is_input(buffer.role)) {
      context_.copy(addresses[place].second, truth.input.get(), buffer.bytes());
    } else {
      inspector_.poison(truth.expected->buffer(), addresses[place].second);
    }
  }

  if (!workload_.reference.launches.empty()) {
    const std::unique_ptr<Runnable> runnable =
        make_kernel_runnable(inspector_, workload_.reference, reference, 1);
    runnable->prepare(addresses, 0);
    runnable->enqueue(addresses, 0);
    context_.synchronize();
    check_guards(*runnable);
  }
  for (Truth& truth : check.truths) {
    if (!truth.expected) continue;
    Buffer form = truth.expected->buffer();
    const auto file = workload_.expected.find(form.name);
    if (file != workload_.expected.end() && inputs == Inputs::random) {
      form.type = file->second.type;
      inspector_.load(file->second, truth.expected.emplace(inspector_, form, 1).address(0));
    }
    truth.rms = checked_rms(*truth.expected);
  }
  return check;
}

void Fixture::fill_input(const Buffer& buffer, CUdeviceptr address, Inputs inputs) const {
  // The exact check has floats of its own. Integers may be indices, and stay.
  const auto file = workload_.inputs.find(buffer.name);
  if (file != workload_.inputs.end() && (inputs == Inputs::random || !is_floating(buffer.type))) {
    inspector_.load(file->second, address);
  } else {
    inspector_.fill(buffer, address, inputs);
  }
}

double Fixture::checked_rms(const GuardedBuffer& expected) const {
  expected.check_guards();
  const Buffer& buffer = expected.buffer();
  const inspector::Summary summary = inspector_.summarize(buffer, expected.address(0));
  if (summary.not_a_number > 0) {
    throw Error(fmt::format("wrote {} NaNs to '{}'; give the inputs a `range` in which it is defined",
                            summary.not_a_number, buffer.name));
  }
  if (summary.finite == 0 && buffer.count() > 0)
    throw Error(fmt::format("wrote no finite value to '{}'", buffer.name));
  const double rms = std::sqrt(summary.sum_of_squares / std::max(1.0, static_cast<double>(summary.finite)));
  return std::isfinite(rms) ? rms : 0;
}

BufferSet Fixture::buffers(std::size_t set) const {
  BufferSet addresses;
  for (const GuardedBuffer& buffer : buffers_)
    addresses.emplace_back(buffer.buffer().name, buffer.address(set));
  return addresses;
}

bool Fixture::runs_in_place() const {
  return std::any_of(workload_.buffers.begin(), workload_.buffers.end(),
                     [](const Buffer& buffer) { return buffer.role == Role::inout; });
}

void Fixture::restore(std::size_t set) const {
  for (std::size_t place = 0; place < buffers_.size(); ++place) {
    const Buffer& buffer = buffers_[place].buffer();
    if (buffer.role != Role::inout) continue;
    context_.copy(buffers_[place].address(set), checks_.back().truths[place].input.get(), buffer.bytes());
  }
}

void Fixture::reset(const Check& check, std::size_t set) const {
  for (std::size_t place = 0; place < buffers_.size(); ++place) {
    const Buffer& buffer = buffers_[place].buffer();
    if (is_input(buffer.role)) {
      context_.copy(buffers_[place].address(set), check.truths[place].input.get(), buffer.bytes());
    } else {
      inspector_.poison(buffer, buffers_[place].address(set));
    }
  }
}

std::string Fixture::cache_state(std::size_t sets_used) const {
  const double rotation =
      set_bytes_ * static_cast<double>(sets_used) / static_cast<double>(context_.info().l2_bytes);
  return rotation >= kColdFactor ? "cold" : rotation > 1 ? "partly warm" : "warm";
}

void Fixture::compare(const Check& check, std::size_t place, bool vendor) const {
  const Buffer& buffer = buffers_[place].buffer();
  const CUdeviceptr address = buffers_[place].address(0);
  const Truth& truth = check.truths[place];
  if (!truth.expected) {
    if (const auto found = inspector_.compare_bits(buffer, address, truth.input.get())) {
      throw CandidateFault(Status::wrong,
                           fmt::format("changed its input {}; if that is meant, use role = \"inout\"",
                                       element_name(buffer, found->first)));
    }
    return;
  }
  const bool exact = check.inputs == Inputs::sparse_integers;
  const Tolerance& tolerance = exact ? *workload_.exact : workload_.tolerances.at(buffer.name);
  const double atol = tolerance.atol + (tolerance.rms_share + (vendor ? kVendorRmsShare : 0)) * truth.rms;
  const Buffer& form = truth.expected->buffer();
  const auto found =
      inspector_.compare(buffer, address, form, truth.expected->address(0), tolerance.rtol, atol);
  if (!found) return;
  throw CandidateFault(
      Status::wrong,
      fmt::format(
          "{} is {}, but should be {}; {} of {} elements differ on {} inputs (rtol {:.2g}, atol {:.2g})",
          element_name(buffer, found->first), inspector_.element_text(buffer, address, found->first),
          inspector_.element_text(form, truth.expected->address(0), found->first), found->count,
          buffer.count(),
          exact                      ? "small-integer"
          : workload_.inputs.empty() ? "random"
                                     : "the given",
          tolerance.rtol, atol));
}

void Fixture::check_guards(const Runnable& runnable) const {
  for (const GuardedBuffer& buffer : buffers_) buffer.check_guards();
  runnable.check_guards();
}

double Fixture::run_and_compare(Runnable& runnable, const Check& check) const {
  const EventTimer timer(context_);
  timer.around([&] { runnable.enqueue(buffers(0), 0); });
  context_.synchronize();
  check_guards(runnable);
  // A baseline is not held to the exact check, but that run warms it up.
  const bool compared = !runnable.is_vendor() || check.inputs == Inputs::random;
  for (std::size_t place = 0; compared && place < buffers_.size(); ++place)
    compare(check, place, runnable.is_vendor());
  return timer.microseconds();
}

double Fixture::verify(Runnable& runnable) const {
  double time_us = 0;
  for (const Check& check : checks_) {
    reset(check, 0);
    runnable.prepare(buffers(0), 0);
    time_us = run_and_compare(runnable, check);
  }
  return time_us;
}

void Fixture::verify_aligned_to(Runnable& runnable, std::int64_t alignment) {
  const auto shift = [&](const std::vector<GuardedBuffer*>& chosen) {
    for (GuardedBuffer& guarded : buffers_) {
      const bool moves = std::ranges::count(chosen, &guarded) != 0;
      guarded.shift(moves ? std::max(alignment, size_of(guarded.buffer().type)) : 0);
    }
  };
  std::vector<GuardedBuffer*> movable;
  for (GuardedBuffer& guarded : buffers_) {
    if (!guarded.buffer().weights) movable.push_back(&guarded);
  }
  try {
    shift(movable);
    verify(runnable);
    // Each alone too: a kernel may look at one pointer, and take the others to be like it.
    for (std::size_t i = 0; movable.size() > 1 && i < movable.size(); ++i) {
      shift({movable[i]});
      verify(runnable);
    }
  } catch (const Error&) {
    if (context_.is_healthy()) shift({});
    throw;
  }
  shift({});  // The next `verify` fills them again.
}

void Fixture::verify_as_left(Runnable& runnable) const {
  reset(checks_.back(), 0);
  run_and_compare(runnable, checks_.back());
  verify(runnable);
}

}  // namespace tilesmith
