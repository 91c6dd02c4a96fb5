#pragma once

#include "tracer/hooks/hook.hpp"

// The program's calls to cuBLAS, cuBLASLt and cuDNN.

namespace tilesmith::trace {

/// Makes the call, and notes it unless one of these libraries is the caller.
Word follow_library_call(Hook& hook, const CallArguments& arguments);

/// Until this, only descriptors are followed.
void start_noting_library_calls();

/// Adds the noted calls to the process's trace. It is for one thread at a time.
void write_library_calls();

}  // namespace tilesmith::trace
