#include "core/measure/network/tensor_kernels.hpp"

#include <algorithm>

namespace tilesmith {
namespace {

inspector::Span elements_at(CUdeviceptr address, std::int64_t count, DataType type) {
  return {address, static_cast<inspector::Count>(count), static_cast<inspector::Type>(type)};
}

}  // namespace

TensorKernels::TensorKernels(const Context& context, const Binary& binary)
    : context_(context), sums_(allocate(sizeof(inspector::ErrorSums))) {
  TILESMITH_CU(ModuleLoadData, module_.receiver(), binary.cubin.data());
}

void TensorKernels::launch(const char* name, std::uint64_t count, std::array<void*, 3> arguments) const {
  constexpr unsigned kBlockThreads = 256, kBlocksPerSm = 4;
  CUfunction function = nullptr;
  TILESMITH_CU(ModuleGetFunction, &function, module_.get(), name);
  const auto blocks = static_cast<unsigned>(
      std::min<std::uint64_t>(count / kBlockThreads + 1, std::uint64_t{kBlocksPerSm} * context_.info().sms));
  const CUlaunchConfig config{blocks, 1, 1, kBlockThreads, 1, 1, 0, context_.stream(), nullptr, 0};
  TILESMITH_CU(LaunchKernelEx, &config, function, arguments.data(), nullptr);
}

DrawnTensor TensorKernels::convert(const DrawnTensor& from, DataType type,
                                   inspector::Coarsening coarsening) const {
  DrawnTensor made(type, from.count, from.draws);
  for (std::int64_t draw = 0; draw < from.draws; ++draw) {
    inspector::Span target = elements_at(made.address(draw), from.count, type);
    inspector::Span source = elements_at(from.address(draw), from.count, from.type);
    launch("convert_elements", from.count, {&target, &source, &coarsening});
  }
  return made;
}

void TensorKernels::add_errors(DataType type, CUdeviceptr found, const DrawnTensor& exact, std::int64_t draw,
                               inspector::ErrorSums& sums) const {
  inspector::Span ours = elements_at(found, exact.count, type);
  inspector::Span theirs = elements_at(exact.address(draw), exact.count, exact.type);
  CUdeviceptr total = sums_.get();
  context_.upload(total, {reinterpret_cast<const char*>(&sums), sizeof sums});
  launch("sum_errors", exact.count, {&ours, &theirs, &total});
  context_.download(&sums, total, sizeof sums);
}

}  // namespace tilesmith
