// What translated kernels, which are C, and the emulator, which is C++, know of each other.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

// Shared variable i is at address (i + 1) * kPtxSharedSpacing, so that an access past one cannot reach the next.
static const uint64_t kPtxSharedSpacing = 1 << 20;
// What a shared address gains when it becomes a generic one. No host address is this high.
static const uint64_t kPtxSharedWindow = UINT64_C(1) << 62;

typedef enum { kPtxGeneric, kPtxGlobal, kPtxShared, kPtxLocal, kPtxParam } PtxSpace;
typedef enum { kPtxRead, kPtxWrite, kPtxAtomic } PtxAccess;

typedef struct {
  const uint8_t* begin;
  uint64_t size;
} PtxRange;

// A variable in a thread's local memory, and those of the functions that called its own.
typedef struct PtxLocal {
  PtxRange range;
  const struct PtxLocal* next;
} PtxLocal;

typedef struct {
  uint32_t tid[3];
  uint32_t ntid[3];
  uint32_t ctaid[3];
  uint32_t nctaid[3];
  uint32_t laneid;
  PtxRange parameters;
  const PtxLocal* locals;
  bool moved_vectors;
} PtxThread;

typedef struct {
  const PtxRange* globals;
  uint32_t global_count;
  const uint32_t* shared_sizes;  // the first is a placeholder for dynamic shared memory
  uint32_t shared_count;
} PtxModule;

typedef struct {
  uint32_t offset;
  uint32_t size;
} PtxParameter;

typedef struct {
  const char* name;
  void (*run_thread)(PtxThread* thread);
  const PtxParameter* parameters;
  uint32_t parameter_count;
  uint32_t max_threads;  // of a block; 0 if the kernel states no limit
  bool synchronizes;     // whether a thread may wait for others
  const PtxModule* module;
} PtxKernel;

void ptx_register(const PtxKernel* kernel);

// The rest throw a ptx::Fault if the kernel is wrong. `line` is the instruction's, in the PTX.

// Where the bytes really are.
void* ptx_access(PtxThread* thread, int line, PtxSpace space, PtxAccess access, uint64_t address, uint32_t size);
void ptx_trap(PtxThread* thread, int line);
// Returns how many threads gave a true predicate.
uint32_t ptx_sync_block(PtxThread* thread, int line, bool predicate);
void ptx_sync_warp(PtxThread* thread, int line, uint32_t mask);
uint32_t ptx_shuffle(PtxThread* thread, int line, uint32_t mask, uint32_t value, uint32_t source_lane);
uint32_t ptx_ballot(PtxThread* thread, int line, uint32_t mask, bool predicate);

#ifdef __cplusplus
}
#endif
