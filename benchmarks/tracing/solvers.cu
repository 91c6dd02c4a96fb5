// Two small CUDA programs whose values are traced: "jacobi" and "kmeans". Each prints a digest of its result.
#include <cstdio>
#include <random>
#include <string>
#include <vector>

constexpr int kSide = 2048, kPoints = 1 << 21, kAxes = 8, kCentres = 32, kThreads = 256;

__global__ void relax(const float* from, float* to) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x, row = i / kSide, column = i % kSide;
  if (row == 0 || column == 0 || row == kSide - 1 || column == kSide - 1) return;
  to[i] = 0.25F * (from[i - 1] + from[i + 1] + from[i - kSide] + from[i + kSide]);
}

__global__ void assign(const float* points, const float* centres, int* labels) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  float nearest = INFINITY;
  for (int centre = 0; centre < kCentres; ++centre) {
    float distance = 0;
    for (int axis = 0; axis < kAxes; ++axis) {
      const float gap = points[i * kAxes + axis] - centres[centre * kAxes + axis];
      distance += gap * gap;
    }
    if (distance < nearest) nearest = distance, labels[i] = centre;
  }
}

// In fixed point, so that the order of the sums does not matter.
__global__ void add_up(const float* points, const int* labels, int* sums) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  for (int axis = 0; axis <= kAxes; ++axis)
    atomicAdd(&sums[labels[i] * (kAxes + 1) + axis],
              axis == kAxes ? 1 : __float2int_rn(1000 * points[i * kAxes + axis]));
}

__global__ void move_centres(const int* sums, float* centres) {
  const int* own = sums + blockIdx.x * (kAxes + 1);
  centres[blockIdx.x * kAxes + threadIdx.x] = 1e-3F * own[threadIdx.x] / max(own[kAxes], 1);
}

template <class T>
T* random_array(std::size_t count) {
  std::mt19937 random;
  std::vector<T> values(count);
  for (T& value : values) value = std::uniform_real_distribution<float>()(random);
  T* array = nullptr;
  cudaMalloc(&array, count * sizeof(T));
  cudaMemcpy(array, values.data(), count * sizeof(T), cudaMemcpyHostToDevice);
  return array;
}

int print_digest(const float* array, std::size_t count) {
  std::string bytes(count * sizeof(float), '\0');
  const cudaError_t error = cudaMemcpy(bytes.data(), array, bytes.size(), cudaMemcpyDeviceToHost);
  std::printf("%zx\n", std::hash<std::string>()(bytes));
  return error;
}

int jacobi() {
  float* from = random_array<float>(kSide * kSide);
  float* to = random_array<float>(kSide * kSide);
  for (int step = 0; step < 50'000; ++step, std::swap(from, to))
    relax<<<kSide * kSide / kThreads, kThreads>>>(from, to);
  return print_digest(from, kSide * kSide);
}

int kmeans() {
  const float* points = random_array<float>(kPoints * kAxes);
  float* centres = random_array<float>(kCentres * kAxes);
  int* labels = random_array<int>(kPoints);
  int* sums = random_array<int>(kCentres * (kAxes + 1));
  for (int step = 0; step < 200; ++step) {
    assign<<<kPoints / kThreads, kThreads>>>(points, centres, labels);
    cudaMemset(sums, 0, kCentres * (kAxes + 1) * sizeof(int));
    add_up<<<kPoints / kThreads, kThreads>>>(points, labels, sums);
    move_centres<<<kCentres, kAxes>>>(sums, centres);
  }
  return print_digest(centres, kCentres * kAxes);
}

int main(int argc, char** argv) {
  return argc > 1 && argv[1] == std::string("kmeans") ? kmeans() : jacobi();
}
