#include "core/kernel/device_info.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>

#include "core/base/lists.hpp"
#include "core/base/serialize.hpp"
#include "core/base/text.hpp"
#include "core/compile/toolkit.hpp"

namespace tilesmith {
namespace {

struct Architecture {
  int arch;
  const char* chip;
  int sms, threads_per_sm, shared_kb_per_sm, shared_kb_per_block, l2_mb;
  double f64, f32, tf32, f16, e4m3;  // Dense FLOPs for each SM and clock, with f32 sums.
};

constexpr std::array<Architecture, 7> kArchitectures{{
    {75, "TU104", 40, 1024, 64, 64, 4, 4, 128, 128, 1024, 1024},
    {80, "GA100", 108, 2048, 164, 163, 40, 128, 128, 1024, 2048, 2048},
    {86, "GA102", 84, 1536, 100, 99, 6, 4, 256, 512, 1024, 1024},
    {89, "AD102", 142, 1536, 100, 99, 96, 4, 256, 512, 1024, 2048},
    {90, "GH100", 132, 2048, 228, 227, 50, 256, 256, 2048, 4096, 8192},
    {100, "GB100", 148, 2048, 228, 227, 126, 128, 256, 4096, 8192, 16384},
    {120, "GB202", 170, 1536, 100, 99, 96, 4, 256, 512, 1024, 2048},
}};

const Architecture* find_architecture(int arch) {
  return find_in(kArchitectures, arch, &Architecture::arch);
}

/// The latest in the table that is no newer. But sm_87 has the shared memory of sm_80.
const Architecture& nearest_architecture(int arch) {
  const auto newer =
      std::ranges::upper_bound(kArchitectures, arch == 87 ? 80 : arch, {}, &Architecture::arch);
  return newer == kArchitectures.begin() ? *newer : newer[-1];
}

/// With sums in f32, a GeForce card's tensor cores run at half the rate of the same chip's other cards.
bool has_halved_tensor_rate(const DeviceInfo& device) {
  return device.name.find("GeForce") != std::string::npos;
}

}  // namespace

TILESMITH_JSON_FIELDS(DeviceInfo, name, target, arch, sms, threads_per_sm, shared_per_sm, shared_per_block,
                      l2_bytes, memory_bytes, clock_hz, bytes_per_second, driver_version, uuid)

std::string target_of(int arch) {
  return fmt::format("sm_{}{}", arch, arch >= 90 ? "a" : "");
}

DeviceInfo typical_device(const std::string& target) {
  std::vector<int> architectures = known_architectures();
  for (const Architecture& known : kArchitectures) add_once(architectures, known.arch);
  std::ranges::sort(architectures);
  std::erase_if(architectures, [](int arch) { return arch < kArchitectures.front().arch; });
  for (const int arch : architectures) {
    // A GPU is always tuned with all of its instructions, so sm_90 means sm_90a.
    const std::string spelling =
        target.starts_with("sm") || target.starts_with("SM") ? target : "sm_" + target;
    const auto is_spelt = [&](const char* suffix) {
      return fold_spelling(spelling) == fmt::format("sm{}{}", arch, suffix);
    };
    if (!is_spelt("") && !(arch >= 90 && is_spelt("a")) && !(arch >= 100 && is_spelt("f"))) continue;
    const Architecture& known = nearest_architecture(arch);
    return {.name = fmt::format("a typical {} GPU", target_of(arch)),
            .target = target_of(arch),
            .arch = arch,
            .sms = known.sms,
            .threads_per_sm = known.threads_per_sm,
            .shared_per_sm = std::int64_t{known.shared_kb_per_sm} << 10,
            .shared_per_block = std::int64_t{known.shared_kb_per_block} << 10,
            .l2_bytes = std::int64_t{known.l2_mb} << 20};
  }
  const auto targets = transformed(architectures, target_of);
  throw InputError(
      fmt::format("unknown architecture '{}'; use one of: {}", target, fmt::join(targets, ", ")));
}

std::string typical_chip(int arch) {
  return nearest_architecture(arch).chip;
}

std::optional<double> roofline_us(const DeviceInfo& device, double flops, double bytes,
                                  const std::string& precision) {
  if (device.bytes_per_second <= 0 || (flops <= 0 && bytes <= 0)) return std::nullopt;
  const double memory_us = bytes / device.bytes_per_second * 1e6;
  if (flops <= 0) return memory_us;
  const Architecture* known = find_architecture(device.arch);
  if (known == nullptr || device.clock_hz <= 0) return std::nullopt;
  double per_clock = precision == "f64"              ? known->f64
                     : precision == "f32"            ? known->f32
                     : precision.starts_with("tf32") ? known->tf32
                     : precision == "e4m3"           ? known->e4m3
                                                     : known->f16;
  if (precision != "f64" && precision != "f32" && has_halved_tensor_rate(device)) per_clock /= 2;
  if (precision == "tf32x3") per_clock = std::max(per_clock / 3, known->f32);
  return std::max(memory_us, flops / (per_clock * device.sms * device.clock_hz) * 1e6);
}

}  // namespace tilesmith
