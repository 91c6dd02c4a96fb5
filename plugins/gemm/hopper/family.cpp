#include "plugins/gemm/hopper/family.hpp"

#include <fmt/format.h>

#include "plugins/common/layer.hpp"
#include "plugins/gemm/hopper/starts.hpp"
#include "plugins/gemm/launches.hpp"

namespace tilesmith::plugin::gemm::hopper {
namespace {

/// A or B.
struct Operand {
  std::string name, rows;
  bool is_repacked, is_k_major;

  /// TMA needs rows of a multiple of 16 bytes, and wgmma transposes only 16-bit types.
  Operand(const Problem& p, std::string buffer, std::string extent, std::int64_t size, bool stored_k_major)
      : name(std::move(buffer)),
        rows(std::move(extent)),
        is_repacked((stored_k_major ? p.k : size) * size_of(p.dtype) % 16 != 0 ||
                    (!stored_k_major && size_of(p.dtype) != 2)),
        is_k_major(stored_k_major || is_repacked) {}

  std::string source() const { return is_repacked ? name + "_copy" : name; }
};

Operand operand_a(const Problem& p) {
  return {p, "a", "m", p.m, !p.transpose_a};
}
Operand operand_b(const Problem& p) {
  return {p, "b", "n", p.n, p.transpose_b};
}

Options options_of(const Problem& p, const Sizes& parts) {
  const Operand a = operand_a(p), b = operand_b(p);
  Options options{.b_is_k_major = b.is_k_major,
                  .reads_b_once = p.m <= 256,
                  .line_terms = 128 / size_of(p.dtype),
                  .stored_bytes = parts.front() == 1 ? size_of(p.out_dtype) : 4,
                  .splits = {1, 2, 3, 4, 8},
                  .parts = parts,
                  .stores = {"direct"}};
  options.heights = up_to_covering(p.m <= 32 && a.is_k_major ? Sizes{16, 32} : Sizes{64, 128, 192, 256}, p.m);
  options.prefetches = options.reads_b_once && !b.is_repacked ? Sizes{0, 2, 4, 8} : Sizes{0};
  for (std::int64_t width = 16; width <= 256 && width - 16 < p.n; width += 16)
    options.widths.push_back(width);
  // Rows that start within a sector may be better off with the longer runs of "realigned".
  const std::int64_t row_bytes = p.n * options.stored_bytes;
  if (options.stored_bytes == 2 && row_bytes % 32 != 0)
    options.stores.insert(options.stores.begin(), "realigned");
  if (row_bytes % 16 == 0) options.stores.insert(options.stores.begin(), "tma");
  const auto straddles = [&](const Operand& operand, std::int64_t rows) {
    return !operand.is_repacked && (operand.is_k_major ? p.k : rows) % options.line_terms != 0;
  };
  options.a_straddles_lines = straddles(a, p.m);
  options.b_straddles_lines = straddles(b, p.n);
  return options;
}

/// In the order in which the constraints can rule them out.
std::vector<Param> parameters(const Problem& p, const Options& options) {
  const std::int64_t line = options.line_terms;
  return {param("BLOCK_M", options.heights),
          {"CONSUMERS", {1, 2, 3}},
          {"PING_PONG", {false, true}},
          param("BLOCK_N", options.widths),
          {"CLUSTER_M", {1, 2, 4}},
          {"CLUSTER_N", {1, 2, 4}},
          param("SPLITS", options.splits),
          param("PARTS", options.parts),
          {"PERSISTENT", {false, true}},
          param("BLOCK_K", up_to_covering({line, 2 * line, 4 * line}, p.k)),
          param("STORE", options.stores),
          {"STAGES", {3, 4, 6, 8, "max"}},
          {"LAG", {0, 1, 2, 3}},
          {"BAND", {1, 4, 8, 16}},
          param("PREFETCH", options.prefetches),
          {"EVICT_B", options.reads_b_once ? std::vector<Value>{false, true} : std::vector<Value>{false}}};
}

void add_tiling(Family& family, const Problem& p) {
  append(family.let,
         {{"tile_sharers", "1 if PING_PONG else CONSUMERS"},
          {"sum_registers",
           fmt::format("(ceil_div(BLOCK_M // tile_sharers, 64) + {:d}) * BLOCK_N // 2", p.is_scaled())},
          {"cluster_size", "CLUSTER_M * CLUSTER_N * SPLITS"},
          {"cluster_rows", "ceil_div(m, BLOCK_M * CLUSTER_M)"},
          {"cluster_tiles", "batch_count * PARTS * cluster_rows * ceil_div(n, BLOCK_N * CLUSTER_N)"},
          // A cluster must lie within one group of SMs, so those of four or more leave some idle.
          {"resident_clusters",
           "max(1, (device_sms if cluster_size <= 2 else device_sms * 10 // 11) // cluster_size)"},
          {"rounds", "ceil_div(cluster_tiles, resident_clusters)"}});
  append(family.macros, {{"steps", "ceil_div(k, BLOCK_K * SPLITS * PARTS)"},
                         {"trades_registers", "CONSUMERS > 1 and sum_registers > 80"},
                         {"threads", "128 * CONSUMERS + (128 if trades_registers else 32)"}});
}

/// As product.cuh lays it out.
void add_shared_memory(Family& family, const Problem& p, const Options& options) {
  const std::int64_t row_padding = p.n % 8 + (p.n % 8 < 4 ? 8 : 0);
  append(
      family.let,
      {{"slice_bytes",
        options.b_is_k_major ? "128 * (BLOCK_M + BLOCK_N)" : "128 * (BLOCK_M + ceil_div(BLOCK_N, 64) * 64)"},
       {"stage_bytes", fmt::format("BLOCK_K // {} * slice_bytes + 16", options.line_terms)},
       {"buffer_bytes",
        fmt::format(
            "0 if STORE == 'direct' else 32 * tma_row_bytes if STORE == 'tma' else 32 * (store_n + {}) + 16",
            row_padding)},
       {"tma_row_bytes",
        fmt::format("min(128, {} * (64 if BLOCK_N % 64 == 0 else 32 if BLOCK_N % 32 == 0 else 16))",
                    options.stored_bytes)},
       {"tma_columns", fmt::format("tma_row_bytes // {}", options.stored_bytes)},
       {"inbox_bytes", "ceil_div(BLOCK_M // 16, SPLITS) * (SPLITS - 1) * 64 * BLOCK_N"},
       {"other_bytes",
        "max(min(BLOCK_M // tile_sharers // 16, 4) * CONSUMERS * buffer_bytes + inbox_bytes + 8, 8192 - "
        "slice_bytes)"},
       {"most_stages",
        "min((device_shared_memory - other_bytes) // stage_bytes, 16 if PERSISTENT else max(steps, 2))"}});
  append(family.macros, {{"store_n", "min(BLOCK_N, 128) if STORE == 'realigned' else tma_columns"},
                         {"ring_stages", "most_stages if STAGES == 'max' else STAGES"},
                         {"shared_bytes", "ring_stages * stage_bytes + other_bytes"}});
}

std::vector<Rule> constraints(std::int64_t least_area) {
  return {
      {"device_arch == 90", "only Hopper has wgmma"},
      {"CONSUMERS == 2 or not PING_PONG", "two consumers take turns"},
      {"max(BLOCK_M, 64) in [64 * tile_sharers, 128 * tile_sharers]",
       "a consumer takes one or two slabs of 64 rows"},
      {"sum_registers <= 208 if CONSUMERS < 3 else sum_registers <= 128 and BLOCK_N <= 192",
       "a thread's sums must fit in its registers"},
      {fmt::format("BLOCK_M * BLOCK_N >= {}", least_area / 2),
       "smaller tiles reuse too little of what they read"},
      {"CLUSTER_M <= ceil_div(m, BLOCK_M) and CLUSTER_N <= ceil_div(n, BLOCK_N)",
       "a cluster should lie within C"},
      {"BLOCK_M % (8 * CLUSTER_N) == 0 and BLOCK_N % (8 * CLUSTER_M) == 0",
       "each block loads whole patterns of the swizzle"},
      {"cluster_size <= 8", "larger clusters leave too many SMs idle"},
      {"SPLITS * PARTS == 1 or (cluster_tiles * cluster_size <= 2 * device_sms and not PING_PONG)",
       "the tiles alone keep the GPU busy"},
      {"SPLITS == 1 if PERSISTENT else SPLITS > 1 or (rounds > 1 and not PING_PONG)",
       "a cluster that splits k takes one tile, and otherwise that is only a choice if there are more"},
      {"(SPLITS * PARTS - 1) * steps * BLOCK_K < k", "every piece of k should have terms"},
      {"most_stages >= min(3, max(steps, 2))", "three stages must fit in shared memory"},
      {"STAGES == 'max' or STAGES < most_stages", "'max' has the most stages that fit and are of use"},
      {"LAG == 0 or (tile_sharers > 1 and SPLITS == 1 and LAG < ring_stages <= steps and dtype != 'e4m3')",
       "a consumer can only lag behind another on the same tile, by less than a ring, in a sum that is "
       "longer"},
      {"BAND == 8 or (rounds > 1 and cluster_rows > min(BAND, 8))",
       "this band deals out the same tiles together"},
  };
}

/// The workspaces of repack.cuh, and its launch.
void add_repacking(Family& family, const Problem& p, const Options& options) {
  const std::int64_t lines = ceil_div(p.k, options.line_terms);
  std::string tiles = "0";
  for (const Operand& operand : {operand_a(p), operand_b(p)}) {
    if (!operand.is_repacked) {
      family.scratch.push_back(null_pointer(operand.name + "_copy"));
      continue;
    }
    family.scratch.push_back({.name = operand.source(),
                              .type = storage_of(p.dtype),
                              .shape = {"batch_count", operand.rows, lines * options.line_terms},
                              .role = "workspace"});
    tiles += fmt::format(" + batch_count * ceil_div({}, 64) * {}", operand.rows, lines);
  }
  family.let.emplace_back("repacked_tiles", tiles);
  family.valid_when.push_back(
      {"repacked_tiles < 2**31", "the blocks that repack are numbered along x alone"});
  family.launches.push_back({.entry = "repack_operands",
                             .grid = {"repacked_tiles"},
                             .block = {256},
                             .args = {"m", "a", "b", "a_copy", "b_copy"},
                             .overlap = p.overlap});
}

/// The box of an operand's slice that one of `sharers` blocks loads.
Argument map_of(const Problem& p, const Operand& operand, const std::string& rows,
                const std::string& sharers) {
  const std::string lines = (operand.is_k_major ? rows : "64") + " // " + sharers;
  return {.name = operand.name + "_map",
          .tensor_map =
              TensorMap{operand.source(), {1, lines, 128 / size_of(p.dtype)}, 128, p.dtype == DType::tf32}};
}

void add_product(Family& family, const Problem& p, const Options& options) {
  const Operand a = operand_a(p), b = operand_b(p);
  const bool has_map_of_c = options.stores.front() == "tma";
  const std::string output = options.parts.front() == 1 ? "c" : "parts";
  append(family.macros, {{"a_is_k_major", a.is_k_major},
                         {"b_is_k_major", b.is_k_major},
                         {"repacks_a", a.is_repacked},
                         {"repacks_b", b.is_repacked},
                         {"has_map_of_c", has_map_of_c}});
  append(family.scratch, {map_of(p, a, "BLOCK_M", "CLUSTER_N"), map_of(p, b, "BLOCK_N", "CLUSTER_M")});
  if (has_map_of_c)
    family.scratch.push_back(
        {.name = "c_map", .tensor_map = TensorMap{output, {1, 16, "tma_columns"}, "tma_row_bytes"}});
  if (!a.is_k_major) family.valid_when.push_back({"m % 8 == 0", "TMA needs rows of a multiple of 16 bytes"});
  family.launches.push_back(
      {.entry = "gemm_wgmma",
       // Persistent blocks are as few as can finish in the same number of rounds.
       .grid = {"cluster_size * (ceil_div(cluster_tiles, rounds) if PERSISTENT else cluster_tiles)"},
       .block = {"threads"},
       .shared_memory = "shared_bytes",
       .args = {"m", "a_map", "b_map", "b", "finish", output, has_map_of_c ? "c_map" : output},
       .cluster = {"cluster_size"},
       .overlap = p.overlap || !reads_in_place(p)});
}

}  // namespace

bool reads_in_place(const Problem& p) {
  return !operand_a(p).is_repacked && !operand_b(p).is_repacked;
}

std::optional<Family> describe(const Problem& p, const std::string& name, const Sizes& parts) {
  if (p.dtype == DType::f32) return std::nullopt;
  const Options options = options_of(p, parts);
  const Starts starts = choose_starts(p, options);
  if (starts.candidates.empty()) return std::nullopt;

  Family family = {.name = name,
                   .source = "gemm/" + name + "/kernel.cu",
                   .params = parameters(p, options),
                   .constraints = constraints(starts.least_area),
                   .valid_when = {{"alignment >= 16", "TMA needs it"},
                                  {"m < 2**30 and cluster_tiles * cluster_size < 2**30",
                                   "rows and tiles are numbered in 32 bits"}},
                   .start = starts.candidates,
                   .scratch = {finish_argument()}};
  add_tiling(family, p);
  add_shared_memory(family, p, options);
  if (!reads_in_place(p)) add_repacking(family, p, options);
  if (parts.front() > 1) family.scratch.push_back(parts_workspace());
  add_product(family, p, options);
  if (parts.front() > 1) add_sum_of_parts(family, p);
  return family;
}

}  // namespace tilesmith::plugin::gemm::hopper
