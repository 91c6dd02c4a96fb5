#include "core/measure/verify/fixture.hpp"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "core/base/at_scope_end.hpp"
#include "core/base/lists.hpp"
#include "core/gpu/event_timer.hpp"

namespace tilesmith {
namespace {

constexpr double kMostSets = 512;

/// L2 does not evict strictly in order, so a rotation has to be this much larger to leave it cold.
constexpr double kColdFactor = 2;

/// The expected outputs of further inputs are kept in up to this share of the GPU's memory.
constexpr double kKeptShare = 0.125;

}  // namespace

Fixture::Fixture(const Inspector& inspector, Workload workload, const Binary& reference)
    : context_(inspector.context()), bench_{inspector, std::move(workload), reference} {
  for (const Buffer& buffer : bench_.workload.buffers) set_bytes_ += static_cast<double>(buffer.bytes());
  if (bench_.workload.cache == CacheMode::cold) {
    const double wanted =
        kColdFactor * static_cast<double>(context_.info().l2_bytes) / std::max(set_bytes_, 1.0);
    sets_ = static_cast<std::size_t>(std::clamp(std::ceil(wanted), 1.0, kMostSets));
  }
  for (const Buffer& buffer : bench_.workload.buffers) bench_.buffers.emplace_back(inspector, buffer, sets_);
  ordinary_.emplace(bench_);
  if (bench_.workload.exact) sparse_ = Check::sparse(bench_, *ordinary_);
  for (std::size_t set = 0; set < sets_; ++set) ordinary_->reset(set);
  context_.synchronize();
}

bool Fixture::runs_in_place() const {
  return contains(workload().buffers, Role::inout, &Buffer::role);
}

std::string Fixture::cache_state(std::size_t sets_used) const {
  const double rotation =
      set_bytes_ * static_cast<double>(sets_used) / static_cast<double>(context_.info().l2_bytes);
  return rotation >= kColdFactor ? "cold" : rotation > 1 ? "partly warm" : "warm";
}

double Fixture::run_and_compare(Runnable& runnable, const Check& check) const {
  const EventTimer timer(context_);
  runnable.reset_own_outputs();
  timer.around([&] { runnable.enqueue(buffers(0), 0); });
  context_.synchronize();
  check_guards(runnable);
  runnable.combine_own_outputs(buffers(0), check.inputs());
  // A baseline is not held to the exact check, but that run warms it up.
  if (!runnable.is_vendor() || !check.inputs().exact) check.compare(runnable.is_vendor());
  return timer.microseconds();
}

double Fixture::verify(Runnable& runnable, const Check& check) const {
  check.reset(0);
  runnable.prepare(buffers(0), 0);
  return run_and_compare(runnable, check);
}

// The ordinary inputs come last, and so stay in place for timing.
double Fixture::verify(Runnable& runnable) const {
  if (sparse_) verify(runnable, *sparse_);
  return verify(runnable, *ordinary_);
}

void Fixture::verify_aligned_to(Runnable& runnable, std::int64_t alignment) {
  const auto shift = [&](const std::vector<GuardedBuffer*>& chosen) {
    for (GuardedBuffer& guarded : bench_.buffers) {
      const bool moves = contains(chosen, &guarded);
      guarded.shift(moves ? std::max(alignment, size_of(guarded.buffer().type)) : 0);
      runnable.misalign_own_output(guarded.buffer().name, moves ? alignment : 0);
    }
  };
  std::vector<GuardedBuffer*> movable;
  for (GuardedBuffer& guarded : bench_.buffers) {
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
  ordinary_->reset(0);
  run_and_compare(runnable, *ordinary_);
  verify(runnable);
}

void Fixture::verify_waits(Runnable& runnable) const {
  ordinary_->reset(0);
  runnable.prepare(buffers(0), 0);
  runnable.reset_own_outputs();
  runnable.enqueue_on_late_buffers(buffers(0));
  check_guards(runnable);
  runnable.combine_own_outputs(buffers(0), ordinary_->inputs());
  ordinary_->compare(runnable.is_vendor());
}

bool Fixture::reaches_end_of(const std::string& buffer) const {
  const AtScopeEnd put_back([this] { ordinary_->reset(0); });
  return ordinary_->reaches_end_of(buffer);
}

const Check& Fixture::learn(const InputSet& inputs) {
  const std::string key = json_text(inputs);
  if (const auto known = further_.find(key); known != further_.end()) return known->second;
  const double kept_bytes = static_cast<double>(further_.size() + 1) * set_bytes_;
  if (kept_bytes > kKeptShare * static_cast<double>(context_.info().memory_bytes)) further_.clear();
  const AtScopeEnd put_back([this] { ordinary_->reset(0); });
  return further_.emplace(key, Check::further(bench_, *ordinary_, inputs)).first->second;
}

void Fixture::verify_on(Runnable& runnable, const InputSet& inputs) {
  const Check& check = learn(inputs);
  runnable.pass_scalars(inputs.scalars);
  verify(runnable, check);
  runnable.pass_scalars({});
  ordinary_->reset(0);
  runnable.prepare(buffers(0), 0);
}

}  // namespace tilesmith
