#include "reports/export/ptx.hpp"

#include <fmt/format.h>

#include "core/kernel/lowering.hpp"

namespace tilesmith::exports {
namespace {

constexpr int kOldestFallbackArch = 80;

/// A file that holds this word vouches for each of its branches on the architecture, from 8.0 on.
constexpr const char* kVouchesForArchs = "TILESMITH_ANY_ARCH";

bool mentions(const Program& program, std::initializer_list<const char*> words,
              const char* excuse = nullptr) {
  return std::ranges::any_of(program.sources->files, [&](const auto& file) {
    const auto is_there = [&file](const char* word) { return file.second.find(word) != std::string::npos; };
    return !file.first.starts_with(kStandardPrefix) && std::ranges::any_of(words, is_there) &&
           (excuse == nullptr || !is_there(excuse));
  });
}

/// For an older architecture, such a source may give other code than was verified, or none.
bool asks_for_arch(const Program& program, const char* excuse = nullptr) {
  return mentions(program, {"__CUDA_ARCH", "__CUDA_MINIMUM_ARCH", "NV_IF_", "NV_DISPATCH_TARGET"}, excuse);
}

/// The same for any PTX, which lacks the features of a target such as sm_90a.
bool asks_for_features(const Program& program) {
  return std::isalpha(program.target.back()) != 0 &&
         mentions(program, {"__CUDA_ARCH_FEAT", "__CUDA_ARCH_SPECIFIC", "__CUDA_ARCH_FAMILY",
                            "__CUDA_ARCH_HAS_FEATURE", "NV_HAS_FEATURE"});
}

bool may_target(const Layer& layer, const Kernel& kernel, int arch, int tuned_arch) {
  if (kernel.is_fallback && !kernel.is_portable) {
    // It may be compiled without its wait, since the runtime then lets none of its launches overlap.
    const int oldest = asks_for_arch(kernel.program, kVouchesForArchs) ? tuned_arch : kOldestFallbackArch;
    return arch == std::min(oldest, tuned_arch) && !asks_for_features(kernel.program);
  }
  const bool has_portable = std::ranges::any_of(layer.kernels, &Kernel::is_portable);
  if ((has_portable && !kernel.is_portable) || arch > tuned_arch || asks_for_features(kernel.program))
    return false;
  // For an older GPU, a kernel that overlaps would be compiled without its wait.
  return arch == tuned_arch || (has_portable && !asks_for_arch(kernel.program) &&
                                std::ranges::none_of(kernel.plan.all_launches(), &Launch::overlap));
}

}  // namespace

void add_ptx(const std::vector<Layer*>& layers, int arch, CompilePool& pool) {
  for (const int target : {kOldestArch, kOldestFallbackArch, arch}) {
    std::vector<std::tuple<Layer*, std::size_t, std::shared_future<Compiled>>> compiles;
    for (Layer* layer : layers) {
      for (std::size_t place = 0; place < layer->kernels.size(); ++place) {
        const Kernel& kernel = layer->kernels[place];
        if (kernel.ptx || !may_target(*layer, kernel, target, arch)) continue;
        Program program = kernel.program;
        program.target = fmt::format("compute_{}", target);
        compiles.emplace_back(layer, place, pool.submit(program));
      }
    }
    for (const auto& [layer, place, compiled] : compiles) {
      Kernel& kernel = layer->kernels[place];
      kernel.ptx = compiled.get().binary;
      kernel.ptx_arch = target;
      if (kernel.ptx) layer->info.kernels[place].ptx = image_of(kernel.plan, *kernel.ptx, target);
    }
  }
}

}  // namespace tilesmith::exports
