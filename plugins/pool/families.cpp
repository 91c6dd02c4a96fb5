#include "plugins/common/spaces/team.hpp"
#include "pool_families.hpp"

namespace tilesmith::plugin::pool {

std::optional<Family> portable_family(const Problem& /*problem*/) {
  return Family{.name = "portable",
                .params = {param("THREADS", Sizes{256})},
                .macros = {{"vector", 1}, {"strip", 1}},
                .portable = {{"THREADS", 256}},
                .launches = {strided_launch("pool_portable", "batch * channels * out_h * out_w")}};
}

std::optional<Family> window_family(const Problem& p) {
  // One thread would take long over a whole large image.
  if (p.is_global() && p.y.size * p.x.size > 64) return std::nullopt;
  const std::int64_t widest = widest_packet(p.dtype, p.depth());
  const std::int64_t packets = p.batch * p.channels / widest * p.y.outputs * p.x.outputs;
  const bool fills_gpu = packets >= 1024 * p.gpu.sms;
  // A strip saves loads where windows overlap, and otherwise still gives a thread more of them at once.
  const bool has_strips = p.y.dilation == 1 && p.y.stride <= p.y.size && p.y.size <= 16;
  Sizes strips = {1}, vectors = {widest};
  if (has_strips) strips = up_to_covering(fills_gpu ? Sizes{1, 2, 4} : Sizes{1, 2}, p.y.outputs);
  if (!fills_gpu && widest >= 4) vectors.insert(vectors.begin(), widest / 2);
  const Sizes threads = fills_gpu ? Sizes{128, 256} : Sizes{64, 128};

  const std::int64_t strip = fills_gpu ? up_to_covering(strips, p.y.size > 2 * p.y.stride ? 4 : 2).back() : 1;
  return Family{
      .name = "window",
      .params = {param("VECTOR", vectors), param("STRIP", strips), param("THREADS", threads)},
      .let = {{"threads", "THREADS"},
              {"blocks", "ceil_div(batch * channels // VECTOR * ceil_div(out_h, STRIP) * out_w, THREADS)"}},
      .valid_when = small_aligned_buffers("batch * channels * max(height * width, out_h * out_w)"),
      .start = {{{"VECTOR", widest}, {"STRIP", strip}, {"THREADS", 128}},
                {{"VECTOR", vectors.front()}, {"STRIP", 1}, {"THREADS", threads.front()}}},
      .launches = {p.waiting_launch("pool_window")}};
}

std::optional<Family> global_family(const Problem& p) {
  if (!p.is_global()) return std::nullopt;
  const Sets planes = {p.planes_text(), p.planes(), p.y.size * p.x.size, p.depth(), 1};
  return fast_team_family(p, "global", "pool_global", planes, {.reductions = 1, .rewrites = false});
}

}  // namespace tilesmith::plugin::pool
