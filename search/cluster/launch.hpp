#pragma once

#include <optional>

namespace tilesmith {

/// This process's place among those that mpirun, mpiexec or srun started together.
struct MpiLaunch {
  int rank = 0, size = 0;
};

/// Nothing unless there are several. It reads the launchers' variables, and so needs no MPI.
std::optional<MpiLaunch> detect_launch();

/// Unasked, Open MPI 4 binds a rank to one core or socket, which would leave the others idle while it
/// compiles. This gives the calling thread the launcher's cores instead. A binding that the user chose stays.
void undo_default_binding();

}  // namespace tilesmith
