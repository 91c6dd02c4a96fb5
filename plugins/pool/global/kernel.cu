// A team shares the pixels of an image, for a packet of channels or for one plane.
#include "common/device/overlap.cuh"
#include "common/device/team.cuh"

__global__ void __launch_bounds__(THREADS) pool_global(i64 batch, const DTYPE* x, DTYPE* y) {
  using Crew = Team<unsigned, /*Holds=*/false>;
  Crew team(x, NHWC ? batch : batch * CHANNELS);
  wait_for_previous_kernel();
  auto totals = team.reduce<Select<IS_MAX, Largest, Sum>::Type>(
      [](float value, int /*set*/) { return Values<1>{value}; });
  constexpr float share = IS_MAX ? 1.0 : 1.0 / Crew::set_size;
#pragma unroll
  for (float& total : totals.at) total *= share;
  if (team.is_leader()) store_global_packet(y + team.first_set(), narrowed<DTYPE>(totals));
}
