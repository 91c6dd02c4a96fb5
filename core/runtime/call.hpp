#pragma once

#include <functional>

#include "module.hpp"

namespace tilesmith_export {

/// What the Sources of a plan stand for.
struct Bindings {
  const std::uint64_t* inputs = nullptr;
  const Address* weights = nullptr;
  Address packed = 0, workspace = 0;
};

/// The launches of a plan, kept ready. It redoes only what has changed since the last call, and allocates
/// only when it is made. One thread uses it at a time. Failures throw a DriverFailure.
class Call {
 public:
  Call(const Plan& plan, const Module& module);
  Call(Call&&) = default;  // A copy would point into the original.

  /// False if the plan cannot serve this size and alignment.
  bool resize(Size size, std::int64_t alignment);
  std::size_t workspace_bytes() const { return parts_.back(); }

  /// Only after a `resize` that gave true. A launch that overlaps may read its weights before it waits, so
  /// the first does so only if it `may_overlap`.
  void enqueue(const Bindings& bindings, Stream stream, bool may_overlap = true,
               const std::function<void()>* before_overlap = nullptr);

  /// For a kernel's `prepare` plan: fills its `__constant__` variables, and packs its weights.
  void prepare(const Kernel& kernel, const Bindings& bindings, Stream stream);

 private:
  struct Launch {
    LaunchConfig config;
    LaunchAttribute attributes[3];
    std::vector<void*> arguments;
    unsigned fixed_attributes = 0;  ///< Those ahead of the one that lets it overlap.
  };

  std::int64_t whole(std::size_t term) const { return terms_[term].integer(); }
  char* argument(std::size_t offset) { return reinterpret_cast<char*>(block_.data()) + offset; }
  std::uint64_t find(const Source& source, const Bindings& bindings) const;
  void put(std::size_t offset, std::size_t bytes, std::uint64_t bits);
  void lay_out();
  void lay_out(const Plan::Launch& step, Launch& launch) const;
  bool fit_grid(const Plan::Launch& step, Launch& launch) const;
  void write_tables(const Bindings& bindings, Stream stream) const;
  void launch_with_textures(const Plan::Launch& step, Launch& launch, const Bindings& bindings);
  void encode(const Plan::Map& map, Address address);

  const Plan& plan_;
  const Module& module_;
  std::vector<Number> terms_;
  std::vector<std::size_t> parts_;  ///< Where each part of the workspace starts, and where the last ends.
  std::vector<TensorMap> block_;    ///< The arguments, aligned as a tensor map needs.
  std::vector<Address> mapped_;     ///< The address that each tensor map holds, or 0.
  std::vector<Launch> launches_;
  bool is_laid_out_ = false;
};

/// What `Call::resize` would say at all sizes from `low` to `high`, and at all lengths up to `max_length`.
struct Forecast {
  Forecast(const Plan& plan, const Module& module, std::int64_t low, std::int64_t high,
           std::int64_t max_length, std::int64_t alignment);

  bool is_possible = true;     ///< False if the plan can serve none of the sizes.
  bool is_certain = true;      ///< True if it can serve them all.
  double workspace_bytes = 0;  ///< At most. It may be infinite.
};

}  // namespace tilesmith_export
