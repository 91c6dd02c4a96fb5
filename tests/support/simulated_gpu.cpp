#include "tests/support/simulated_gpu.hpp"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <list>
#include <map>
#include <optional>
#include <random>
#include <utility>

// NOLINTBEGIN(performance-no-int-to-ptr)
namespace tilesmith::test::simulated_gpu {
namespace {

using tilesmith_export::Address;
using tilesmith_export::Result;
using tilesmith_export::Stream;
using Work = std::deque<std::function<void()>>;

/// How many of a queue's steps must be done. The last record of the one event is such a mark.
struct Mark {
  const std::size_t* done = nullptr;
  std::size_t steps = 0;
};

struct Queue {
  Work waiting;
  std::size_t done = 0;
  std::multimap<std::size_t, Mark> gates;  ///< What the step with this number waits for.
  std::optional<Work> captured;
};

struct Machine {
  std::mt19937 random;
  int failing_call = 0;
  Counts counts;
  std::list<Queue> queues;
  Mark event;
} machine;

Queue& queue_of(Stream stream) {
  return *reinterpret_cast<Queue*>(stream);
}

void advance_one_stream() {
  Queue& queue = *std::next(machine.queues.begin(), std::int64_t(machine.random() % machine.queues.size()));
  const auto [first, end] = queue.gates.equal_range(queue.done);
  const auto is_shut = [](const auto& gate) { return *gate.second.done < gate.second.steps; };
  if (queue.waiting.empty() || std::any_of(first, end, is_shut)) return;
  queue.waiting.front()();
  queue.waiting.pop_front();
  ++queue.done;
  --machine.counts.waiting_work;
}

Mark end_of(const Queue& queue) {
  return {&queue.done, queue.done + queue.waiting.size()};
}

template <class Action>
Result unless_it_fails(const Action& action) {
  if (++machine.counts.calls == machine.failing_call) return tilesmith_export::kErrorOutOfMemory;
  action();
  return tilesmith_export::kSuccess;
}

template <class Handle, class Make>
Result make(Handle* handle, const Make& object) {
  return unless_it_fails([&] {
    *handle = reinterpret_cast<Handle>(object());
    ++machine.counts.objects;
  });
}

template <class Handle>
Result allocate(Handle* handle, std::size_t bytes) {
  return make(handle, [bytes] { return std::malloc(bytes); });
}

Result released() {
  --machine.counts.objects;
  return tilesmith_export::kSuccess;
}

template <class Handle>
Result free_memory(Handle handle) {
  std::free(reinterpret_cast<void*>(handle));
  return released();
}

template <class Handle>
Result free_graph(Handle handle) {
  delete reinterpret_cast<Work*>(handle);
  return released();
}

Result copy(Address to, Address from, std::size_t bytes, Stream stream) {
  return unless_it_fails([=] {
    enqueue(stream, [=] { std::memcpy(reinterpret_cast<void*>(to), reinterpret_cast<void*>(from), bytes); });
  });
}

Result gather(const tilesmith_export::LaunchConfig* config, CUfunc_st* /*function*/, void** arguments,
              void** /*extra*/) {
  const auto argument = [arguments](int place) { return *static_cast<std::uint64_t*>(arguments[place]); };
  const auto work = [to = reinterpret_cast<char*>(argument(0)), from = reinterpret_cast<char*>(argument(1)),
                     order = reinterpret_cast<std::int64_t*>(argument(2)), rows = argument(3),
                     bytes = argument(4)] {
    for (std::size_t row = 0; row < rows; ++row)
      std::memcpy(to + row * bytes, from + order[row] * bytes, bytes);
  };
  ++machine.counts.gathers;
  return unless_it_fails([&] { enqueue(config->stream, work); });
}

Result launch_graph(CUgraphExec_st* graph, Stream stream) {
  ++machine.counts.graph_launches;
  return unless_it_fails([&] {
    for (const auto& work : *reinterpret_cast<Work*>(graph)) enqueue(stream, work);
  });
}

const tilesmith_export::Driver kDriver{
    .allocate = allocate<Address>,
    .free = free_memory<Address>,
    .copy = copy,
    .launch = gather,
    .synchronize_stream =
        [](Stream stream) {
          while (!queue_of(stream).waiting.empty()) advance_one_stream();
          return unless_it_fails([] {});
        },
    .allocate_pinned = [](void** memory, std::size_t bytes, unsigned) { return allocate(memory, bytes); },
    .free_pinned = free_memory<void*>,
    .get_pointer_attribute =
        [](void* value, int, Address address) {
          return unless_it_fails([&] { std::memcpy(value, &address, sizeof address); });
        },
    .create_stream = [](Stream* stream,
                        unsigned) { return make(stream, [] { return &machine.queues.emplace_back(); }); },
    .destroy_stream = [](Stream) { return released(); },
    .create_event = [](CUevent_st** event, unsigned) { return allocate(event, 1); },
    .destroy_event = free_memory<CUevent_st*>,
    .record_event =
        [](CUevent_st*, Stream stream) {
          return unless_it_fails([&] { machine.event = end_of(queue_of(stream)); });
        },
    .wait_for_event =
        [](Stream stream, CUevent_st*, unsigned) {
          return unless_it_fails(
              [&] { queue_of(stream).gates.emplace(end_of(queue_of(stream)).steps, machine.event); });
        },
    .begin_capture = [](Stream stream,
                        int) { return unless_it_fails([&] { queue_of(stream).captured.emplace(); }); },
    .end_capture =
        [](Stream stream, CUgraph_st** graph) {
          return make(graph, [&] { return new Work(*std::exchange(queue_of(stream).captured, {})); });
        },
    .instantiate_graph =
        [](CUgraphExec_st** made, CUgraph_st* graph, unsigned long long) {
          return make(made, [&] { return new Work(*reinterpret_cast<Work*>(graph)); });
        },
    .launch_graph = launch_graph,
    .destroy_graph = free_graph<CUgraph_st*>,
    .destroy_executable = free_graph<CUgraphExec_st*>};

}  // namespace

const tilesmith_export::Driver& open(unsigned seed, int failing_call) {
  machine = {std::mt19937(seed), failing_call};
  return kDriver;
}

void enqueue(Stream stream, std::function<void()> work) {
  Queue& queue = queue_of(stream);
  if (queue.captured) return queue.captured->push_back(std::move(work));
  queue.waiting.push_back(std::move(work));
  ++machine.counts.waiting_work;
  if (machine.random() % 4 == 0) advance_one_stream();
}

const Counts& counts() {
  return machine.counts;
}

}  // namespace tilesmith::test::simulated_gpu
// NOLINTEND(performance-no-int-to-ptr)
