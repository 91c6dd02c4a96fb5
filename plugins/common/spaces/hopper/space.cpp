#include "plugins/common/spaces/hopper/space.hpp"

#include <fmt/format.h>

#include "plugins/common/spaces/hopper/pairs.hpp"

namespace tilesmith::plugin::hopper {
namespace {

/// The box has the `lines` of a slice that one of the blocks that share it loads.
TensorMap map_of_operand(const Product& p, const std::string& buffer, const std::string& lines) {
  return {.buffer = buffer,
          .box = {1, lines, 128 / size_of(p.dtype)},
          .swizzle = 128,
          .tf32 = p.dtype == DType::tf32};
}

}  // namespace

std::vector<Param> parameters(const Product& p, const Options& options) {
  const std::int64_t line = options.line_terms;
  std::vector<Param> params = {
      param("BLOCK_M", options.heights),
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
  // It comes before the parameters whose constraints depend on it.
  if (options.can_stage_operand)
    params.insert(std::ranges::find(params, "STAGES", &Param::name), {"OPERAND_STAGES", {0, 1, 2}});
  return params;
}

void add_schedule(Family& family, const Product& p) {
  append(family.let,
         {{"tile_sharers", "1 if PING_PONG else CONSUMERS"},
          {"cluster_size", "CLUSTER_M * CLUSTER_N * SPLITS"},
          {"cluster_rows", "ceil_div(m, BLOCK_M * CLUSTER_M)"},
          {"cluster_tiles", "batch_count * PARTS * cluster_rows * ceil_div(n, BLOCK_N * CLUSTER_N)"},
          // A cluster must lie within one group of SMs, so those of four or more leave some idle.
          {"resident_clusters",
           "max(1, (device_sms if cluster_size <= 2 else device_sms * 10 // 11) // cluster_size)"},
          {"rounds", "ceil_div(cluster_tiles, resident_clusters)"}});
  append(family.macros,
         {{"steps", "ceil_div(k, BLOCK_K * SPLITS * PARTS)"},
          {"trades_registers", "CONSUMERS > 1 and sum_registers > 80"},
          {"threads", fmt::format("128 * CONSUMERS + (128 if trades_registers else 32 * ({} + {}))",
                                  p.preloads_b ? 2 : 1, p.spare_warps)}});
}

void add_tiling(Family& family, const Product& p) {
  const Formula slabs = "ceil_div(BLOCK_M // tile_sharers, 64)", width = "BLOCK_N";
  const Formula registers = p.has_pairs() ? pair_registers<Formula>(slabs, width, "pass_n")
                                          : (slabs + (p.is_scaled() ? 1 : 0)) * width / 2;
  family.let.emplace_back("sum_registers", registers.text);
  family.macros.emplace_back("pass_n",
                             (p.has_pairs() ? pass_width<Formula>(slabs, width, "CONSUMERS") : width).text);
  add_schedule(family, p);
}

void add_layout(Family& family, const Formula& ring_bytes, const Layout<Formula>& layout,
                const Formula& least_other_bytes) {
  family.let.emplace_back("other_bytes", larger(layout.other_bytes(), least_other_bytes).text);
  append(family.macros, {{"buffers_start", ring_bytes.text},
                         {"inbox_start", ("buffers_start" + layout.buffer_bytes).text},
                         {"barriers_start", ("inbox_start" + layout.inbox_bytes()).text},
                         {"shared_bytes", "buffers_start + 16 * ring_stages + other_bytes"}});
}

void add_shared_memory(Family& family, const Product& p, const Options& options, const std::string& budget) {
  append(
      family.let,
      {{"slice_bytes", slice_bytes<Formula>("BLOCK_M", "BLOCK_N", options.b_is_k_major, p.lines_of_b()).text},
       {"stage_bytes", with_barriers(Formula("BLOCK_K") / options.line_terms * "slice_bytes").text},
       {"buffer_bytes",
        Formula("0 if STORE == 'direct' else {} if STORE == 'tma' else {}",
                tma_buffer_bytes<Formula>("tma_row_bytes"), realigned_buffer_bytes<Formula>("store_n", p.n))
            .text},
       {"tma_row_bytes", fmt::format("min(128, {0} * (64 if {1} % 64 == 0 else 32 if {1} % 32 == 0 else 16))",
                                     options.stored_bytes, options.stored_width)},
       {"tma_columns", fmt::format("tma_row_bytes // {}", options.stored_bytes)},
       {"most_stages",
        fmt::format("min(({} - other_bytes) // stage_bytes, 16 if PERSISTENT else max(steps, 2))", budget)}});
  append(family.macros, {{"store_n", fmt::format("min({}, 128) if STORE == 'realigned' else tma_columns",
                                                 options.stored_width)},
                         {"staged_tiles", options.can_stage_operand ? Value("OPERAND_STAGES") : Value(0)},
                         {"staged_n", "tma_columns"},
                         {"ring_stages", "most_stages if STAGES == 'max' else STAGES"}});
  Formula buffer_bytes = "(min(BLOCK_M // tile_sharers // 16, 4) * CONSUMERS * buffer_bytes)";
  if (options.can_stage_operand) {
    const Formula tile_bytes =
        Formula("(CONSUMERS // tile_sharers * BLOCK_M * {})", Formula(options.stored_width.c_str())) *
        options.stored_bytes;
    buffer_bytes = buffer_bytes + staged_operand_bytes<Formula>("OPERAND_STAGES", tile_bytes);
  }
  add_layout(family, "ring_stages * (stage_bytes - 16)", {buffer_bytes, "BLOCK_M", "BLOCK_N", "SPLITS"},
             "8192 - slice_bytes");
}

std::vector<Rule> constraints(const std::vector<Table>& starts) {
  const auto area = [](const Table& start) {
    return value_of(start, "BLOCK_M") * value_of(start, "BLOCK_N");
  };
  const std::int64_t least_area = area(std::ranges::min(starts, {}, area));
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
      {"staged_tiles < 2 or (PERSISTENT and rounds > CONSUMERS // tile_sharers)",
       "a second stage of the operand would stay empty"},
      {"BAND == 8 or (rounds > 1 and cluster_rows > min(BAND, 8))",
       "this band deals out the same tiles together"},
  };
}

Rule numbered_in_32_bits() {
  return {"m < 2**30 and cluster_tiles * cluster_size < 2**30", "rows and tiles are numbered in 32 bits"};
}

TensorMap map_of_a(const Product& p, const std::string& buffer) {
  return map_of_operand(p, buffer, p.a.is_k_major ? "BLOCK_M // CLUSTER_N" : "64 // CLUSTER_N");
}

TensorMap map_of_b(const Product& p, const std::string& buffer) {
  return map_of_operand(p, buffer, p.b.is_k_major ? "BLOCK_N // CLUSTER_M" : "64 // CLUSTER_M");
}

TensorMap map_of_c(const std::string& buffer) {
  return {.buffer = buffer, .box = {1, 16, "tma_columns"}, .swizzle = "tma_row_bytes"};
}

Launch product_launch(std::string entry, std::vector<std::string> args, bool overlap) {
  return {.entry = std::move(entry),
          // Persistent blocks are as few as can finish in the same number of rounds.
          .grid = {"cluster_size * (ceil_div(cluster_tiles, rounds) if PERSISTENT else cluster_tiles)"},
          .block = {"threads"},
          .shared_memory = "shared_bytes",
          .args = std::move(args),
          .cluster = {"cluster_size"},
          .overlap = overlap};
}

}  // namespace tilesmith::plugin::hopper
