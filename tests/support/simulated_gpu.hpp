#pragma once

#include <functional>

#include "core/runtime/driver.hpp"

/// A driver whose memory is the host's, and whose streams put their work off and take turns at random. So a
/// missing wait gives a wrong result.
namespace tilesmith::test::simulated_gpu {

/// Starts afresh. The call with the number `failing_call`, counted from 1, will fail.
const tilesmith_export::Driver& open(unsigned seed, int failing_call = 0);

void enqueue(tilesmith_export::Stream stream, std::function<void()> work);

struct Counts {
  int calls = 0, graph_launches = 0, gathers = 0;
  int objects = 0, waiting_work = 0;
};
const Counts& counts();

}  // namespace tilesmith::test::simulated_gpu
