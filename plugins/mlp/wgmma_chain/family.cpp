#include <fmt/format.h>

#include <array>
#include <map>
#include <tuple>

#include "plugins/common/layer.hpp"
#include "plugins/common/spaces/hopper/space.hpp"
#include "plugins/mlp/problem.hpp"
#include "plugins/mlp/wgmma_chain/tilings.hpp"

namespace tilesmith::plugin::mlp {
namespace {

/// Inputs, outputs, and whether it is the last.
using LayerShape = std::tuple<std::int64_t, std::int64_t, bool>;

/// How many tilings each shape offers, for 1, 2, ... shapes. More shapes than these take too long to compile.
constexpr std::array<std::size_t, 8> tilings_by_shape_count = {12, 8, 6, 4, 4, 3, 3, 3};

class WgmmaChain {
 public:
  explicit WgmmaChain(const Problem& problem) : p_(problem) {}

  std::optional<Family> describe() {
    family_ = {.name = "wgmma_chain",
               // Each block of an SM loses 1 KB to the system.
               .let = {{"shared_budget", "(device_shared_memory + 1024) // BLOCKS_PER_SM - 1024"}},
               .constraints = {{"device_arch == 90", "only Hopper has wgmma"}},
               .valid_when = {{"alignment >= 16", "TMA needs it"}},
               .scratch = {null_pointer("no_weights"), {.name = "no_bytes", .type = "u32", .value = 0}}};
    if (!choose_tilings()) return std::nullopt;
    if (!reads_x(0)) add_padding_of_x();
    for (std::size_t layer = 0; layer < p_.layers(); ++layer) add_sliced_weights(layer);
    for (std::size_t layer = 0; layer < p_.layers(); ++layer) add_layer(layer, tilings_.at(shape_of(layer)));
    add_space();
    add_starts();
    return family_;
  }

 private:
  std::int64_t line_terms() const { return 128 / size_of(p_.dtype); }
  std::int64_t padded(std::int64_t width) const { return round_up(width, line_terms()); }
  std::int64_t weight_count(std::size_t layer) const {
    return padded(p_.widths[layer]) * p_.widths[layer + 1] * product_of(layer).lines_of_b();
  }

  /// With two, a layer can start beside the one before it. For many rows, that only unbalances the SMs.
  Sizes blocks_per_sm() const { return p_.layers() > 1 && p_.batch <= 32 ? Sizes{1, 2} : Sizes{1}; }

  /// About what memory delivers between two launches, if a quarter of L2 holds it.
  std::int64_t lookahead_mib() const { return std::clamp<std::int64_t>(p_.gpu.l2_bytes / 4 >> 20, 1, 8); }

  /// TMA needs rows of a multiple of 16 bytes.
  bool reads_x(std::size_t layer) const { return layer == 0 && p_.widths[0] * size_of(p_.dtype) % 16 == 0; }

  hopper::Product product_of(std::size_t layer) const {
    hopper::Product product{p_.matmul(layer)};
    if (!p_.is_last(layer)) product.n = padded(product.n);
    product.a.is_padded = !reads_x(layer);
    product.b.is_padded = true;
    product.c_has_three_axes = !p_.is_last(layer);
    product.preloads_b = true;
    return product;
  }

  LayerShape shape_of(std::size_t layer) const {
    return {p_.widths[layer], p_.widths[layer + 1], p_.is_last(layer)};
  }

  bool choose_tilings() {
    std::map<LayerShape, std::size_t> first_layers;
    for (std::size_t layer = 0; layer < p_.layers(); ++layer)
      first_layers.try_emplace(shape_of(layer), layer);
    if (first_layers.size() > tilings_by_shape_count.size()) return false;
    for (const auto& [shape, layer] : first_layers) {
      const Tilings tilings(product_of(layer), p_.gpu, layer,
                            tilings_by_shape_count[first_layers.size() - 1]);
      if (tilings.parameter().values.empty()) return false;
      tilings_.emplace(shape, tilings);
    }
    return true;
  }

  std::string add_scratch(const Argument& argument) {
    if (std::ranges::count(family_.scratch, argument.name, &Argument::name) == 0)
      family_.scratch.push_back(argument);
    return argument.name;
  }

  /// The workspace for a layer's inputs. A tensor map has the pitch of its buffer, so each pitch has its own
  /// two.
  std::string inputs_of(std::size_t layer) {
    const std::int64_t pitch = padded(p_.widths[layer]);
    return add_scratch({.name = fmt::format("hidden{}_{}", layer % 2, pitch),
                        .type = storage_of(p_.dtype),
                        .shape = {1, "batch", pitch},
                        .role = "workspace"});
  }

  void add_padding_of_x() {
    const std::string blocks = fmt::format("ceil_div(batch, 64) * {}", ceil_div(p_.widths[0], line_terms()));
    family_.valid_when.push_back({blocks + " < 2**31", "the blocks that pad x are numbered along x alone"});
    family_.launches.push_back({.entry = fmt::format("mlp_pad_inputs<{}>", p_.widths[0]),
                                .grid = {blocks},
                                .block = {256},
                                .args = {"batch", "x", inputs_of(0)},
                                .overlap = p_.overlap});
  }

  void add_sliced_weights(std::size_t layer) {
    const std::int64_t slices = ceil_div(p_.widths[layer], line_terms()) * product_of(layer).lines_of_b();
    const std::string sliced = add_scratch({.name = fmt::format("sliced{}", layer),
                                            .type = storage_of(p_.dtype),
                                            .shape = {slices, p_.widths[layer + 1], line_terms()},
                                            .role = "packed"});
    family_.prepare.push_back(
        strided_launch(fmt::format("mlp_slice_weights<{}, {}>", p_.widths[layer], p_.widths[layer + 1]),
                       std::to_string(weight_count(layer)), {fmt::format("w{}", layer), sliced}));
  }

  void add_layer(std::size_t layer, const Tilings& tilings) {
    const auto numbered = [layer](const char* name) { return fmt::format("{}{}", name, layer); };
    const auto add_map = [&](const char* name, const TensorMap& map) {
      return add_scratch({.name = numbered(name), .tensor_map = tilings.scoped(map)});
    };
    const hopper::Product product = product_of(layer);
    TensorMap inputs = hopper::map_of_a(product, reads_x(layer) ? "x" : inputs_of(layer));
    if (reads_x(layer)) inputs.box.erase(inputs.box.begin());

    std::vector<std::string> args = {"batch",
                                     add_map("input_map", inputs),
                                     add_map("weight_map", hopper::map_of_b(product, numbered("sliced"))),
                                     inputs.buffer,
                                     numbered(product.has_pairs() ? "w" : "sliced"),
                                     p_.finish_argument(layer)};
    if (p_.is_last(layer)) {
      const bool stages = hopper::options_of(product).can_stage_operand;
      family_.macros.emplace_back("has_map_of_operand", stages);
      const auto add_operand_map = [&] {
        TensorMap operand = hopper::map_of_c(p_.epilogue.staged_name());
        operand.box.erase(operand.box.begin());
        return add_map("operand_map", operand);
      };
      append(args, {"y", stages ? add_operand_map() : "y", "no_weights", "no_bytes"});
    } else {
      const std::string outputs = inputs_of(layer + 1);
      const std::string bytes =
          fmt::format("min(LOOKAHEAD * 2**20, {})", weight_count(layer + 1) * size_of(p_.dtype));
      append(args,
             {outputs, add_map("output_map", hopper::map_of_c(outputs)), fmt::format("sliced{}", layer + 1),
              add_scratch({.name = numbered("next_bytes"), .type = "u32", .value = bytes})});
    }
    const std::string entry = fmt::format(
        "mlp_wgmma_chain<Layer<{}, {}, From::{}, To::{}>, Tiling{}>", p_.widths[layer], p_.widths[layer + 1],
        reads_x(layer) ? "x" : "workspace", p_.is_last(layer) ? "y" : "workspace", tilings.suffix());
    family_.launches.push_back(
        tilings.scoped(hopper::product_launch(entry, args, p_.overlap || !family_.launches.empty())));
  }

  void add_space() {
    std::string definitions;
    for (std::size_t layer = 0; layer < p_.layers(); ++layer) {
      const Tilings& tilings = tilings_.at(shape_of(layer));
      if (std::ranges::count(family_.params, tilings.parameter().name, &Param::name) > 0) continue;
      tilings.add_to(family_);
      definitions += fmt::format("DEFINE_TILING({})", tilings.suffix());
    }
    family_.macros.emplace_back("tilings", "'" + definitions + "'");
    append(family_.params, {param("BLOCKS_PER_SM", blocks_per_sm()),
                            param("LOOKAHEAD", p_.layers() > 1 ? Sizes{0, lookahead_mib()} : Sizes{0})});
  }

  /// The layers' times nearly add up, so a start tries another tiling of every layer at once.
  void add_starts() {
    const Sizes blocks = blocks_per_sm();
    for (std::size_t i = 0; i < 6; ++i) {
      Table start = {{"BLOCKS_PER_SM", blocks[i % blocks.size()]},
                     {"LOOKAHEAD", p_.layers() > 1 && p_.batch > 64 ? lookahead_mib() : 0}};
      for (const auto& [shape, tilings] : tilings_) {
        const auto& [name, values] = tilings.parameter();
        start.emplace_back(name, values[i / blocks.size() % values.size()]);
      }
      if (std::ranges::count(family_.start, start) == 0) family_.start.push_back(start);
    }
  }

  const Problem& p_;
  Family family_;
  std::map<LayerShape, Tilings> tilings_;
};

}  // namespace

std::optional<Family> wgmma_chain_family(const Problem& problem) {
  constexpr std::size_t most_layers = 128;  // Each adds arguments, and thousands take seconds to read.
  if (!problem.on_tensor_cores || problem.layers() > most_layers) return std::nullopt;
  return WgmmaChain(problem).describe();
}

}  // namespace tilesmith::plugin::mlp
