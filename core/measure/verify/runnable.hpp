#pragma once

#include <map>
#include <memory>
#include <string>

#include "core/kernel/plugins/plugin.hpp"
#include "core/kernel/status.hpp"
#include "core/measure/verify/guarded_buffer.hpp"
#include "core/measure/verify/loaded_plan.hpp"

namespace tilesmith {

/// A kernel plan or a vendor call. Verification and timing treat both alike, and give them the problem's
/// buffers in the order of the arguments.
class Runnable {
 public:
  virtual ~Runnable() = default;

  /// The untimed step, due whenever the weights of `set` have changed.
  virtual void prepare(const BufferSet& /*buffers*/, std::size_t /*set*/) {}
  virtual void enqueue(const BufferSet& buffers, std::size_t set) = 0;
  virtual void check_guards() const {}

  // An output whose shape follows a parameter is the runnable's own. The problem has it in its combined form.
  /// Poisons or clears those of set 0.
  virtual void reset_own_outputs() {}
  /// Moves the one of that name, as GuardedBuffer::shift does, to an address with no more than this
  /// alignment.
  virtual void misalign_own_output(const std::string& /*name*/, std::int64_t /*alignment*/) {}
  /// After a run on set 0. Gives the size of each output's sums if none of their parts cancelled.
  virtual std::map<std::string, double> combine_own_outputs(const BufferSet& /*buffers*/,
                                                            const InputSet& /*inputs*/) const {
    return {};
  }

  /// From now on, these scalars have other values than in the plan.
  virtual void pass_scalars(const std::map<std::string, double>& /*values*/) {}

  /// Runs on set 0, and waits for the end. Each launch that overlaps finds the buffers scrambled until it has
  /// waited for the kernel before it.
  virtual void enqueue_on_late_buffers(const BufferSet& buffers) { enqueue(buffers, 0); }

  /// The kernels that `enqueue` launches, if known.
  virtual std::size_t launch_count() const { return 0; }
  virtual bool is_vendor() const { return false; }
  virtual std::string label() const { return {}; }
};

/// The host has checked that the plan's arguments fit the kernels.
std::unique_ptr<Runnable> make_kernel_runnable(const Inspector& inspector, const Plan& plan,
                                               const Binary& binary, std::size_t sets);

/// One choice of a vendor's algorithms, as its plugin has set it up.
struct VendorBaseline {
  VendorBaseline(const Plugin& plugin, const VendorCall& call);

  std::unique_ptr<tilesmith_baseline, void (*)(tilesmith_baseline*)> handle;
  std::string label;
  std::int64_t workspace_bytes = 0;
};

std::unique_ptr<Runnable> make_vendor_runnable(const Context& context, const Plugin& plugin,
                                               const VendorCall& call);

}  // namespace tilesmith
