#include "realigner.hpp"

#include <algorithm>

namespace tilesmith_export {
namespace {

// PTX, because an export is built without a CUDA compiler and may run on any GPU. A thread writes one aligned
// packet of 16 bytes, which it shifts together from the five words around its source. The first block also
// copies the bytes before and after the packets.
constexpr const char* kCopyKernel = R"(
.version 7.0
.target sm_75
.address_size 64
.visible .entry realign(.param .u64 to, .param .u64 from, .param .u64 head, .param .u64 packets,
                        .param .u64 bytes) {
  .reg .pred %skips, %is_tail;
  .reg .u32 %block, %thread, %shift, %word<5>;
  .reg .u64 %to, %from, %head, %packets, %bytes, %i, %at, %source, %target;
  ld.param.u64 %to, [to];
  ld.param.u64 %from, [from];
  ld.param.u64 %head, [head];
  ld.param.u64 %packets, [packets];
  ld.param.u64 %bytes, [bytes];
  mov.u32 %block, %ctaid.x;
  mov.u32 %thread, %tid.x;
  cvt.u64.u32 %i, %thread;
  mad.wide.u32 %i, %block, 256, %i;

  setp.ge.u64 %skips, %i, %packets;
  @%skips bra ends;
  mad.lo.u64 %at, %i, 16, %head;
  add.u64 %source, %from, %at;
  add.u64 %target, %to, %at;
  cvt.u32.u64 %shift, %source;
  shl.b32 %shift, %shift, 3;
  and.b64 %source, %source, -4;
  ld.global.u32 %word0, [%source];
  ld.global.u32 %word1, [%source + 4];
  ld.global.u32 %word2, [%source + 8];
  ld.global.u32 %word3, [%source + 12];
  ld.global.u32 %word4, [%source + 16];
  shf.r.wrap.b32 %word0, %word0, %word1, %shift;
  shf.r.wrap.b32 %word1, %word1, %word2, %shift;
  shf.r.wrap.b32 %word2, %word2, %word3, %shift;
  shf.r.wrap.b32 %word3, %word3, %word4, %shift;
  st.global.v4.u32 [%target], {%word0, %word1, %word2, %word3};

ends:
  setp.ne.u32 %skips, %block, 0;
  @%skips ret;
  setp.ge.u64 %is_tail, %i, %head;
  @%is_tail mad.lo.u64 %i, %packets, 16, %i;
  setp.ge.u64 %skips, %i, %bytes;
  @%skips ret;
  add.u64 %source, %from, %i;
  add.u64 %target, %to, %i;
  ld.global.u8 %word0, [%source];
  st.global.u8 [%target], %word0;
  ret;
})";
constexpr unsigned kCopyThreads = 256;

}  // namespace

void Realigner::load() {
  static const Kernel kernel = [] {
    Kernel made;
    made.ptx = {75, kCopyKernel, {"realign"}, {}};
    return made;
  }();
  module_ = Module::load(kernel, /*share=*/true);
}

void Realigner::copy(Address to, Address from, std::uint64_t bytes, Stream stream) const {
  if (bytes == 0) return;
  // The packets start at a sector, and leave a word at each end so that no load reaches outside the source.
  constexpr std::uint64_t kWord = 4, kPacket = 16, kSector = 32;
  std::uint64_t head = kWord + (0 - to - kWord) % kSector;
  std::uint64_t packets = (bytes - std::min(bytes, head + kWord)) / kPacket;
  const auto blocks = static_cast<unsigned>(packets / kCopyThreads + 1);
  const LaunchConfig config{{blocks, 1, 1}, {kCopyThreads, 1, 1}, 0, stream, nullptr, 0};
  void* arguments[] = {&to, &from, &head, &packets, &bytes, nullptr};
  check(driver()->launch(&config, module_->functions()->handle, arguments, nullptr));
}

}  // namespace tilesmith_export
