// Brings the lines under a team's tile of patches into shared memory, with zeros outside the image.
#pragma once

#include "conv2d/patch/layout.cuh"

constexpr int team_threads = 32 * TEAM_WARPS;

/// With ODD_ROWS, every other run starts in the middle of a word of x. It is then copied from one element
/// earlier, and moved into place when it has arrived.
class Lines {
  static constexpr int row_size = WIDTH * run_channels, packets = BAND_ELEMENTS / VECTOR;
  // Few lanes to a run share its arithmetic among more packets, and many touch fewer cache lines at a time.
  static constexpr int lanes = ODD_ROWS ? 32 : packets <= 40 ? 8 : packets <= 128 ? 16 : 32;
  static_assert(VECTOR >= 2 && (!ODD_ROWS || VECTOR == 2), "cp.async moves whole words");

 public:
  /// Those under the patches from `first` to `last`.
  __device__ Lines(unsigned* stage, const DTYPE* x, Patch first, Patch last)
      : stage_(stage),
        image_(x + first.band / BANDS * image_size),
        first_line_(first.band % BANDS * band_lines + first.row * STEP_LINES),
        runs_((last.line() + PATCH_LINES - first.line()) * LINE_RUNS) {}

  /// The rest, after the first lines, which `head` has.
  __device__ Lines without(const Lines& head) const {
    Lines rest = *this;
    rest.stage_ += head.runs_ * PITCH_WORDS;
    rest.first_line_ += head.runs_ / LINE_RUNS;
    rest.runs_ -= head.runs_;
    return rest;
  }

  /// `last` is the last element of x.
  __device__ __forceinline__ void request(const DTYPE* last) const {
    for_each_run([last](Run run) {
      for_each_packet<packets>([&](int packet, bool exists) {
        const int element = packet * VECTOR - run.is_odd(), at = run.left + element;
        unsigned* const to = run.to + place_in_run(packet * VECTOR / 2);
        if (!exists) return;
        if constexpr (ODD_ROWS) {
          const bool present = run.in_image && at >= -1 && at < row_size;
          if (present && run.from + element == last) {  // The only word that would reach past x.
            *to = same_bits<unsigned short>(*last);
          } else {
            copy_word_async(to, run.from + element, !present ? 0 : at + 1 < row_size ? 4 : 2);
          }
        } else {
          copy_async<2 * VECTOR>(to, run.from + element,
                                 run.in_image && static_cast<unsigned>(at) < row_size);
        }
      });
    });
  }

  /// Each warp moves the runs that it requested, once its copies have arrived.
  __device__ __forceinline__ void realign() const {
    __syncwarp();
    for_each_run([](Run run) {
      if (!run.is_odd()) return;
      for_each_packet<packets - 1>([&](int word, bool exists) {
        unsigned moved = 0;  // Before the row, this also drops the last element of the row above.
        if (exists && run.left + 2 * word >= 0)
          moved = __funnelshift_r(run.to[place_in_run(word)], run.to[place_in_run(word + 1)], 16);
        __syncwarp();
        if (exists) run.to[place_in_run(word)] = moved;
      });
    });
  }

 private:
  struct Run {
    unsigned* to;
    const DTYPE* from;
    int left;  ///< Its first element in the row, which may be in the padding.
    bool in_image;

    __device__ bool is_odd() const { return ODD_ROWS && reinterpret_cast<unsigned long long>(from) % 4 != 0; }
  };

  template <class Visitor>
  __device__ __forceinline__ void for_each_run(Visitor visit) const {
#pragma unroll 1
    for (unsigned run = threadIdx.x % team_threads / lanes; run < runs_; run += team_threads / lanes) {
      const unsigned line = first_line_ + run / LINE_RUNS, band = line / band_lines;
      const int row = line % band_lines - PAD_TOP;
      const int left = band % BANDS * (2 * BAND_W * STEP_WORDS) - PAD_LEFT * run_channels - SKEW;
      visit(Run{stage_ + run * PITCH_WORDS,
                image_ + band / BANDS * image_size + (input_offset(run % LINE_RUNS, row, 0) + left), left,
                static_cast<unsigned>(row) < HEIGHT});
    }
  }

  template <int Count, class Visitor>
  __device__ __forceinline__ static void for_each_packet(Visitor visit) {
    const int lane = threadIdx.x % lanes;
#pragma unroll 16
    for (int first = 0; first < Count; first += lanes)
      visit(first + lane, first + lanes <= Count || first + lane < Count);
  }

  unsigned* stage_;
  const DTYPE* image_;
  unsigned first_line_, runs_;
};
