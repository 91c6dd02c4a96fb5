#include "status.hpp"

namespace tilesmith_export {
namespace {

thread_local Result last_result = kSuccess;

}  // namespace

const char* describe(Status status) {
  constexpr const char* kTexts[] = {
      "no error",
      ("a pointer is null or in the wrong memory, buffers overlap, or a size, an index or a scalar "
       "is out of range"),
      "no exported kernel is valid at this size",
      "no exported kernel is valid at this alignment; align the buffers to 256 bytes",
      "no exported kernel runs on this GPU; tune again on it",
      "there is no GPU, or no NVIDIA driver for CUDA 12 or later",
      "out of memory",
      "a call to the CUDA driver failed",
      "the weights file is missing, damaged or another model's"};
  if (status == Status::cuda_error && last_result == kErrorUnsupportedPtx)
    return "the NVIDIA driver is older than the compiler of these kernels; update it";
  if (status == Status::cuda_error && last_result == kErrorInvalidImage)
    return "the library was built from a damaged file in bundle/; export it again";
  return status >= Status::ok && status <= Status::bad_weights ? kTexts[static_cast<int>(status)]
                                                               : "an unknown status";
}

Result last_driver_result() {
  return last_result;
}

Status status_of(Result result) {
  if (result == kSuccess) return Status::ok;
  last_result = result;
  return result == kErrorOutOfMemory ? Status::out_of_memory : Status::cuda_error;
}

}  // namespace tilesmith_export
