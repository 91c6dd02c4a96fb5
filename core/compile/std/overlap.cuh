// The runtime's calls for overlapping launches. As templates, they give way to the toolkit's if it has them.
#pragma once

template <class = void>
__device__ void cudaGridDependencySynchronize() {
  asm volatile("griddepcontrol.wait;" ::: "memory");
}

template <class = void>
__device__ void cudaTriggerProgrammaticLaunchCompletion() {
  asm volatile("griddepcontrol.launch_dependents;");
}
