#include "search/cluster/launch.hpp"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>

namespace tilesmith {

void undo_default_binding() {
  constexpr std::array kChoices{"OMPI_MCA_hwloc_base_binding_policy", "OMPI_MCA_hwloc_base_cpu_set",
                                "OMPI_MCA_hwloc_base_cpu_list",       "OMPI_MCA_rmaps_base_mapping_policy",
                                "OMPI_MCA_rmaps_base_cpus_per_proc",  "OMPI_MCA_orte_rankfile"};
  const auto is_set = [](const char* variable) { return std::getenv(variable) != nullptr; };
  if (!is_set("OMPI_MCA_orte_bound_at_launch") || std::ranges::any_of(kChoices, is_set)) return;
  cpu_set_t cores;
  if (::sched_getaffinity(::getppid(), sizeof cores, &cores) == 0)
    ::sched_setaffinity(0, sizeof cores, &cores);
}

}  // namespace tilesmith
