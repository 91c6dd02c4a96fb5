#include <fmt/format.h>

#include "plugins/common/layer.hpp"
#include "plugins/common/spaces/hopper/space.hpp"
#include "plugins/common/spaces/hopper/starts.hpp"
#include "plugins/gemm/launches.hpp"

namespace tilesmith::plugin::gemm {
namespace hopper {
namespace {

using namespace plugin::hopper;

/// TMA needs rows of a multiple of 16 bytes, and wgmma transposes only 16-bit types. Any other operand is
/// repacked into a padded copy.
Reading reading_of(const Problem& p, std::int64_t rows, bool stored_k_major) {
  const bool is_repacked = (stored_k_major ? p.k : rows) * size_of(p.dtype) % 16 != 0 ||
                           (!stored_k_major && size_of(p.dtype) != 2);
  return {.is_k_major = stored_k_major || is_repacked, .is_padded = is_repacked};
}

Product product_of(const Problem& p) {
  Product product{p, reading_of(p, p.m, !p.transpose_a), reading_of(p, p.n, p.transpose_b)};
  if (product.has_pairs()) product.b = {.is_k_major = true, .is_padded = true};
  product.preloads_b = product.is_in_chain = p.weights && p.overlap;
  return product;
}

/// Whether a call begins with a launch that copies operands.
bool repacks_in_call(const Problem& p) {
  const Product product = product_of(p);
  return product.a.is_padded || (product.b.is_padded && !p.weights);
}

/// Whether TMA and wgmma can read both operands as they are.
bool reads_in_place(const Problem& p) {
  const Product product = product_of(p);
  return !product.a.is_padded && !product.b.is_padded;
}

/// The copies of repack.cuh, and its launches.
void add_repacking(Family& family, const Problem& p, const Options& options) {
  const std::int64_t lines = ceil_div(p.k, options.line_terms);
  const Product product = product_of(p);
  std::string tiles = "0";
  for (const auto& [operand, copy, rows, copied_lines, is_packed] :
       {std::tuple{product.a, "a_copy", "m", lines, false},
        {product.b, "b_copy", "n", lines * product.lines_of_b(), p.weights}}) {
    if (!operand.is_padded) {
      family.scratch.push_back(null_pointer(copy));
      continue;
    }
    family.scratch.push_back({.name = copy,
                              .type = storage_of(p.dtype),
                              .shape = {"batch_count", rows, copied_lines * options.line_terms},
                              .role = is_packed ? "packed" : "workspace"});
    const std::string own_tiles = fmt::format("batch_count * ceil_div({}, 64) * {}", rows, lines);
    if (is_packed) {
      family.prepare.push_back({.entry = "pack_b", .grid = {own_tiles}, .block = {256}, .args = {"b", copy}});
    } else {
      tiles += " + " + own_tiles;
    }
  }
  if (!repacks_in_call(p)) return;
  family.let.emplace_back("repacked_tiles", tiles);
  family.valid_when.push_back(
      {"repacked_tiles < 2**31", "the blocks that repack are numbered along x alone"});
  family.launches.push_back({.entry = "repack_operands",
                             .grid = {"repacked_tiles"},
                             .block = {256},
                             .args = {"m", "a", "b", "a_copy", "b_copy"},
                             .overlap = p.overlap});
}

void add_product(Family& family, const Problem& p, const Options& options) {
  const Product product = product_of(p);
  const Reading a = product.a, b = product.b;
  const bool has_map_of_c = options.stores.front() == "tma";
  const std::string output = options.parts.front() == 1 ? "c" : "parts";
  append(family.macros, {{"a_is_k_major", a.is_k_major},
                         {"b_is_k_major", b.is_k_major},
                         {"repacks_a", a.is_padded},
                         {"repacks_b", b.is_padded && !p.weights},
                         {"packs_b", b.is_padded && p.weights},
                         {"preloads_b", product.preloads_b},
                         {"has_map_of_c", has_map_of_c},
                         {"has_map_of_operand", options.can_stage_operand}});
  append(family.scratch, {{.name = "a_map", .tensor_map = map_of_a(product, a.is_padded ? "a_copy" : "a")},
                          {.name = "b_map", .tensor_map = map_of_b(product, b.is_padded ? "b_copy" : "b")}});
  if (has_map_of_c) family.scratch.push_back({.name = "c_map", .tensor_map = map_of_c(output)});
  if (options.can_stage_operand)
    family.scratch.push_back({.name = "operand_map", .tensor_map = map_of_c(p.epilogue.staged_name())});
  if (!a.is_k_major) family.valid_when.push_back({"m % 8 == 0", "TMA needs rows of a multiple of 16 bytes"});
  family.launches.push_back(
      product_launch("gemm_wgmma",
                     {"m", "a_map", "b_map", "a", "b", "finish", output, has_map_of_c ? "c_map" : output,
                      options.can_stage_operand ? "operand_map" : output},
                     p.overlap || repacks_in_call(p)));
}

/// With so few columns, the time is that of reading A. Memory is quickest if a stage takes a long run of each
/// row, and only a short tile has room for that.
void add_streaming_start(std::vector<Table>& starts, const Problem& p, const Options& options) {
  if (p.dtype != DType::f32 || p.n > 32 || p.m <= 256 || p.k < 1024 || options.parts.front() > 1) return;
  const Table changes = {{"BLOCK_M", 64},
                         {"BLOCK_N", options.widths.back()},
                         {"BLOCK_K", 4 * options.line_terms},
                         {"CONSUMERS", 1},
                         {"PING_PONG", false},
                         {"CLUSTER_M", 1},
                         {"CLUSTER_N", 1},
                         {"SPLITS", 1},
                         {"PERSISTENT", true},
                         {"LAG", 0},
                         {"OPERAND_STAGES", 0}};
  Table start = starts.front();
  for (auto& [name, value] : start) {
    const auto change = std::ranges::find(changes, name, &Table::value_type::first);
    if (change != changes.end()) value = change->second;
  }
  starts.insert(starts.begin(), start);
}

/// A brief product's split may share out the columns of a tile instead of its strips.
void add_pieces(Family& family, const Options& options) {
  family.macros.emplace_back("pieces", options.is_brief ? Value("SPLITS if BY_COLUMNS else 1") : Value(1));
  if (!options.is_brief) return;
  family.params.push_back({"BY_COLUMNS", {false, true}});
  family.constraints.push_back({"not BY_COLUMNS or (SPLITS > 1 and BLOCK_N % (16 * SPLITS) == 0)",
                                "each block of a split takes a multiple of 16 columns"});
  for (Table& start : family.start) {
    const std::int64_t splits = value_of(start, "SPLITS");
    start.emplace_back("BY_COLUMNS", splits > 1 && value_of(start, "BLOCK_N") % (16 * splits) == 0);
  }
}

/// Of `gemm/<name>/kernel.cu`, which is built on product.cuh. It searches these counts of `parts` of k.
std::optional<Family> describe(const Problem& p, const std::string& name, const Sizes& parts) {
  if (!p.on_tensor_cores || parts.empty()) return std::nullopt;
  const Product product = product_of(p);
  Options options = options_of(product, parts);
  options.stored_width = "(BLOCK_N // pieces)";
  auto starts = choose_starts(product, options, p.gpu, {.most = 24, .most_of_a_kind = 2});
  if (starts.empty()) return std::nullopt;
  add_streaming_start(starts, p, options);

  Family family = {.name = name,
                   .params = parameters(product, options),
                   .constraints = constraints(starts),
                   .valid_when = {{"alignment >= 16", "TMA needs it"}, numbered_in_32_bits()},
                   .start = starts,
                   .scratch = {finish_argument(p)}};
  add_pieces(family, options);
  add_tiling(family, product);
  add_shared_memory(family, product, options);
  if (!reads_in_place(p)) add_repacking(family, p, options);
  if (parts.front() > 1) family.scratch.push_back(parts_workspace());
  add_product(family, p, options);
  if (parts.front() > 1) add_sum_of_parts(family, p);
  return family;
}

}  // namespace
}  // namespace hopper

std::optional<Family> wgmma_family(const Problem& p) {
  return hopper::reads_in_place(p) ? hopper::describe(p, "wgmma", {1}) : std::nullopt;
}

std::optional<Family> repacked_family(const Problem& p) {
  return hopper::reads_in_place(p) ? std::nullopt : hopper::describe(p, "repacked", {1});
}

std::optional<Family> wgmma_split_k_family(const Problem& p) {
  return hopper::describe(p, "wgmma_split_k", part_counts(p));
}

}  // namespace tilesmith::plugin::gemm
