// A warpgroup that carries SLABS slabs of 64 rows through the network. A layer's sums lie in the registers
// just as the next layer's A operand must, so hidden values never leave the thread that made them.
#pragma once

#include "mlp/throughput/supply.cuh"

template <int Layer>
using Sums = float[SLABS][units_of(Layer) / 2];
template <int Layer>
using Inputs = Fragments<steps_of(Layer)>;

/// How many layers from this one on can be turns of one loop.
__device__ constexpr int like_layers(int layer) {
  int end = layer;
  while (end < last_layer && steps_of(end + 1) == steps_of(layer) && width(end + 1) == width(layer + 1) &&
         (end < STREAMED) == (layer < STREAMED))
    ++end;
  return end - layer;
}

/// With IN_TURN, the warpgroups start the products of the later resident layers one after another, in a
/// circle. Left alone, they may all multiply at once, and then all leave the tensor cores idle.
class Turns {
  static_assert(!IN_TURN || (has_ring && CONSUMERS > 1), "only a ring gives all warpgroups as many turns");

 public:
  __device__ explicit Turns(int group) : group_(group) {
    if (group_ == CONSUMERS - 1) pass();
  }
  __device__ ~Turns() {
    if (group_ == 0) take();
  }

  __device__ void take() const {
    if (IN_TURN) wait_at_named_barrier<2 * warpgroup_threads>(1 + group_);
  }
  __device__ void pass() const {
    if (IN_TURN) pass_named_barrier<2 * warpgroup_threads>(1 + (group_ + 1) % CONSUMERS);
  }

 private:
  int group_;
};

class Consumer {
 public:
  /// The warp's first slab begins at `row`.
  __device__ Consumer(const DTYPE* x, OUT_DTYPE* y, const FinishOutput& finish, int batch, int warp, int row,
                      int stride)
      : reader_(shared_memory() + Memory::readers_start + warp * RowReader::bytes, x, batch, row, stride),
        writer_(shared_memory() + Memory::writers_start + warp * RowWriter::bytes, y, finish, batch),
        turns_(warp / 4),
        group_(warp / 4) {}

  __device__ __forceinline__ void carry(int row) {
    next_panel_ = k_major_descriptor(Memory::at(Memory::weights_start));
    next_bias_ = reinterpret_cast<const float*>(shared_memory() + Memory::biases_start) + lane_ % 4 * 2;
    if (HAS_BIAS && is_first_tile_) Memory::biases_landed().wait(0);
    writer_.expect(row);

    Inputs<1> hidden;
    run_passes<0>(hidden, 0, [&](Sums<0>& sums) {
      if constexpr (X_BY_TMA) multiply_staged_rows(sums);
      if constexpr (!X_BY_TMA) multiply_read_rows(sums);
    });
    run_from<1>(hidden, row);
    is_first_tile_ = false;
  }

 private:
  template <int Layer>
  __device__ __forceinline__ void run_from(Inputs<Layer>& inputs, int row) {
    constexpr int repeats = like_layers(Layer), passes = passes_of(Layer);
    if constexpr (Layer == last_layer) {
#pragma unroll 1
      for (int pass = 0; pass < passes; ++pass) {
        Sums<Layer> sums;
        begin_pass<Layer>(sums, Layer);
        multiply<Layer>(sums, inputs);
        writer_.write(sums, row, pass);
      }
    } else if constexpr (repeats > 0) {
#pragma unroll 1
      for (int layer = Layer; layer < Layer + repeats; ++layer) run_hidden<Layer>(inputs, inputs, layer);
      run_from<Layer + repeats>(inputs, row);
    } else {
      Inputs<Layer + 1> outputs;
      run_hidden<Layer>(outputs, inputs, Layer);
      run_from<Layer + 1>(outputs, row);
    }
  }

  /// `layer` has the shape of `Layer`.
  template <int Layer>
  __device__ __forceinline__ void run_hidden(Inputs<Layer + 1>& outputs, Inputs<Layer>& inputs, int layer) {
    Inputs<Layer + 1> fresh;  // `outputs` may be `inputs`.
    run_passes<Layer>(fresh, layer, [&](Sums<Layer>& sums) { multiply<Layer>(sums, inputs); });
#pragma unroll
    for (int i = 0; i < sizeof fresh / sizeof(unsigned); ++i) word(outputs, i) = word(fresh, i);
  }

  template <int Layer, class Multiply>
  __device__ __forceinline__ void run_passes(Inputs<Layer + 1>& outputs, int layer, Multiply multiply_pass) {
    constexpr int pass_words = units_of(Layer) / 4, words = 4 * steps_of(Layer + 1);
#pragma unroll
    for (int first = 0; first < words; first += pass_words) {
      Sums<Layer> sums;
      begin_pass<Layer>(sums, layer);
      multiply_pass(sums);
#pragma unroll
      for (int i = 0; i < SLABS * pass_words; ++i) {
        const int slab = i / pass_words, at = i % pass_words;
        if (first + at >= words) continue;
        unsigned& pair = word(outputs, slab * words + first + at);
        pair = activated_pair(sums[slab][2 * at], sums[slab][2 * at + 1]);
        if (const int left = width(Layer + 1) - (first + at) / 2 * 8; left < 8) pair &= mask_of_first(left);
        settle(pair);  // Or else the sums would outlive their pass.
      }
    }
  }

  /// The sums start as the biases.
  template <int Layer>
  __device__ __forceinline__ void begin_pass(Sums<Layer>& sums, int layer) {
    constexpr int units = units_of(Layer), passes = passes_of(Layer);
    // Waiting this early keeps ptxas from setting up these sums while it still holds those of the last pass.
    if (Layer < STREAMED && passes > 1) ring_.wait_until_full(position_);
    if (Layer >= STREAMED && is_first_tile_) Memory::weights_landed(layer).wait(0);
#pragma unroll
    for (int column = 0; column < units; column += 8) {
      const auto biases = HAS_BIAS ? load_packet<2>(next_bias_ + column) : Packet<float, 2>{};
#pragma unroll
      for (int i = 0; i < 4 * SLABS; ++i) sums[i / 4][column / 2 + i % 4] = biases.at[i % 2];
    }
    next_bias_ += units;
#pragma unroll
    for (auto& slab : sums) pin(slab);
  }

  // ---- Products

  template <int Layer, int Steps>
  __device__ __forceinline__ void multiply(Sums<Layer>& sums, Fragments<Steps>& a) {
    constexpr bool is_streamed = Layer < STREAMED;
    constexpr bool takes_turn = Layer > 0 && !is_streamed;
    constexpr int run_steps = stage_panels_of(Layer) * panel_steps, panel_size = panel_bytes_of(Layer);
    if (takes_turn) turns_.take();
#pragma unroll
    for (int first = 0; first < Steps; first += run_steps) {
      if (is_streamed) ring_.wait_until_full(position_);
      const Descriptor b = take_panels<Layer>();
      if (is_streamed || first == 0) begin_wgmma_group();
#pragma unroll
      for (int step = 0; step < smaller(run_steps, Steps - first); ++step) {
        const Descriptor terms = b + (step / panel_steps * panel_size + step % panel_steps * 32);
#pragma unroll
        for (int slab = 0; slab < SLABS; ++slab)
          start_wgmma<DTYPE>(sums[slab], a[slab][first + step], terms.bits(), true);
      }
      if (is_streamed) leave_stage(first > 0);
    }
    if (!is_streamed) end_wgmma_group();
    if (takes_turn) turns_.pass();
    finish<is_streamed>(sums);
  }

  __device__ __forceinline__ void multiply_read_rows(Sums<0>& sums) {
    constexpr int whole = RowReader::pieces - 1;
#pragma unroll 1
    for (int piece = 0; piece < whole; ++piece) multiply_piece<RowReader::piece_terms>(sums);
    multiply_piece<width(0) - whole * RowReader::piece_terms>(sums);
  }

  template <int Terms>
  __device__ __forceinline__ void multiply_piece(Sums<0>& sums) {
    Fragments<ceil_div(Terms, step_terms)> a;
    reader_.read<Terms>(a);
    multiply<0>(sums, a);
  }

  __device__ __forceinline__ void multiply_staged_rows(Sums<0>& sums) {
    constexpr int whole = panels_of(0) - 1;
#pragma unroll 1
    for (int panel = 0; panel < whole; ++panel) multiply_stage<panel_steps>(sums, panel > 0);
    multiply_stage<steps_of(0) - whole * panel_steps>(sums, whole > 0);
    finish<true>(sums);
  }

  template <int Steps>
  __device__ __forceinline__ void multiply_stage(Sums<0>& sums, bool follows_another) {
    ring_.wait_until_full(position_);
    const Descriptor a = k_major_descriptor(ring_.at(position_) + group_ * group_rows * line_bytes);
    const Descriptor b = take_panels<0>();
    begin_wgmma_group();
#pragma unroll
    for (int i = 0; i < Steps * SLABS; ++i) {
      const int step = i / SLABS, slab = i % SLABS;
      start_wgmma<DTYPE, true, true>(sums[slab], (a + (slab * panel_bytes + 32 * step)).bits(),
                                     (b + 32 * step).bits(), true);
    }
    leave_stage(follows_another);
  }

  template <int Layer>
  __device__ __forceinline__ Descriptor take_panels() {
    if (Layer < STREAMED) return k_major_descriptor(ring_.at(position_) + (Layer == 0 ? x_stage_bytes : 0));
    constexpr int bytes = stage_panels_of(Layer) * panel_bytes_of(Layer);
    const Descriptor panel = next_panel_;
    next_panel_ = panel + bytes;
    return panel;
  }

  /// Leaves this stage's products running, and frees the stage before it.
  __device__ __forceinline__ void leave_stage(bool follows_another) {
    end_wgmma_group();
    wait_for_wgmma_groups<1>();
    if (follows_another) ring_.release(running_);
    running_ = position_;
    position_.advance();
    // If the compiler foresaw the stage, it would spend registers on keeping descriptors for the next lap.
    asm volatile("" : "+r"(position_.stage));
  }

  template <bool HoldsStage, int Count>
  __device__ __forceinline__ void finish(float (&sums)[SLABS][Count]) {
    finish_wgmma_groups(sums);
    if (HoldsStage) ring_.release(running_);
  }

  RowReader reader_;
  RowWriter writer_;
  Turns turns_;
  int group_, lane_ = threadIdx.x % 32;
  Stages ring_ = Memory::ring();
  Stages::Position position_, running_;
  Descriptor next_panel_;  ///< Of the resident layers.
  const float* next_bias_;
  bool is_first_tile_ = true;
};
