#include "core/compile/host_names.hpp"

#include <cctype>

#include "core/compile/scan/words.hpp"

namespace tilesmith {
namespace {

/// True for "cudaMalloc" and the prefix "cuda", but not for "cudamalloc".
bool continues_in_capitals(std::string_view word, const scan::Words& prefixes) {
  return std::ranges::any_of(prefixes, [word](std::string_view prefix) {
    return word.size() > prefix.size() && word.starts_with(prefix) &&
           std::isupper(static_cast<unsigned char>(word[prefix.size()])) != 0;
  });
}

}  // namespace

bool is_standard_host_header(std::string_view header) {
  static const scan::Words headers = scan::words_in(
      // C++
      "any atomic barrier bit bitset charconv chrono compare complex concepts condition_variable deque "
      "exception execution filesystem format forward_list fstream functional future initializer_list iomanip "
      "ios iosfwd iostream istream iterator latch list locale map memory mutex new numbers numeric optional "
      "ostream queue random ranges ratio regex semaphore set shared_mutex source_location span sstream stack "
      "stdexcept streambuf string string_view system_error thread typeindex typeinfo unordered_map "
      "unordered_set valarray variant vector version "
      // C and POSIX
      "cctype cerrno cfenv clocale csignal cstdarg ctime cwchar ctype.h dirent.h dlfcn.h errno.h fcntl.h "
      "fenv.h getopt.h locale.h malloc.h memory.h omp.h pthread.h signal.h stdarg.h stdbool.h "
      "strings.h "
      "sys/mman.h sys/resource.h sys/stat.h sys/time.h time.h unistd.h wchar.h");
  return headers.contains(header);
}

bool is_host_header(std::string_view header) {
  static const scan::Words headers = scan::words_in(
      "cublas.h cublasLt.h cublas_v2.h cudaProfiler.h cudaTypedefs.h cuda_profiler_api.h cudnn.h cufft.h "
      "curand.h cusolverDn.h cusparse.h mpi.h nccl.h nvToolsExt.h nvml.h nvrtc.h "
      "thrust/copy.h thrust/device_ptr.h thrust/device_vector.h thrust/execution_policy.h thrust/fill.h "
      "thrust/host_vector.h thrust/reduce.h thrust/scan.h thrust/sequence.h thrust/sort.h "
      "thrust/transform.h");
  // A portable source includes these if it finds a macro such as `__linux__`.
  static const scan::Words of_platform = scan::words_in(
      "alloca.h arm_neon.h arpa/inet.h byteswap.h cpuid.h cxxabi.h emmintrin.h endian.h execinfo.h "
      "immintrin.h "
      "libgen.h linux/limits.h netdb.h netinet/in.h nmmintrin.h poll.h pwd.h sched.h semaphore.h smmintrin.h "
      "sys/ioctl.h sys/param.h sys/socket.h sys/syscall.h sys/sysinfo.h sys/times.h sys/utsname.h sys/wait.h "
      "termios.h x86intrin.h xmmintrin.h");
  return is_standard_host_header(header) || headers.contains(header) || of_platform.contains(header) ||
         header.starts_with("nvtx3/") || is_framework_header(header);
}

bool is_framework_header(std::string_view header) {
  static const scan::Words roots = scan::words_in("ATen Python.h THC c10 nanobind pybind11 torch");
  return roots.contains(header.substr(0, header.find('/')));
}

bool is_host_namespace(std::string_view name) {
  static const scan::Words names = scan::words_in("at c10 nanobind nvtx3 py pybind11 torch");
  return names.contains(name);
}

bool is_framework_macro(std::string_view name) {
  return name.starts_with("PYBIND11_") || name.starts_with("TORCH_LIBRARY") ||
         name.starts_with("STABLE_TORCH_LIBRARY") || name == "NB_MODULE";
}

bool is_host_word(std::string_view word) {
  static const scan::Words words = scan::words_in(
      "CLOCKS_PER_SEC CUcontext CUdevice CUfunction CUmodule CUresult FILE catch curandGenerator_t "
      "curandStatus_t device_vector errno host_vector pthread_mutex_t pthread_t stderr stdin stdout throw "
      "timespec timeval");
  static const scan::Words libraries =
      scan::words_in("MPI_ cublas cudnn cufft cusolver cusparse nccl nvml nvrtc nvtx");
  return words.contains(word) || continues_in_capitals(word, libraries);
}

bool is_host_function(std::string_view name) {
  static const scan::Words functions = scan::words_in(
      "abort aligned_alloc atof atoi atol calloc clock_gettime drand48 exit fclose fflush fgets fopen "
      "fprintf "
      "fputs fread fscanf fwrite getenv getopt gettimeofday memcmp memmove omp_get_wtime perror "
      "posix_memalign "
      "putchar puts qsort rand realloc scanf sleep snprintf sprintf srand sscanf strcmp strcpy strlen "
      "strncmp "
      "strtod strtol time usleep");
  static const scan::Words on_device =
      scan::words_in("cudaGridDependencySynchronize cudaTriggerProgrammaticLaunchCompletion");
  static const scan::Words apis = scan::words_in("cuda cuCtx cuDevice cuLaunch cuMem cuModule cuTensorMap");
  return functions.contains(name) || (continues_in_capitals(name, apis) && !on_device.contains(name));
}

bool is_well_known_in_std(std::string_view name) {
  static const scan::Words names = scan::words_in(
      "cerr chrono cin cout default_random_engine deque endl exception fstream ifstream istream mt19937 "
      "mt19937_64 normal_distribution ofstream ostream ostringstream random_device runtime_error shared_ptr "
      "string string_view stringstream uniform_int_distribution uniform_real_distribution unique_ptr "
      "unordered_map vector");
  return names.contains(name);
}

}  // namespace tilesmith
