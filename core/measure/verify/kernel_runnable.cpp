#include "core/measure/verify/runnable.hpp"

#include "core/base/lists.hpp"
#include "core/measure/verify/combination.hpp"

namespace tilesmith {
namespace {

class KernelRunnable final : public Runnable {
 public:
  KernelRunnable(const Inspector& inspector, Plan plan, const Binary& binary, std::size_t sets)
      : inspector_(inspector), loaded_(std::move(plan), binary) {
    // Packed weights rotate with the sets, as the weights do. An application has one workspace too.
    for (const Buffer& buffer : loaded_.plan().buffers) {
      if (!is_scratch(buffer.role) && !buffer.combination) continue;
      const GuardedBuffer& made =
          scratch_.emplace_back(inspector, buffer, buffer.role == Role::workspace ? 1 : sets);
      inspector.poison(buffer, made.address(0));
    }
  }

  void prepare(const BufferSet& buffers, std::size_t set) override {
    for (const GuardedBuffer& scratch : scratch_) {
      if (scratch.buffer().role == Role::packed) inspector_.poison(scratch.buffer(), scratch.address(set));
    }
    loaded_.prepare(with_scratch(buffers, set), inspector_.context().stream());
  }

  void enqueue(const BufferSet& buffers, std::size_t set) override {
    loaded_.enqueue(with_scratch(buffers, set), inspector_.context().stream());
  }

  void check_guards() const override {
    for (const GuardedBuffer& scratch : scratch_) scratch.check_guards();
  }

  void reset_own_outputs() override {
    for (const GuardedBuffer& own : scratch_) {
      if (own.buffer().role == Role::out) inspector_.poison(own.buffer(), own.address(0));
      if (own.buffer().role == Role::inout) inspector_.fill(own.buffer(), own.address(0));
    }
  }

  void misalign_own_output(const std::string& name, std::int64_t alignment) override {
    for (GuardedBuffer& own : scratch_) {
      if (own.buffer().name == name)
        own.shift(alignment > 0 ? std::max(alignment, size_of(own.buffer().type)) : 0);
    }
  }

  std::map<std::string, double> combine_own_outputs(const BufferSet& buffers,
                                                    const InputSet& inputs) const override {
    std::map<std::string, double> scales;
    for (const GuardedBuffer& own : scratch_) {
      const Buffer& parts = own.buffer();
      if (!parts.combination) continue;
      std::string bytes(parts.bytes(), '\0');
      if (!bytes.empty()) inspector_.context().download(bytes.data(), own.address(0), parts.bytes());
      const Combined whole = combine(parts, bytes, inputs);
      inspector_.context().upload(find_in(buffers, parts.name, &BufferSet::value_type::first)->second,
                                  whole.bytes);
      scales[parts.name] = whole.scale;
    }
    return scales;
  }

  void pass_scalars(const std::map<std::string, double>& values) override { loaded_.pass_scalars(values); }

  void enqueue_on_late_buffers(const BufferSet& buffers) override {
    const BufferSet all = with_scratch(buffers, 0);
    std::vector<inspector::Span> late;
    for (const auto& [name, address] : all) {
      const Buffer* buffer = loaded_.plan().find_buffer(name);
      // Nothing writes the weights, nor the inputs once a launch has begun without overlap.
      if (buffer == nullptr || buffer->weights || buffer->role == Role::packed) continue;
      if (buffer->role == Role::in && !loaded_.plan().launches.front().overlap) continue;
      late.push_back({address, static_cast<inspector::Count>(buffer->bytes())});
    }
    const DeviceMemory table = allocate(static_cast<std::int64_t>(late.size() * sizeof late[0]));
    loaded_.enqueue(all, inspector_.context().stream(), [&] { inspector_.deliver_late(late, table.get()); });
    inspector_.context().synchronize();
  }

  std::size_t launch_count() const override { return loaded_.launch_count(); }

 private:
  BufferSet with_scratch(const BufferSet& buffers, std::size_t set) const {
    BufferSet all;
    for (const GuardedBuffer& scratch : scratch_)
      all.emplace_back(scratch.buffer().name, scratch.address(set));
    for (const auto& buffer : buffers) {
      if (!contains(all, buffer.first, &BufferSet::value_type::first)) all.push_back(buffer);
    }
    return all;
  }

  const Inspector& inspector_;
  LoadedPlan loaded_;
  std::vector<GuardedBuffer> scratch_;  ///< And the outputs whose shapes are its own.
};

}  // namespace

std::unique_ptr<Runnable> make_kernel_runnable(const Inspector& inspector, const Plan& plan,
                                               const Binary& binary, std::size_t sets) {
  return std::make_unique<KernelRunnable>(inspector, plan, binary, sets);
}

}  // namespace tilesmith
