#include "tests/fuzz/fuzz_target.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  try {
    read_input({data, data + size});
  } catch (
      const tilesmith::InputError&) {  // NOLINT(bugprone-empty-catch): that is the right answer to bad input
  }
  return 0;
}
