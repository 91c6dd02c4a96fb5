#pragma once

#include <optional>
#include <string>

#include "core/compile/program.hpp"
#include "core/description/plan.hpp"
#include "core/device/context.hpp"
#include "core/measure/inspector_types.hpp"

namespace tilesmith {

/// The inputs of one check.
enum class Inputs { random, sparse_integers };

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
  void fill(const Buffer& buffer, CUdeviceptr address, Inputs inputs) const;
  /// Returns the bytes that it wrote.
  std::size_t load(const ArrayFile& file, CUdeviceptr address, std::size_t most_bytes = SIZE_MAX) const;
  void poison(const Buffer& buffer, CUdeviceptr address) const;

  inspector::Summary summarize(const Buffer& buffer, CUdeviceptr address) const;
  std::optional<Mismatch> compare(const Buffer& output, CUdeviceptr address, const Buffer& expected,
                                  CUdeviceptr expected_address, double rtol, double atol) const;
  std::optional<Mismatch> compare_bits(const Buffer& buffer, CUdeviceptr address, CUdeviceptr original) const;
  std::optional<Mismatch> compare_pattern(CUdeviceptr address, std::int64_t bytes,
                                          std::uint16_t pattern) const;

  /// One element for a message: a number, or "unwritten".
  std::string element_text(const Buffer& buffer, CUdeviceptr address, std::uint64_t index) const;

 private:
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
