#pragma once

#include <string>

namespace tilesmith::test {

/// What a candidate can make the test device do.
enum class Fault {
  none,
  wrong,
  refused,
  sticky,
  dies,
  hangs,
  wrong_when_repeated,
  wrong_at_size_one,
  dies_in_the_race,
  lucky,
  needs_32_bytes,
  wrong_above_1000,
  takes_a_third_of_memory,
  takes_all_memory,
  keeps_memory,  ///< Nothing more fits its worker.
  strays_far     ///< It passes, but damages the workloads that are set aside.
};

/// A script's `fault`, for this candidate alone.
inline std::string fault_at(int candidate, Fault fault) {
  return std::to_string(static_cast<int>(fault)) + " if I == " + std::to_string(candidate) + " else 0";
}

}  // namespace tilesmith::test
