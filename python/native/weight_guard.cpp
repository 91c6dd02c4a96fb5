#include "python/native/weight_guard.hpp"

#include <fmt/format.h>

#include "core/compile/sources.hpp"

namespace tilesmith::python {

FileMap embedded_guard();

namespace {

using runtime::driver;

constexpr const char* kGuardEntry = "guard_weights";
constexpr std::uint64_t kSamplesOfTensor = 8, kSampleBytes = 128, kWholePieceBytes = 16384;
/// Whole checks read this much at most, which is a few percent of a GPU's bandwidth.
constexpr double kWholeBytesPerSecond = 4e10;

void add_pieces(std::vector<guard::Piece>& pieces, const runtime::Extent& tensor, std::uint64_t bytes,
                std::uint64_t pitch) {
  for (std::uint64_t at = 0; at < tensor.bytes; at += pitch)
    pieces.push_back({tensor.start + at, static_cast<unsigned>(std::min(bytes, tensor.bytes - at))});
}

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
  std::vector<guard::Piece> pieces;
  double bytes = 0;
  for (const runtime::Extent& tensor : weights) {
    // An odd number of samples apart, so that they fall in different columns.
    add_pieces(pieces, tensor, kSampleBytes,
               (tensor.bytes / kSampleBytes / kSamplesOfTensor | 1) * kSampleBytes);
    bytes += static_cast<double>(tensor.bytes);
  }
  samples_ = pieces.size();
  for (const runtime::Extent& tensor : weights)
    add_pieces(pieces, tensor, kWholePieceBytes, kWholePieceBytes);
  whole_interval_ = std::chrono::duration<double>(bytes / kWholeBytesPerSecond);

  const std::size_t size = pieces.size() * sizeof(guard::Piece);
  if (std::exchange(all_, pieces.size()) != pieces.size())
    runtime::check(driver()->allocate(pieces_.receiver(driver()->free), size));
  const void* const on_host = pieces.data();
  if (size > 0) runtime::check(driver()->copy(pieces_.get(), runtime::bits_of(on_host), size, stream));
  launch(0, all_, nullptr, {}, stream);
  runtime::check(driver()->synchronize_stream(stream));
  *static_cast<int*>(alarm_.get()) = 0;
}

void WeightGuard::check(const guard::Outputs& outputs, bool is_captured, runtime::Stream stream) {
  const auto now = std::chrono::steady_clock::now();
  if (is_captured || now - last_whole_ < whole_interval_)
    return launch(0, samples_, alarm_.get(), outputs, stream);
  last_whole_ = now;
  launch(samples_, all_ - samples_, alarm_.get(), outputs, stream);
}

// A check with outputs follows the network, whose last kernel starts only after all that could write a
// weight.
void WeightGuard::launch(std::size_t first, std::size_t count, void* alarm, guard::Outputs outputs,
                         runtime::Stream stream) const {
  if (count == 0) return;
  const runtime::LaunchAttribute overlap{runtime::kLaunchOverlap, {1}};
  const auto blocks = static_cast<unsigned>((count - 1) / guard::pieces_in_block + 1);
  const runtime::LaunchConfig config{{blocks, 1, 1}, {32 * guard::pieces_in_block, 1, 1},        0, stream,
                                     &overlap,       can_overlap_ && outputs.count > 0 ? 1U : 0U};
  runtime::Address pieces = pieces_.get() + first * sizeof(guard::Piece);
  int pieces_count = static_cast<int>(count);
  void* arguments[] = {&pieces, &pieces_count, &alarm, &outputs, nullptr};
  runtime::check(driver()->launch(&config, function_, arguments, nullptr));
}

}  // namespace tilesmith::python
