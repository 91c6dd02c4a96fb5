#pragma once

#include <cstdint>
#include <list>
#include <map>
#include <set>
#include <string>
#include <vector>

namespace tilesmith::test {

/// What fake_driver.cpp pretends, and what it has been asked. Its `fake_driver()` gives this.
struct FakeDriver {
  struct Launch {
    std::string symbol;
    unsigned grid, block, cluster, shared_bytes;
    std::uintptr_t stream, context;
    std::vector<std::uint64_t> arguments;
    bool overlap = false, cooperative = false;
  };

  int arch = 90;
  std::vector<std::uintptr_t> contexts{1};  ///< The last is current.
  int launch_result = 0;
  std::uintptr_t streams = 0;
  std::uint64_t next_address = 0xA000;
  int shared_bytes = 100'000;  ///< The most for a block.
  bool is_capturing = false;
  std::vector<std::string> events;                 ///< Each wait for one, and each record.
  std::map<const void*, unsigned> shared_opt_ins;  ///< By function.
  std::list<std::vector<char>> pinned;
  std::set<std::uint64_t> textures;  ///< Those that exist. They are numbered from 1.
  std::uint64_t textures_made = 0;

  std::vector<std::string> log;  ///< Loading, memory and waiting.
  std::vector<Launch> launches;
};

}  // namespace tilesmith::test
