// Kernels with an output whose shape follows the block's size, and with tables of pointers. None has a
// barrier, so the host can run them too.

enum Flaw { sound, drops_an_element, skips_a_block, writes_one_more, takes_the_largest };

template <int Mode>
__global__ void block_parts(int n, const float* x, float* parts) {
  if (threadIdx.x != 0 || (Mode == skips_a_block && blockIdx.x == 1)) return;
  const int first = static_cast<int>(blockIdx.x * blockDim.x);
  float part = x[first];
  for (int i = first + 1; i < first + static_cast<int>(blockDim.x) && i < n; ++i) {
    if (Mode != drops_an_element || i != 5)
      part = Mode == takes_the_largest ? fmaxf(part, x[i]) : part + x[i];
  }
  parts[blockIdx.x] = part;
  if (Mode == writes_one_more) parts[gridDim.x] = 0;
}

enum Skipped { no_element, odd_blocks, first_element, last_element, last_lane };

template <int Mode>
__global__ void block_extremes(int n, const float* x, float* parts, bool largest) {
  if (threadIdx.x != 0) return;
  const int first = static_cast<int>(blockIdx.x * blockDim.x);
  float part = largest ? -2000 : 2000;
  for (int i = first; i < first + static_cast<int>(blockDim.x) && i < n; ++i) {
    if ((Mode == odd_blocks && blockIdx.x % 2 == 1) || (Mode == first_element && i == 0) ||
        (Mode == last_element && i == n - 1) || (Mode == last_lane && i % 32 == 31))
      continue;
    part = largest ? fmaxf(part, x[i]) : fminf(part, x[i]);
  }
  parts[blockIdx.x] = part;
}

__global__ void strided_sums(int n, const float* x, float* parts) {
  if (threadIdx.x != 0) return;
  float part = 0;
  for (int i = static_cast<int>(blockIdx.x); i < n; i += static_cast<int>(gridDim.x)) part += x[i];
  parts[blockIdx.x] = part;
}

__global__ void add_to_total(int n, const float* x, float* total) {
  for (int i = 0; i < n; ++i) *total += x[i];
}

__global__ void count_positive(int n, const float* x, int* counts) {
  const int i = static_cast<int>(blockIdx.x * blockDim.x + threadIdx.x);
  if (i < n && x[i] > 0) atomicAdd(&counts[blockIdx.x], 1);
}

__global__ void add_integers(int n, const int* x, int* sums) {
  const int i = static_cast<int>(blockIdx.x * blockDim.x + threadIdx.x);
  if (i < n) atomicAdd(reinterpret_cast<unsigned*>(&sums[blockIdx.x]), static_cast<unsigned>(x[i]));
}

// Each of two rows is padded to whole blocks, and the padding is the candidate's to spoil.
template <int Mode>
__global__ void padded_rows(int n, const float* x, float* y) {
  const int i = static_cast<int>(blockIdx.x * blockDim.x + threadIdx.x),
            pitch = static_cast<int>(gridDim.x * blockDim.x);
  y[i] = i < n ? x[i] : static_cast<float>(pitch);
  if (i < n) y[pitch + i] = Mode == drops_an_element && i == n - 1 ? 0 : -x[i];
}

__global__ void weigh_rows(int rows, int n, const float* const* table, float* y) {
  const int i = static_cast<int>(blockIdx.x * blockDim.x + threadIdx.x);
  if (i >= n) return;
  y[i] = 0;
  for (int row = 0; row < rows; ++row) y[i] += static_cast<float>(row + 1) * table[row][i];
}

__global__ void weigh_dense_rows(int rows, int n, const float* table, float* y) {
  const int i = static_cast<int>(blockIdx.x * blockDim.x + threadIdx.x);
  if (i >= n) return;
  y[i] = 0;
  for (int row = 0; row < rows; ++row) y[i] += static_cast<float>(row + 1) * table[row * n + i];
}

__global__ void subtract_through(int n, float** table) {
  const int i = static_cast<int>(blockIdx.x * blockDim.x + threadIdx.x);
  if (i < n) table[2][i] = table[1][i] - table[0][i];
}

__global__ void subtract(int n, const float* a, const float* b, float* y) {
  const int i = static_cast<int>(blockIdx.x * blockDim.x + threadIdx.x);
  if (i < n) y[i] = a[i] - b[i];
}
