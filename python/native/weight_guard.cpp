#include "python/native/weight_guard.hpp"

#include <fmt/format.h>

#include "core/compile/sources.hpp"

namespace tilesmith::python {

FileMap embedded_guard();

namespace {

using runtime::driver;

constexpr const char* kGuardEntry = "guard_weights";

}  // namespace

Program WeightGuard::program(int arch) {
  return {.sources = std::make_shared<const Sources>(pick_sources("weight_guard.cu", embedded_guard())),
          .entries = {kGuardEntry},
          .target = fmt::format("sm_{}", arch)};
}

WeightGuard::WeightGuard(const Binary& binary, int arch) : can_overlap_(arch >= 90) {
  runtime::check(driver()->load_module(module_.receiver(driver()->unload_module), binary.cubin.data()));
  runtime::check(driver()->get_function(&function_, module_.get(), kGuardEntry));
  runtime::check(driver()->allocate_pinned(alarm_.receiver(driver()->free_pinned), sizeof(int),
                                           runtime::kHostPortableAndMapped));
  *static_cast<int*>(alarm_.get()) = 0;
}

void WeightGuard::watch(const std::vector<runtime::Extent>& weights, runtime::Stream stream) {
  constexpr std::uint64_t kMost = guard::most_piece_bytes;
  std::vector<guard::Piece> pieces;
  for (const runtime::Extent& tensor : weights) {
    for (std::uint64_t at = 0; at < tensor.bytes; at += kMost) {
      const auto bytes = static_cast<unsigned>(std::min(kMost, tensor.bytes - at));
      // Neighbours take different turns, so that a change to a few columns shows at once.
      const unsigned turn = bytes == kMost ? pieces.size() % guard::slices_in_piece : 0;
      pieces.push_back({.address = tensor.start + at, .bytes = bytes, .turn = turn});
    }
  }
  const std::size_t size = pieces.size() * sizeof(guard::Piece);
  if (std::exchange(count_, pieces.size()) != pieces.size())
    runtime::check(driver()->allocate(pieces_.receiver(driver()->free), size));
  const void* const on_host = pieces.data();
  if (size > 0) runtime::check(driver()->copy(pieces_.get(), runtime::bits_of(on_host), size, stream));
  launch(guard::Task::store, {}, stream);
  runtime::check(driver()->synchronize_stream(stream));
  *static_cast<int*>(alarm_.get()) = 0;
}

void WeightGuard::check(bool reads_all, std::span<const runtime::Extent> outputs,
                        runtime::Stream stream) const {
  // Several launches must all find the same.
  const bool is_whole = reads_all || outputs.size() > guard::Outputs::most;
  const guard::Task task = is_whole ? guard::Task::check_all : guard::Task::check_a_slice;
  guard::Outputs some{};
  for (const runtime::Extent& output : outputs) {
    if (some.count == guard::Outputs::most) launch(task, std::exchange(some, {}), stream);
    some.addresses[some.count] = output.start;
    some.bytes[some.count++] = output.bytes;
  }
  launch(task, some, stream);
}

// A check with outputs follows the network, whose last kernel starts only after all that could write a
// weight.
void WeightGuard::launch(guard::Task task, guard::Outputs outputs, runtime::Stream stream) const {
  if (count_ == 0) return;
  const runtime::LaunchAttribute overlap{runtime::kLaunchOverlap, {1}};
  const unsigned blocks = (count_ - 1) / guard::pieces_in_block + 1;
  const runtime::LaunchConfig config{{blocks, 1, 1}, {32 * guard::pieces_in_block, 1, 1},        0, stream,
                                     &overlap,       can_overlap_ && outputs.count > 0 ? 1U : 0U};
  runtime::Address pieces = pieces_.get();
  unsigned count = count_;
  void* alarm = alarm_.get();
  void* arguments[] = {&pieces, &count, &task, &alarm, &outputs, nullptr};
  runtime::check(driver()->launch(&config, function_, arguments, nullptr));
}

}  // namespace tilesmith::python
