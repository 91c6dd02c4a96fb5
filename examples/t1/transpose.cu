// out[x][y] = in[y][x]. A block moves one square tile, whose side is block_size_x.
__global__ void transpose(float* out, const float* in, int width, int height) {
  constexpr int kSide = block_size_x;
  static_assert(kSide % block_size_y == 0, "a block covers its tile in whole steps");
  // With padding, a column of the tile lies in different banks.
  __shared__ float tile[kSide][kSide + padding];

  const int left = blockIdx.x * kSide, top = blockIdx.y * kSide;
  for (int row = threadIdx.y; row < kSide; row += block_size_y) {
    const int x = left + threadIdx.x, y = top + row;
    if (x < width && y < height) tile[row][threadIdx.x] = in[y * width + x];
  }
  __syncthreads();
  for (int column = threadIdx.y; column < kSide; column += block_size_y) {
    const int x = left + column, y = top + threadIdx.x;
    if (x < width && y < height) out[x * height + y] = tile[threadIdx.x][column];
  }
}
