#include "core/measure/verify/inspector.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "core/base/digest.hpp"
#include "core/base/npy.hpp"

namespace tilesmith {
namespace {

static_assert(static_cast<int>(inspector::Type::boolean) == static_cast<int>(DataType::boolean));

inspector::Span span_of(const Buffer& buffer, CUdeviceptr address) {
  return {address, static_cast<inspector::Count>(buffer.count()), static_cast<inspector::Type>(buffer.type)};
}

std::optional<Mismatch> mismatch_of(const inspector::Mismatches& found) {
  if (found.count == 0) return std::nullopt;
  return Mismatch{found.count, ~found.first_inverted};
}

constexpr unsigned kThreads = 256;

}  // namespace

Inspector::Inspector(const Context& context, const Binary& binary, std::int64_t guard_bytes)
    : context_(context), guard_bytes_(guard_bytes), result_(allocate(sizeof(inspector::Summary))) {
  TILESMITH_CU(ModuleLoadData, module_.receiver(), binary.cubin.data());
}

template <class... Args>
void Inspector::launch(const char* name, std::uint64_t count, Args... args) const {
  constexpr unsigned kBlocksPerSm = 8;
  CUfunction function = nullptr;
  TILESMITH_CU(ModuleGetFunction, &function, module_.get(), name);
  const auto blocks = static_cast<unsigned>(
      std::min<std::uint64_t>(count / kThreads + 1, std::uint64_t{kBlocksPerSm} * context_.info().sms));
  const CUlaunchConfig config{blocks, 1, 1, kThreads, 1, 1, 0, context_.stream(), nullptr, 0};
  std::array<void*, sizeof...(Args)> pointers{&args...};
  TILESMITH_CU(LaunchKernelEx, &config, function, pointers.data(), nullptr);
}

template <class Result, class... Args>
Result Inspector::gather(const char* name, std::uint64_t count, Args... args) const {
  static_assert(sizeof(Result) <= sizeof(inspector::Summary));
  Result result{};
  context_.set_bytes(result_.get(), 0, sizeof result);
  launch(name, count, args..., result_.get());
  context_.download(&result, result_.get(), sizeof result);
  return result;
}

void Inspector::fill_as(inspector::Pattern pattern, const Buffer& buffer, CUdeviceptr address,
                        const Filling& filling, double nudge) const {
  const inspector::FillRecipe recipe{
      .pattern = pattern,
      .seed = std::stoull(digest(buffer.name).substr(0, 16), nullptr, 16) + filling.seed,
      .low = filling.low,
      .high = filling.high,
      .density = filling.density.value_or(1),
      .columns = static_cast<inspector::Count>(buffer.shape.empty() ? 1 : buffer.shape.back()),
      .diagonals = static_cast<inspector::Count>(filling.diagonals),
      .balanced = filling.balanced,
      .nudge = nudge};
  launch("fill_buffer", buffer.count(), span_of(buffer, address), recipe);
}

void Inspector::fill(const Buffer& buffer, CUdeviceptr address) const {
  using enum inspector::Pattern;
  fill_as(buffer.fill == Fill::zeros  ? zeros
          : buffer.fill == Fill::iota ? iota
                                      : uniform,
          buffer, address, {buffer.low, buffer.high}, 0);
}

void Inspector::fill(const Buffer& buffer, CUdeviceptr address, const Filling& filling, double nudge) const {
  using enum inspector::Pattern;
  fill_as(filling.density ? two_values : uniform, buffer, address, filling, nudge);
}

std::size_t Inspector::load(const ArrayFile& file, CUdeviceptr address, std::size_t most_bytes) const {
  std::string elements = read_npy(file.path, file.type);
  if (file_digest(file.path) != file.digest)
    throw Error(file.path + " has changed during the run; run it again");
  elements.resize(std::min(elements.size(), most_bytes));
  context_.upload(address, elements);
  return elements.size();
}

void Inspector::poison(const Buffer& buffer, CUdeviceptr address) const {
  context_.set_bytes(address, is_floating(buffer.type) ? inspector::kFloatPoison : inspector::kIntegerPoison,
                     buffer.bytes());
}

inspector::Summary Inspector::summarize(const Buffer& expected, CUdeviceptr address,
                                        DataType output_type) const {
  const auto [least, most] = limits_of(output_type);
  return gather<inspector::Summary>("summarize_expected", expected.count(), span_of(expected, address), least,
                                    most);
}

std::optional<Mismatch> Inspector::compare(const Buffer& output, CUdeviceptr address, const Buffer& expected,
                                           CUdeviceptr expected_address,
                                           const inspector::Limit& limit) const {
  return mismatch_of(gather<inspector::Mismatches>("compare_output", output.count(), span_of(output, address),
                                                   span_of(expected, expected_address), limit));
}

std::optional<Mismatch> Inspector::compare_bits(const Buffer& buffer, CUdeviceptr address,
                                                CUdeviceptr original) const {
  return mismatch_of(
      gather<inspector::Mismatches>("compare_words", buffer.count(), span_of(buffer, address), original, 0U));
}

std::optional<Mismatch> Inspector::compare_pattern(CUdeviceptr address, std::int64_t bytes,
                                                   std::uint16_t pattern) const {
  const inspector::Span span{address, static_cast<inspector::Count>(bytes), inspector::Type::u8};
  return mismatch_of(
      gather<inspector::Mismatches>("compare_words", bytes, span, CUdeviceptr{0}, unsigned{pattern}));
}

void Inspector::deliver_late(const std::vector<inspector::Span>& buffers, CUdeviceptr table) const {
  constexpr long long kDelayCycles = 1'000'000;  // Long enough for a busy host to launch the next kernel.
  context_.upload(table, {reinterpret_cast<const char*>(buffers.data()), buffers.size() * sizeof buffers[0]});
  // Half of the SMs stay empty, so that the next kernel finds room whatever its blocks need.
  const std::uint64_t threads = std::uint64_t{kThreads} * (context_.info().sms / 2);
  for (const long long delay : {0LL, kDelayCycles})
    launch("invert_late", threads, table, inspector::Count{buffers.size()}, delay);
}

void Inspector::launch_empty_kernel() const {
  launch("do_nothing", 0);
}

std::optional<double> Inspector::element(const Buffer& buffer, CUdeviceptr address,
                                         std::uint64_t index) const {
  const auto [value, poisoned] =
      gather<std::array<double, 2>>("read_element", 0, span_of(buffer, address), index);
  return poisoned != 0 ? std::nullopt : std::optional(value);
}

std::string Inspector::element_text(const Buffer& buffer, CUdeviceptr address, std::uint64_t index) const {
  const std::optional<double> value = element(buffer, address, index);
  return value ? fmt::format("{:.8g}", *value) : "unwritten";
}

}  // namespace tilesmith
