// Programmatic dependent launch: a step starts while the one before it still runs.
#pragma once

/// Lets the next step start once every block has called this or ended. It publishes no data.
__device__ inline void allow_next_step() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

/// Blocks this thread until all earlier steps have ended and their writes are visible. Activations are
/// never read through `__restrict__` or `__ldg`, since the compiler may hoist such loads above this.
__device__ inline void wait_for_previous_step() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}
