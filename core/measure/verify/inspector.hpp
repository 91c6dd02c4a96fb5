#pragma once

#include <optional>
#include <string>

#include "core/compile/program.hpp"
#include "core/gpu/context.hpp"
#include "core/kernel/plan.hpp"
#include "core/measure/verify/inspector_types.hpp"

namespace tilesmith {

struct Mismatch {
  std::uint64_t count, first;
};

/// The host's side of inspector.cu.
class Inspector {
 public:
  Inspector(const Context& context, const Binary& binary, std::int64_t guard_bytes);

  const Context& context() const { return context_; }
  std::int64_t guard_bytes() const { return guard_bytes_; }

  /// The same buffer name always gets the same contents.
  void fill(const Buffer& buffer, CUdeviceptr address) const;
  /// Uniform floats then move up or down by the share `nudge` of themselves, within their range.
  void fill(const Buffer& buffer, CUdeviceptr address, const Filling& filling, double nudge = 0) const;
  /// Returns the bytes that it wrote.
  std::size_t load(const ArrayFile& file, CUdeviceptr address, std::size_t most_bytes = SIZE_MAX) const;
  void poison(const Buffer& buffer, CUdeviceptr address) const;

  inspector::Summary summarize(const Buffer& expected, CUdeviceptr address, DataType output_type) const;
  std::optional<Mismatch> compare(const Buffer& output, CUdeviceptr address, const Buffer& expected,
                                  CUdeviceptr expected_address, const inspector::Limit& limit) const;
  std::optional<Mismatch> compare_bits(const Buffer& buffer, CUdeviceptr address, CUdeviceptr original) const;
  std::optional<Mismatch> compare_pattern(CUdeviceptr address, std::int64_t bytes,
                                          std::uint16_t pattern) const;

  /// Scrambles the buffers, whose spans count bytes. They are restored late in a kernel that the next one may
  /// overlap, so that one finds them right only if it waits.
  void deliver_late(const std::vector<inspector::Span>& buffers, CUdeviceptr table) const;

  void launch_empty_kernel() const;

  /// Nothing if it is unwritten.
  std::optional<double> element(const Buffer& buffer, CUdeviceptr address, std::uint64_t index) const;
  /// One element for a message: a number, or "unwritten".
  std::string element_text(const Buffer& buffer, CUdeviceptr address, std::uint64_t index) const;

 private:
  void fill_as(inspector::Pattern pattern, const Buffer& buffer, CUdeviceptr address, const Filling& filling,
               double nudge) const;
  template <class... Args>
  void launch(const char* name, std::uint64_t count, Args... args) const;
  template <class Result, class... Args>
  Result gather(const char* name, std::uint64_t count, Args... args) const;

  const Context& context_;
  std::int64_t guard_bytes_;
  Module module_;
  DeviceMemory result_;
};

}  // namespace tilesmith
