#include "core/worker/server.hpp"

#include <malloc.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <iostream>
#include <nlohmann/json.hpp>
#include <thread>

#include "core/compile/compiler.hpp"
#include "core/measure/network/workload.hpp"
#include "core/worker/channel.hpp"

namespace tilesmith {
namespace {

/// Ends this process when the host's end of the channel closes, even while a kernel or a compile is stuck.
void end_with_host() {
  std::thread([] {
    pollfd hangup{.fd = kWorkerDescriptor, .events = POLLRDHUP};
    while (::poll(&hangup, 1, -1) < 0 && errno == EINTR) {
    }
    ::kill(::getpid(), SIGKILL);
  }).detach();
}

/// NVRTC frees its memory after each compile. Keeping it, in huge pages, saves faulting it in again.
void keep_the_heap() {
  constexpr int kBytes = 128 << 20;
  constexpr std::uintptr_t kHugePage = 2 << 20;
  ::mallopt(M_ARENA_MAX, 1);
  ::mallopt(M_MMAP_MAX, 0);
  ::mallopt(M_TRIM_THRESHOLD, 2 * kBytes);
  ::mallopt(M_TOP_PAD, kBytes);
  char* const start = static_cast<char*>(::sbrk(0));
  void* volatile grown = std::malloc(kBytes / 2);  // Or else the compiler would leave it out.
  std::free(grown);
  const std::uintptr_t skipped = -reinterpret_cast<std::uintptr_t>(start) % kHugePage;
  ::madvise(start + skipped, kBytes, MADV_HUGEPAGE);
}

/// Calls `method` with the arguments that follow the name in `request`.
template <class Result, class... Parameters>
Json answer_by(Result (Device::*method)(Parameters...), Device& device, const Json& request) {
  const auto call = [&](const std::string& /*name*/, const auto&... values) {
    return (device.*method)(values...);
  };
  const auto parts = request.get<std::tuple<std::string, std::decay_t<Parameters>...>>();
  if constexpr (!std::is_void_v<Result>) return std::apply(call, parts);
  std::apply(call, parts);
  return nullptr;
}

/// A request is [name, arguments...]. RemoteDevice is the other side.
Json answer_for(Device& device, const Json& request) {
  const auto name = request.at(0).get<std::string>();
  if (name == "list") return answer_by(&Device::list, device, request);
  if (name == "open") return answer_by(&Device::open, device, request);
  if (name == "obstacle") return answer_by(&Device::obstacle, device, request);
  if (name == "load") return answer_by(&Device::load, device, request);
  if (name == "switch_workload") return answer_by(&Device::switch_workload, device, request);
  if (name == "reaches_end_of") return answer_by(&Device::reaches_end_of, device, request);
  if (name == "vendor_version") return answer_by(&Device::vendor_version, device, request);
  if (name == "vendor_options") return answer_by(&Device::vendor_options, device, request);
  if (name == "prepare_vendor") return answer_by(&Device::prepare_vendor, device, request);
  if (name == "enter") return answer_by(&Device::enter, device, request);
  if (name == "enter_vendor") return answer_by(&Device::enter_vendor, device, request);
  if (name == "load_pipeline") return answer_by(&Device::load_pipeline, device, request);
  if (name == "enter_pipeline") return answer_by(&Device::enter_pipeline, device, request);
  if (name == "load_network") return answer_by(&Device::load_network, device, request);
  if (name == "enter_network") return answer_by(&Device::enter_network, device, request);
  if (name == "verify_network") return answer_by(&Device::verify_network, device, request);
  if (name == "lap") return answer_by(&Device::lap, device, request);
  if (name == "glance") return answer_by(&Device::glance, device, request);
  if (name == "launch_us") return answer_by(&Device::launch_us, device, request);
  if (name == "recheck") return answer_by(&Device::recheck, device, request);
  if (name == "check_alignment") return answer_by(&Device::check_alignment, device, request);
  if (name == "check_waits") return answer_by(&Device::check_waits, device, request);
  if (name == "learn") return answer_by(&Device::learn, device, request);
  if (name == "check_on") return answer_by(&Device::check_on, device, request);
  if (name == "profile") return answer_by(&Device::profile, device, request);
  if (name == "count_instructions") return answer_by(&Device::count_instructions, device, request);
  if (name == "survey_values") return answer_by(&Device::survey_values, device, request);
  if (name == "clear") return answer_by(&Device::clear, device, request);
  throw Error("the worker does not know '" + name + "'; it is from another version of tilesmith");
}

Json reply_to(const Json& request, bool compiles, Device& device) {
  try {
    if (compiles) return compile_here(request.get<Program>());
    return {{"value", answer_for(device, request)}};
  } catch (const CandidateFault& fault) {
    return {{"error", fault.what()}, {"status", fault.status()}};
  } catch (const std::exception& error) {
    return {{"error", error.what()}};
  }
}

}  // namespace

int serve_host(int argc, char** argv, Device& device) {
  struct stat descriptor {};
  if (argc != 2 || ::fstat(kWorkerDescriptor, &descriptor) != 0 || !S_ISSOCK(descriptor.st_mode)) {
    std::cerr << "This program is started by tilesmith.\n";
    return 2;
  }
  std::signal(SIGTTOU, SIG_IGN);  // It is in a background group, and may still print to the terminal.
  const bool compiles = std::string_view(argv[1]) == "compile";
  if (compiles) keep_the_heap();
  end_with_host();
  // Compilers yield to the processes that keep the GPU busy.
  if (compiles) ::setpriority(PRIO_PROCESS, 0, std::min(19, ::getpriority(PRIO_PROCESS, 0) + 5));

  Channel channel{FileDescriptor(kWorkerDescriptor)};
  for (Json request; channel.receive(request) && channel.send(reply_to(request, compiles, device));) {
  }
  // Nothing is left to save, and tearing down a context that has faulted can hang.
  ::_exit(0);
}

}  // namespace tilesmith
