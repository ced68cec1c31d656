#include "threads.h"

#include <algorithm>
#include <cstdint>

Dim3 threadIdx, blockIdx;

// Saves the registers that a callee must keep, and resumes another stack. swapcontext would make
// a system call each time.
extern "C" void SwitchStack(void** save, void* resume);
asm(R"(
  .text
SwitchStack:
  .irp register, rbp, rbx, r12, r13, r14, r15
  push %\register
  .endr
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  .irp register, r15, r14, r13, r12, rbx, rbp
  pop %\register
  .endr
  ret
)");

namespace {

constexpr int kSavedRegisters = 6, kMostArguments = 12, kMostThreads = 1024;
// Not a power of two, or the tops of all stacks would compete for the same lines of the cache.
constexpr size_t kStackBytes = 512 * 1024 + 64;

enum State { kReady, kAtBarrier, kDone };
struct Thread {
  void* stack_pointer;
  Dim3 index;
  State state;
  long offered;
};

std::vector<Thread> threads;
std::vector<void*> kernel_arguments;
void *kernel_entry, *scheduler;
int current, warp_size;

void Yield(State state) {
  threads[current].state = state;
  SwitchStack(&threads[current].stack_pointer, scheduler);
}

void ThreadMain() {
  void** a = kernel_arguments.data();
  reinterpret_cast<void (*)(...)>(kernel_entry)(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7],
                                                a[8], a[9], a[10], a[11]);
  Yield(kDone);
}

void RunBlock() {
  static char* stacks = new char[kMostThreads * kStackBytes];
  for (size_t n = 0; n < threads.size(); n++) {
    // As a call leaves it: the return address is the one word below a 16-byte boundary.
    void** top = reinterpret_cast<void**>(stacks + (n + 1) * kStackBytes) - 2;
    *top = reinterpret_cast<void*>(ThreadMain);
    threads[n].stack_pointer = top - kSavedRegisters;
    threads[n].state = kReady;
  }
  State released = kReady;
  while (released != kDone) {
    State least = kDone;
    for (current = 0; current < int(threads.size()); current++) {
      if (threads[current].state == released) {
        threadIdx = threads[current].index;
        SwitchStack(&scheduler, threads[current].stack_pointer);
      }
      least = std::min(least, threads[current].state);
    }
    released = least;  // Those at a barrier go on only when no other thread can.
  }
}

}  // namespace

void RunGrid(void* entry, Dim3 grid, Dim3 block, int warp, std::vector<void*> arguments) {
  kernel_entry = entry, warp_size = warp, kernel_arguments = arguments;
  kernel_arguments.resize(kMostArguments);
  threads.resize(block.x * block.y * block.z);
  for (unsigned n = 0; n < threads.size(); n++) {
    threads[n].index = {n % block.x, n / block.x % block.y, n / block.x / block.y};
  }
  for (blockIdx.z = 0; blockIdx.z < grid.z; blockIdx.z++) {
    for (blockIdx.y = 0; blockIdx.y < grid.y; blockIdx.y++) {
      for (blockIdx.x = 0; blockIdx.x < grid.x; blockIdx.x++) RunBlock();
    }
  }
}

extern "C" {

void stand_in_barrier() {
  if (threads.size() > 1) Yield(kAtBarrier);
}

void stand_in_step() { Yield(kReady); }

int stand_in_lane() { return current % warp_size; }

long stand_in_shuffle(long value, int lane) {
  threads[current].offered = value;
  Yield(kReady);
  size_t source = current - stand_in_lane() + lane % warp_size;
  if (source < threads.size()) value = threads[source].offered;
  Yield(kReady);  // No lane may offer its next value before all have taken this one.
  return value;
}

// AMD's intrinsics, under the names that programs.py gives them.
int amdgcn_workitem_id_x() { return threadIdx.x; }
int amdgcn_workitem_id_y() { return threadIdx.y; }
int amdgcn_workitem_id_z() { return threadIdx.z; }
int amdgcn_workgroup_id_x() { return blockIdx.x; }
int amdgcn_workgroup_id_y() { return blockIdx.y; }
int amdgcn_workgroup_id_z() { return blockIdx.z; }
void amdgcn_s_barrier() { stand_in_barrier(); }
// With a full mask, these two count the lanes before this one in each half of a wavefront.
int amdgcn_mbcnt_lo(int, int base) { return base + std::min(stand_in_lane(), 32); }
int amdgcn_mbcnt_hi(int, int base) { return base + std::max(stand_in_lane() - 32, 0); }
int amdgcn_ds_bpermute(int byte, int value) { return stand_in_shuffle(value, byte / 4); }
}
