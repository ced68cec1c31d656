// Runs a kernel's grid on one core. Each thread of a block is a fibre, which yields at a barrier.
#pragma once

struct Dim3 {
  unsigned x, y, z;
};

// What kernels use.
extern "C" {
extern Dim3 threadIdx, blockIdx;
void stand_in_barrier();
// Goes before each use of volatile memory, where TVM counts on a warp's lanes keeping in step.
void stand_in_step();
int stand_in_lane();
// Every lane of a warp offers a value, and gets the one that the given lane has offered.
long stand_in_shuffle(long value, int lane);
}

#ifndef STAND_IN_KERNEL
#include <vector>
void RunGrid(void* entry, Dim3 grid, Dim3 block, int warp, std::vector<void*> arguments);
#endif
