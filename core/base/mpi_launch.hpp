#pragma once

#include <array>
#include <charconv>
#include <cstdlib>
#include <cstring>
#include <optional>
#include <utility>

namespace tilesmith {

/// This process's place among those that mpirun, mpiexec or srun started together.
struct MpiLaunch {
  int rank = 0, size = 0;
};

/// Nothing unless there are several. It reads the launchers' variables, and so needs no MPI.
inline std::optional<MpiLaunch> detect_launch() {
  const auto count_in = [](const char* variable) -> std::optional<int> {
    const char* text = std::getenv(variable);
    int count = 0;
    if (text == nullptr || std::from_chars(text, text + std::strlen(text), count).ec != std::errc())
      return {};
    return count;
  };
  // Slurm comes last, as mpirun starts its daemons with srun. A batch script has SLURM_NTASKS, but no step.
  constexpr std::array<std::pair<const char*, const char*>, 3> kRankAndSize{{
      {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
      {"PMI_RANK", "PMI_SIZE"},
      {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS"},
  }};
  for (const auto& [rank_variable, size_variable] : kRankAndSize) {
    const std::optional<int> rank = count_in(rank_variable), size = count_in(size_variable);
    if (rank && size) return *size > 1 ? std::optional(MpiLaunch{*rank, *size}) : std::nullopt;
  }
  return std::nullopt;
}

}  // namespace tilesmith
