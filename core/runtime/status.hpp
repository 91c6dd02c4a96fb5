#pragma once

#include <memory>
#include <new>
#include <system_error>

#include "driver.hpp"

namespace tilesmith_export {

// The public header and `describe` have the same list.
enum class Status {
  ok,
  invalid_argument,
  unsupported_size,
  misaligned,
  unsupported_device,
  no_driver,
  out_of_memory,
  cuda_error,
  bad_weights
};

const char* describe(Status status);

Status status_of(Result result);

/// The driver's result behind this thread's latest Status::cuda_error.
Result last_driver_result();

/// No exception may leave a function of the C interface.
template <class Action>
Status catching_failures(const Action& action) {
  try {
    return action();
  } catch (const DriverFailure& failure) {
    return status_of(failure.result);
  } catch (const std::bad_alloc&) {
    return Status::out_of_memory;
  } catch (const std::system_error&) {  // A thread could not start.
    return Status::out_of_memory;
  }
}

/// Gives the caller a new Handle if `set_up` succeeds on it, and otherwise null. `Handle` is the type,
/// derived from Layer or Pipeline, that an export's header declares.
template <class Handle, class SetUp>
Status create_handle(Handle** handle, const SetUp& set_up) {
  if (handle == nullptr) return Status::invalid_argument;
  *handle = nullptr;
  return catching_failures([&] {
    auto made = std::make_unique<Handle>();
    const Status status = set_up(*made);
    if (status == Status::ok) *handle = made.release();
    return status;
  });
}

}  // namespace tilesmith_export
