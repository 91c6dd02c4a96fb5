#pragma once

#include "core/measure/verify/expectation.hpp"
#include "core/measure/verify/runnable.hpp"

namespace tilesmith {

/// What the checks of one workload share.
struct Bench {
  const Inspector& inspector;
  Workload workload;
  Binary reference;
  std::vector<GuardedBuffer> buffers;

  BufferSet addresses(std::size_t set) const;

  /// Throws a CandidateFault if anything was written outside these buffers or the runnable's own.
  void check_guards(const Runnable& runnable) const;
};

/// One set of inputs, and what a right run must make of them. The constructors run the reference, and throw
/// an Error if it gives nothing to compare with.
class Check {
 public:
  /// On the ordinary inputs, which candidates are timed on.
  explicit Check(Bench& bench);

  /// On the sparse inputs of `Workload::exact`.
  static Check sparse(Bench& bench, const Check& ordinary);

  /// On inputs that the reference may not be able to take. It also throws if the reference overflows on them,
  /// or reads out of bounds.
  static Check further(Bench& bench, const Check& ordinary, InputSet inputs);

  const InputSet& inputs() const { return inputs_; }

  /// Whether the reference writes, changes or depends on the last elements of this buffer.
  bool reaches_end_of(const std::string& name) const;

  /// Fills the inputs of a buffer set, and poisons its outputs.
  void reset(std::size_t set) const;
  /// Fills the `inout` buffers alone.
  void restore(std::size_t set) const;

  /// Throws a CandidateFault unless set 0 is as a right run leaves it.
  void compare(bool is_vendor) const;

 private:
  /// For one buffer.
  struct Truth {
    DeviceMemory input;  ///< A copy, if one is kept.
    std::optional<GuardedBuffer> output;
    std::optional<Expectation> expected;
    Tolerance tolerance;
  };
  using Outputs = std::vector<std::optional<GuardedBuffer>>;  ///< In the order of the buffers.

  Check(Bench& bench, const Check* ordinary, InputSet inputs, bool keeps_inputs);

  CUdeviceptr copy_of_input(std::size_t place) const;
  void write_input(std::size_t place, CUdeviceptr address, double nudge = 0) const;
  /// `scales` gets those of the outputs that were combined.
  Outputs run_reference(double nudge = 0, const std::function<void(const BufferSet&)>& alter = nullptr,
                        std::map<std::string, double>* scales = nullptr) const;
  bool is_repeated_in(const Outputs& again) const;
  void expect(std::size_t place, GuardedBuffer output);
  Tolerance tolerance_of(std::size_t place) const;
  void require_no_overflow() const;
  void require_reads_in_bounds();
  void allow_for_rounding();

  Bench* bench_;
  const Check* ordinary_;  ///< Null for that one itself.
  InputSet inputs_;
  std::vector<Truth> truths_;  ///< In the order of the buffers.
};

}  // namespace tilesmith
