#pragma once

#include <cupti.h>

#include <cstddef>

namespace tilesmith::test {

/// Queues an activity record if its kind is enabled. The next flush hands it over.
void queue_record(const void* record, std::size_t bytes);

}  // namespace tilesmith::test
