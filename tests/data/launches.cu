// Kernels that need more than a plain launch, each beside a plain one that gives the same.
#include <cooperative_groups.h>

__global__ void flip(int n, const float* x, float* squares, float* y) {
  const auto grid = cooperative_groups::this_grid();
  for (int i = grid.thread_rank(); i < n; i += grid.size()) squares[i] = x[i] * x[i];
  grid.sync();
  for (int i = grid.thread_rank(); i < n; i += grid.size()) y[i] = squares[n - 1 - i];
}

__global__ void flip_plain(int n, const float* x, float* squares, float* y) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = x[n - 1 - i] * x[n - 1 - i];
}

#ifdef WITH_CHILDREN
__global__ void square_one(const float* x, float* y) {
  *y = *x * *x;
}

__global__ void flip_by_children(int n, const float* x, float* squares, float* y) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) square_one<<<1, 1, 0, cudaStreamFireAndForget>>>(x + n - 1 - i, y + i);
}
#endif

// ---- Textures of 16 x 8 x 4 texels, or of the first of those sides

enum Kind { fetched, line, plane, volume, layers, gathered };
enum Edge { wrap, clamp, mirror, border };

__device__ int side_of(int axis) {
  return 16 >> axis;
}

/// In texels. It is a multiple of 1/4, which the GPU interpolates exactly, and may lie outside.
__device__ float coordinate(int i, int axis) {
  return (i * (7 + 6 * axis) + i / 97) % (12 * side_of(axis)) * 0.25f - side_of(axis);
}

template <int K, bool Normalized>
__global__ void sample(cudaTextureObject_t image, float* y) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  float at[3];
  for (int axis = 0; axis < 3; ++axis) at[axis] = coordinate(i, axis) / (Normalized ? side_of(axis) : 1);
  if constexpr (K == fetched) y[i] = tex1Dfetch<float2>(image, i % 16).y;
  if constexpr (K == line) y[i] = tex1D<float2>(image, at[0]).y;
  if constexpr (K == plane) y[i] = tex2D<float2>(image, at[0], at[1]).y;
  if constexpr (K == volume) y[i] = tex3D<float2>(image, at[0], at[1], at[2]).y;
  if constexpr (K == layers) y[i] = tex2DLayered<float2>(image, at[0], at[1], i % 4).y;
  if constexpr (K == gathered) y[i] = tex2Dgather<float4>(image, i % 15 + 1.0f, i % 7 + 1.0f, 1).w;
}

/// -1 for the border.
__device__ int inside(int place, int side, int edge) {
  const int turn = (place % (2 * side) + 2 * side) % (2 * side);
  if (edge == wrap) return turn % side;
  if (edge == mirror) return turn < side ? turn : 2 * side - 1 - turn;
  return place >= 0 && place < side ? place : edge == border ? -1 : place < 0 ? 0 : side - 1;
}

/// `EdgeX` is for the innermost axis, and `EdgeRest` for the others.
template <int K, bool Linear, int EdgeX, int EdgeRest, class Texel>
__global__ void sample_plain(const Texel* texels, float* y) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x, axes = K == layers ? 2 : K;
  const float scale = sizeof(Texel) == 1 ? 1 / 255.0f : 1;
  if (K == fetched || K == gathered) {
    y[i] = scale * texels[2 * (K == fetched ? i % 16 : i % 7 * 16 + i % 15) + 1];
    return;
  }
  y[i] = 0;
  for (int corner = 0; corner < (Linear ? 1 << axes : 1); ++corner) {
    float weight = scale;
    int index = K == layers ? i % 4 : 0;
    for (int axis = axes - 1; axis >= 0; --axis) {
      const float at = coordinate(i, axis) - (Linear ? 0.5f : 0), below = floorf(at);
      const int step = corner >> axis & 1,
                place = inside(int(below) + step, side_of(axis), axis == 0 ? EdgeX : EdgeRest);
      weight *= place < 0 ? 0 : !Linear ? 1 : step == 1 ? at - below : 1 - (at - below);
      index = index * side_of(axis) + max(place, 0);
    }
    y[i] += weight * texels[2 * index + 1];
  }
}
