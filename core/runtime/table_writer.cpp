#include "table_writer.hpp"

namespace tilesmith_export {
namespace {

// PTX, because an export is built without a CUDA compiler and may run on any GPU.
constexpr const char* kTableKernel = R"(
.version 7.0
.target sm_75
.address_size 64
.visible .entry write_pointer_table(.param .align 8 .b8 job[544]) {
  .reg .pred %outside;
  .reg .u32 %block, %thread;
  .reg .u64 %i, %table, %entries, %rows, %stride, %buffer, %row, %place, %pointer;
  mov.u32 %block, %ctaid.x;
  mov.u32 %thread, %tid.x;
  cvt.u64.u32 %i, %thread;
  mad.wide.u32 %i, %block, 256, %i;
  ld.param.u64 %table, [job];
  ld.param.u64 %entries, [job + 8];
  ld.param.u64 %rows, [job + 16];
  ld.param.u64 %stride, [job + 24];
  setp.ge.u64 %outside, %i, %entries;
  @%outside ret;
  div.u64 %buffer, %i, %rows;
  rem.u64 %row, %i, %rows;
  mov.u64 %place, job;
  mad.lo.u64 %place, %buffer, 8, %place;
  ld.param.u64 %pointer, [%place + 32];
  mad.lo.u64 %pointer, %row, %stride, %pointer;
  mad.lo.u64 %table, %i, 8, %table;
  st.u64 [%table], %pointer;
  ret;
})";
constexpr unsigned kTableThreads = 256;
static_assert(sizeof(TableWriter::Job) == 544, "the kernel takes this many bytes");

}  // namespace

TableWriter::TableWriter() {
  check(driver()->load_module(module_.receiver(driver()->unload_module), kTableKernel));
  check(driver()->get_function(&function_, module_.get(), "write_pointer_table"));
}

void TableWriter::write(Job job, Stream stream) const {
  if (job.entries == 0) return;
  const auto blocks = static_cast<unsigned>((job.entries + kTableThreads - 1) / kTableThreads);
  const LaunchConfig config{{blocks, 1, 1}, {kTableThreads, 1, 1}, 0, stream, nullptr, 0};
  void* arguments[] = {&job, nullptr};
  check(driver()->launch(&config, function_, arguments, nullptr));
}

}  // namespace tilesmith_export
