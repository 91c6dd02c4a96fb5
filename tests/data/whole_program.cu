// Kernels among much host code. It builds with `nvcc --expt-relaxed-constexpr`.
#include <cublas_v2.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>
#include <sys/time.h>
#include <thrust/device_vector.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <functional>
#include <iostream>
#include <random>
#include <stdexcept>
#include <string>
#include <vector>

using namespace std;
using std::cout;
using Clock = std::chrono::steady_clock;
namespace chrono_ = std::chrono;
typedef vector<float> Floats;

#define HOST_DEVICE __host__ __device__ __forceinline__
#define HOST __host__
#define CHECK(call)                                                             \
  do {                                                                          \
    const cudaError_t status = (call);                                          \
    if (status != cudaSuccess) throw runtime_error(cudaGetErrorString(status)); \
  } while (0)

static std::mt19937 generator(42);
static Floats weights;
const std::string kUsage = R"(usage: } " program {)";
std::function<void(int)> on_progress;
cublasHandle_t handle;

constexpr int ceil_div(int a, int b) {
  return (a + b - 1) / b;
}

template <class T>
struct Traits {
  static constexpr int kWidth = 1;
};

template <>
struct Traits<float> {
  static constexpr int kWidth = 4;
  static std::string name() { return "float"; }
};

struct Grid {
  float* cells;
  int count;

  Grid() = default;
  explicit Grid(int n) : cells{nullptr}, count(n) { CHECK(cudaMalloc(&cells, n * sizeof(float))); }
  HOST_DEVICE float& operator()(int i) const { return cells[i]; }
  HOST int size() const { return count; }
  Floats download() const;
  friend std::ostream& operator<<(std::ostream& out, const Grid& grid) { return out << grid.count; }
};

Floats Grid::download() const {
  Floats copy(count);
  CHECK(cudaMemcpy(copy.data(), cells, count * sizeof(float), cudaMemcpyDeviceToHost));
  return copy;
}

class Timer;
double seconds(const Timer& timer);

class Timer {
 public:
  Timer();
  ~Timer() { cout << seconds(*this) << '\n'; }
  Clock::time_point start;
};

Timer::Timer() : start(Clock::now()) {}

double seconds(const Timer& timer) {
  return chrono_::duration<double>(Clock::now() - timer.start).count();
}

struct Failure : std::runtime_error {
  using std::runtime_error::runtime_error;
};

__host__ static float sum(const float* values, int n) {
  return n == 0 ? 0 : values[0] + sum(values + 1, n - 1);
}

#ifdef __cplusplus
extern "C" {
#endif
inline double now() {
  timeval time;
  gettimeofday(&time, nullptr);
  return time.tv_sec + time.tv_usec / 1'000'000.0;
}
#ifdef __cplusplus
}
#endif

namespace sim {

template <class T, int BLOCK>
__global__ void __launch_bounds__(BLOCK) relax(Grid grid, const T* __restrict__ weights) {
  static_assert(Traits<float>::kWidth == 4);
  constexpr int size = ceil_div(BLOCK, 32);
  const float sum = weights[threadIdx.x % size];
  grid(threadIdx.x) = sqrt(sum) * M_PI;
}

template <class T>
void relax(Grid grid, const T* weights, cudaStream_t stream = nullptr) {
  relax<T, 128><<<ceil_div(grid.size(), 128), 128, 0, stream>>>(grid, weights);
#ifndef NDEBUG
  CHECK(cudaGetLastError());
#endif
}

#define INSTANTIATE(T) template void relax<T>(Grid, const T*, cudaStream_t);
INSTANTIATE(float)
template void relax<__half>(Grid, const __half*, cudaStream_t);

}  // namespace sim

int main(int argc, char** argv) try {
  const Timer timer;
  thrust::device_vector<float> on_device(4, now());
  const Grid grid(argc > 1 ? stoi(argv[1]) : 128);
  sim::relax(grid, thrust::raw_pointer_cast(on_device.data()));
  cout << Traits<float>::name() << grid << sum(grid.download().data(), grid.size()) << endl;
} catch (const Failure& failure) {
  cerr << kUsage << failure.what();
}
