#include <fmt/format.h>

#include <algorithm>
#include <span>

#include "core/device/tensor_map.hpp"
#include "core/measure/runnable.hpp"

namespace tilesmith {
namespace {

class KernelRunnable final : public Runnable {
 public:
  KernelRunnable(const Inspector& inspector, Plan plan, const Binary& binary, std::size_t sets)
      : inspector_(inspector), plan_(std::move(plan)) {
    TILESMITH_CU(ModuleLoadData, module_.receiver(), binary.cubin.data());
    std::map<std::string, std::int64_t> most_shared;
    for (const Launch* launch : plan_.all_launches()) {
      CUfunction& function = functions_[launch->entry];
      TILESMITH_CU(ModuleGetFunction, &function, module_.get(),
                   binary.kernels.at(launch->entry).symbol.c_str());
      most_shared[launch->entry] = std::max(most_shared[launch->entry], launch->shared_memory);
    }
    for (const auto& [entry, bytes] : most_shared) {
      if (bytes == 0) continue;
      TILESMITH_CU(FuncSetAttribute, functions_[entry], CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                   static_cast<int>(bytes));
    }
    // Packed weights rotate with the sets, as the weights do. An application has one workspace too.
    for (const Buffer& buffer : plan_.buffers) {
      if (!buffer.constant.empty()) find_constant(buffer, binary);
      if (!is_scratch(buffer.role)) continue;
      const GuardedBuffer& made =
          scratch_.emplace_back(inspector, buffer, buffer.role == Role::packed ? sets : 1);
      inspector.poison(buffer, made.address(0));
    }
  }

  void prepare(const BufferSet& buffers, std::size_t set) override {
    for (const GuardedBuffer& scratch : scratch_) {
      if (scratch.buffer().role == Role::packed) inspector_.poison(scratch.buffer(), scratch.address(set));
    }
    for (const auto& [buffer, address] : constants_)
      inspector_.context().copy(address, address_of(buffer->name, buffers, set), buffer->bytes());
    for (const Launch& step : plan_.prepare) launch(step, buffers, set);
  }

  void enqueue(const BufferSet& buffers, std::size_t set) override {
    for (const GuardedBuffer& scratch : scratch_) {
      if (scratch.buffer().fill == Fill::zeros)
        inspector_.context().set_bytes(scratch.address(set), 0, scratch.buffer().bytes());
    }
    for (const Launch& step : plan_.launches) launch(step, buffers, set);
  }

  void check_guards() const override {
    for (const GuardedBuffer& scratch : scratch_) scratch.check_guards();
  }

  std::size_t launch_count() const override { return plan_.launches.size(); }

 private:
  void find_constant(const Buffer& buffer, const Binary& binary) {
    CUdeviceptr address = 0;
    std::size_t bytes = 0;
    TILESMITH_CU(ModuleGetGlobal, &address, &bytes, module_.get(),
                 binary.symbols.at(buffer.constant).c_str());
    if (static_cast<std::size_t>(buffer.bytes()) > bytes) {
      throw Error(fmt::format("{} holds {} bytes, but `args` gives '{}', which has {}", buffer.constant,
                              bytes, buffer.name, buffer.bytes()));
    }
    constants_.emplace_back(&buffer, address);
  }

  CUdeviceptr address_of(const std::string& name, const BufferSet& buffers, std::size_t set) const {
    for (const GuardedBuffer& scratch : scratch_) {
      if (scratch.buffer().name == name) return scratch.address(set);
    }
    for (const auto& [known, address] : buffers) {
      if (known == name) return address;
    }
    throw Error(fmt::format("the problem has no buffer '{}'", name));
  }

  using Bytes = std::vector<std::byte>;

  Bytes encode(const LaunchArgument& arg, const BufferSet& buffers, std::size_t set) const {
    const auto bytes_of = [](const auto& value) {
      const auto view = std::as_bytes(std::span(&value, 1));
      return Bytes(view.begin(), view.end());
    };
    if (arg.bits) return bytes_of(*arg.bits);
    if (arg.map) return bytes_of(encode_tensor_map(*arg.map, arg.type, address_of(arg.name, buffers, set)));
    if (arg.fields.empty()) return bytes_of(address_of(arg.name, buffers, set));
    const std::vector<std::int64_t> layout = arg.layout();
    Bytes whole(layout.back());
    for (std::size_t i = 0; i < arg.fields.size(); ++i)
      std::copy_n(encode(arg.fields[i], buffers, set).begin(), arg.fields[i].bytes(),
                  whole.begin() + layout[i]);
    return whole;
  }

  void launch(const Launch& step, const BufferSet& buffers, std::size_t set) const {
    std::vector<Bytes> values(step.args.size());
    std::vector<void*> pointers(step.args.size());
    for (std::size_t i = 0; i < values.size(); ++i)
      pointers[i] = (values[i] = encode(step.args[i], buffers, set)).data();
    const auto side = [](std::int64_t size) { return static_cast<unsigned>(size); };
    std::vector<CUlaunchAttribute> attributes;
    if (step.cluster != Extent{1, 1, 1}) {
      attributes.push_back({.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION});
      attributes.back().value.clusterDim = {side(step.cluster[0]), side(step.cluster[1]),
                                            side(step.cluster[2])};
    }
    if (step.overlap) {
      attributes.push_back({.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION});
      attributes.back().value.programmaticStreamSerializationAllowed = 1;
    }
    const CUlaunchConfig config{.gridDimX = side(step.grid[0]),
                                .gridDimY = side(step.grid[1]),
                                .gridDimZ = side(step.grid[2]),
                                .blockDimX = side(step.block[0]),
                                .blockDimY = side(step.block[1]),
                                .blockDimZ = side(step.block[2]),
                                .sharedMemBytes = side(step.shared_memory),
                                .hStream = inspector_.context().stream(),
                                .attrs = attributes.data(),
                                .numAttrs = static_cast<unsigned>(attributes.size())};
    TILESMITH_CU(LaunchKernelEx, &config, functions_.at(step.entry), pointers.data(), nullptr);
  }

  const Inspector& inspector_;
  Plan plan_;
  Module module_;
  std::map<std::string, CUfunction> functions_;
  std::vector<GuardedBuffer> scratch_;
  std::vector<std::pair<const Buffer*, CUdeviceptr>> constants_;
};

}  // namespace

std::unique_ptr<Runnable> make_kernel_runnable(const Inspector& inspector, const Plan& plan,
                                               const Binary& binary, std::size_t sets) {
  return std::make_unique<KernelRunnable>(inspector, plan, binary, sets);
}

}  // namespace tilesmith
