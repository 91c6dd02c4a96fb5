#include "prefetcher.hpp"

namespace tilesmith_export {
namespace {

// PTX, because an export is built without a CUDA compiler. Each thread has one extent, and the blocks share
// its pieces. The next kernel may start at once. Its wait covers the kernel before this one only if this one
// waits too. One block does that, and the others leave their SMs free.
constexpr const char* kPrefetchKernel = R"(
.version 8.0
.target sm_90
.address_size 64
.visible .entry prefetch_extents(.param .align 8 .b8 extents[512]) {
  .reg .pred %done, %leaves;
  .reg .u32 %block, %blocks, %thread, %size;
  .reg .u64 %place, %start, %bytes, %at, %left, %piece;
  griddepcontrol.launch_dependents;
  mov.u32 %block, %ctaid.x;
  mov.u32 %blocks, %nctaid.x;
  mov.u32 %thread, %tid.x;
  mov.u64 %place, extents;
  mad.wide.u32 %place, %thread, 16, %place;
  ld.param.u64 %start, [%place];
  ld.param.u64 %bytes, [%place + 8];
  mul.wide.u32 %at, %block, 16384;
next_piece:
  setp.ge.u64 %done, %at, %bytes;
  @%done bra finish;
  sub.u64 %left, %bytes, %at;
  min.u64 %left, %left, 16384;
  cvt.u32.u64 %size, %left;
  add.u64 %piece, %start, %at;
  cp.async.bulk.prefetch.L2.global [%piece], %size;
  mad.wide.u32 %at, %blocks, 16384, %at;
  bra next_piece;
finish:
  setp.ne.u32 %leaves, %block, 0;
  @%leaves ret;
  griddepcontrol.wait;
  ret;
})";
constexpr unsigned kPrefetchBlocks = 32;

}  // namespace

void Prefetcher::Job::add(const std::vector<Extent>& extents) {
  for (const Extent& extent : extents) {
    if (count_ < kMostExtents) extents_[count_++] = extent;
  }
}

void Prefetcher::load() {
  int device = 0, major = 0;
  check(driver()->get_context_device(&device));
  check(driver()->get_device_attribute(&major, kDeviceMajor, device));
  if (major < 9) return;
  check(driver()->load_module(module_.receiver(driver()->unload_module), kPrefetchKernel));
  check(driver()->get_function(&function_, module_.get(), "prefetch_extents"));
}

void Prefetcher::launch(Job& job, Stream stream) const {
  static_assert(sizeof job.extents_ == 512, "the kernel takes this many bytes");
  if (function_ == nullptr) return;
  const LaunchAttribute overlap{kLaunchOverlap, {1}};
  const LaunchConfig config{{kPrefetchBlocks, 1, 1}, {Job::kMostExtents, 1, 1}, 0, stream, &overlap, 1};
  void* arguments[] = {job.extents_, nullptr};
  check(driver()->launch(&config, function_, arguments, nullptr));
}

}  // namespace tilesmith_export
