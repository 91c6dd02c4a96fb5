// As much of CUPTI's activities and callbacks as the tracer uses.
#include "tests/tracer/programs/fake_cupti.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <mutex>
#include <set>
#include <vector>

namespace {

constexpr std::size_t kSlot = 512;  // For each record.

constexpr std::array kDriverCalls{"",         "cuMemAlloc_v2", "cuMemFree_v2", "cuMemsetD8_v2_ptds",
                                  "cuMemcpy", "cuLaunchKernel"};

struct State {
  std::mutex mutex;
  std::vector<std::uint8_t> queued;
  std::set<CUpti_ActivityKind> enabled;
  std::set<CUpti_CallbackId> calls;
  std::set<CUpti_CallbackId> driver_calls;
  CUpti_CallbackFunc subscriber = nullptr;
  bool has_running_kernel = false, are_buffers_cleared = false;
  CUpti_BuffersCallbackRequestFunc request = nullptr;
  CUpti_BuffersCallbackCompleteFunc complete = nullptr;
};
State& state = *new State;  // It is used at exit too.

}  // namespace

void tilesmith::test::queue_record(const void* record, std::size_t bytes) {
  const std::lock_guard lock(state.mutex);
  const CUpti_ActivityKind kind = static_cast<const CUpti_Activity*>(record)->kind;
  const bool is_enabled_call = kind == CUPTI_ACTIVITY_KIND_RUNTIME &&
                               state.calls.contains(static_cast<const CUpti_ActivityAPI*>(record)->cbid);
  if (!state.enabled.contains(kind) && !is_enabled_call) return;
  if (kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL &&
      static_cast<const CUpti_ActivityKernel9*>(record)->end == 0)
    state.has_running_kernel = true;
  state.queued.resize(state.queued.size() + kSlot);
  std::memcpy(&state.queued[state.queued.size() - kSlot], record, bytes);
}

void tilesmith::test::report_call(const std::string& name, const void* parameters,
                                  const std::function<void()>& work, const char* kernel) {
  const CUpti_CallbackId id = std::ranges::find(kDriverCalls, name) - kDriverCalls.begin();
  CUresult result = CUDA_SUCCESS;
  for (const CUpti_ApiCallbackSite site : {CUPTI_API_ENTER, CUPTI_API_EXIT}) {
    const CUpti_CallbackData data{site, name.c_str(), parameters, &result, kernel};
    if (state.driver_calls.contains(id)) state.subscriber(nullptr, CUPTI_CB_DOMAIN_DRIVER_API, id, &data);
    if (site == CUPTI_API_ENTER) work();
  }
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle* /*handle*/, CUpti_CallbackFunc callback, void* /*user*/) {
  state.subscriber = callback;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiEnableCallback(std::uint32_t /*enable*/, CUpti_SubscriberHandle /*handle*/,
                                CUpti_CallbackDomain domain, CUpti_CallbackId id) {
  if (domain == CUPTI_CB_DOMAIN_DRIVER_API) state.driver_calls.insert(id);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityFlushAll(std::uint32_t flag) {
  const std::lock_guard lock(state.mutex);
  if (state.has_running_kernel && flag != CUPTI_ACTIVITY_FLAG_FLUSH_FORCED) return CUPTI_SUCCESS;
  for (std::size_t done = 0; done < state.queued.size();) {
    std::uint8_t* buffer = nullptr;
    std::size_t size = 0, most = 0;
    state.request(&buffer, &size, &most);
    const std::size_t used = std::min(size / kSlot * kSlot, state.queued.size() - done);
    if (state.are_buffers_cleared && std::any_of(buffer, buffer + size, std::identity())) std::abort();
    std::memcpy(buffer, &state.queued[done], used);
    state.complete(nullptr, 0, buffer, size, used);
    done += used;
  }
  state.queued.clear();
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNextRecord(std::uint8_t* buffer, std::size_t bytes, CUpti_Activity** record) {
  std::uint8_t* next = *record == nullptr ? buffer : reinterpret_cast<std::uint8_t*>(*record) + kSlot;
  *record = reinterpret_cast<CUpti_Activity*>(next);
  return next < buffer + bytes ? CUPTI_SUCCESS : CUPTI_ERROR_MAX_LIMIT_REACHED;
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc request,
                                           CUpti_BuffersCallbackCompleteFunc complete) {
  state.request = request;
  state.complete = complete;
  return std::getenv("TILESMITH_TEST_CUPTI_BUSY") != nullptr ? CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED
                                                             : CUPTI_SUCCESS;
}

CUptiResult cuptiActivitySetAttribute(CUpti_ActivityAttribute attribute, std::size_t* /*size*/, void* value) {
  if (attribute == CUPTI_ACTIVITY_ATTR_ZEROED_OUT_ACTIVITY_BUFFER)
    state.are_buffers_cleared = *static_cast<const std::uint8_t*>(value) != 0;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) {
  state.enabled.insert(kind);
  return CUPTI_SUCCESS;
}

#ifndef CUPTI_12_4
CUptiResult cuptiActivityEnableRuntimeApi(CUpti_CallbackId id, std::uint8_t enable) {
  if (enable != 0) state.calls.insert(id);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnableDriverApi(CUpti_CallbackId /*id*/, std::uint8_t /*enable*/) {
  return CUPTI_SUCCESS;
}
#endif

CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain domain, std::uint32_t id, const char** name) {
  if (domain == CUPTI_CB_DOMAIN_DRIVER_API && id < kDriverCalls.size()) {
    *name = kDriverCalls.at(id);
    return CUPTI_SUCCESS;
  }
  if (domain != CUPTI_CB_DOMAIN_RUNTIME_API) return CUPTI_ERROR_INVALID_PARAMETER;
  *name = id == CUPTI_RUNTIME_TRACE_CBID_cudaLaunchKernel_v7000        ? "cudaLaunchKernel_v7000"
          : id == CUPTI_RUNTIME_TRACE_CBID_cudaLaunchKernel_ptsz_v7000 ? "cudaLaunchKernel_ptsz_v7000"
          : id == CUPTI_RUNTIME_TRACE_CBID_cudaGetLastError_v3020      ? "cudaGetLastError_v3020"
                                                                       : "cudaOther_v3020";
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext /*context*/, std::uint32_t /*stream*/,
                                              std::size_t* dropped) {
  *dropped = 0;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetResultString(CUptiResult /*result*/, const char** text) {
  *text = "a planted error";
  return CUPTI_SUCCESS;
}

CUptiResult cuptiSetThreadIdType(CUpti_ActivityThreadIdType /*type*/) {
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityConfigureUnifiedMemoryCounter(CUpti_ActivityUnifiedMemoryCounterConfig* /*config*/,
                                                       std::uint32_t /*count*/) {
  return CUPTI_SUCCESS;
}
