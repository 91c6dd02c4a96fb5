#include "core/gpu/counters/range_profiler.hpp"

#include <fmt/format.h>

#include "core/base/at_scope_end.hpp"
#include "core/gpu/counters/cupti.hpp"

namespace tilesmith {

RangeProfiler::RangeProfiler(const Context& context) : context_(context) {
  TILESMITH_CU(CtxGetCurrent, &cuda_context_);
  TILESMITH_CUPTI(cuptiProfilerInitialize, Profiler_Initialize);
  chip_ = TILESMITH_CUPTI(cuptiDeviceGetChipName, Device_GetChipName,
                          .deviceIndex = static_cast<std::size_t>(context.ordinal()))
              .pChipName;
  availability_.resize(TILESMITH_CUPTI(cuptiProfilerGetCounterAvailability, Profiler_GetCounterAvailability,
                                       .ctx = cuda_context_)
                           .counterAvailabilityImageSize);
  TILESMITH_CUPTI(cuptiProfilerGetCounterAvailability, Profiler_GetCounterAvailability, .ctx = cuda_context_,
                  .counterAvailabilityImageSize = availability_.size(),
                  .pCounterAvailabilityImage = availability_.data());
}

const RangeProfiler::Schedule& RangeProfiler::schedule_for(const std::vector<std::string>& counters) {
  if (const auto known = schedules_.find(counters); known != schedules_.end()) return known->second;
  std::vector<std::string> offered = counters;
  std::erase_if(offered, [this](const std::string& counter) { return !is_known_counter(chip_, counter); });
  const CounterSet set(chip_, offered, availability_);
  return schedules_.emplace(counters, Schedule{set, set.config_image()}).first->second;
}

std::vector<LaunchCounters> RangeProfiler::collect(const std::vector<std::string>& counters,
                                                   std::size_t launches,
                                                   const std::function<void()>& enqueue) {
  const Schedule& schedule = schedule_for(counters);
  std::vector<const char*> names = schedule.set.names();
  const std::size_t room = launches + 1;  // So that a launch too many is seen.
  context_.synchronize();

  std::vector<std::uint8_t> data;  // CUPTI keeps its address, so it has to outlive the session.
  CUpti_RangeProfiler_Object* profiler =
      TILESMITH_CUPTI(cuptiRangeProfilerEnable, RangeProfiler_Enable, .ctx = cuda_context_)
          .pRangeProfilerObject;
  const AtScopeEnd end_session([profiler] {
    TILESMITH_CUPTI(cuptiRangeProfilerDisable, RangeProfiler_Disable, .pRangeProfilerObject = profiler);
  });
  data.resize(TILESMITH_CUPTI(cuptiRangeProfilerGetCounterDataSize, RangeProfiler_GetCounterDataSize,
                              .pRangeProfilerObject = profiler, .pMetricNames = names.data(),
                              .numMetrics = names.size(), .maxNumOfRanges = room,
                              .maxNumRangeTreeNodes = static_cast<std::uint32_t>(room))
                  .counterDataSize);
  TILESMITH_CUPTI(cuptiRangeProfilerCounterDataImageInitialize, RangeProfiler_CounterDataImage_Initialize,
                  .pRangeProfilerObject = profiler, .counterDataSize = data.size(),
                  .pCounterData = data.data());
  TILESMITH_CUPTI(cuptiRangeProfilerSetConfig, RangeProfiler_SetConfig, .pRangeProfilerObject = profiler,
                  .configSize = schedule.config.size(), .pConfig = schedule.config.data(),
                  .counterDataImageSize = data.size(), .pCounterDataImage = data.data(),
                  .range = CUPTI_AutoRange, .replayMode = CUPTI_UserReplay, .maxRangesPerPass = room,
                  .numNestingLevels = 1, .minNestingLevel = 1, .passIndex = 0, .targetNestingLevel = 1);

  for (bool has_all_passes = false; !has_all_passes;) {
    TILESMITH_CUPTI(cuptiRangeProfilerStart, RangeProfiler_Start, .pRangeProfilerObject = profiler);
    enqueue();
    context_.synchronize();
    has_all_passes =
        TILESMITH_CUPTI(cuptiRangeProfilerStop, RangeProfiler_Stop, .pRangeProfilerObject = profiler)
            .isAllPassSubmitted != 0;
  }

  const std::size_t dropped = TILESMITH_CUPTI(cuptiRangeProfilerDecodeData, RangeProfiler_DecodeData,
                                              .pRangeProfilerObject = profiler)
                                  .numOfRangeDropped;
  const std::size_t ranges =
      TILESMITH_CUPTI(cuptiRangeProfilerGetCounterDataInfo, RangeProfiler_GetCounterDataInfo,
                      .pCounterDataImage = data.data(), .counterDataImageSize = data.size())
          .numTotalRanges;
  if (dropped != 0 || ranges != launches) {
    throw Error(fmt::format("CUPTI saw {} launches where {} were made", ranges + dropped, launches));
  }
  std::vector<LaunchCounters> values;
  values.reserve(ranges);
  for (std::size_t range = 0; range < ranges; ++range) values.push_back(schedule.set.evaluate(data, range));
  return values;
}

}  // namespace tilesmith
