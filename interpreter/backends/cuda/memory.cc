#include "interpreter/backends/cuda/memory.h"

#include <fmt/core.h>

#include <algorithm>

#include "support/diagnostic.h"

namespace spmdrun::cuda {

Memory::~Memory() {
  if (!stream_.can_clean_up()) return;
  for (std::byte* memory : held_) cudaFree(memory);
}

std::byte* Memory::allocate(size_t bytes) {
  stream_.wait_for_gpu();
  stream_.select();
  while (!released_.empty()) {
    std::byte* memory = released_.back();
    released_.pop_back();
    held_.erase(memory);
    stream_.check(cudaFree(memory), "freeing memory");
  }
  if (released_.capacity() <= held_.size()) released_.reserve(2 * held_.size() + 1);  // release() cannot throw

  void* memory = nullptr;
  const cudaError_t status = cudaMalloc(&memory, std::max<size_t>(bytes, 1));
  if (status == cudaErrorMemoryAllocation) {
    cudaGetLastError();
    size_t free = 0;
    size_t total = 0;
    stream_.check(cudaMemGetInfo(&free, &total), "counting its memory");
    fail(ErrorCode::kOutOfMemory, {},
         fmt::format("GPU {} has no space for {} more bytes: {} of its {} MiB are free", stream_.gpu(), bytes,
                     free >> 20, total >> 20),
         "use smaller tensors, more GPUs or --backend cpu; nvidia-smi shows what else holds its memory");
  }
  stream_.check(status, "allocating memory");
  return *held_.insert(static_cast<std::byte*>(memory)).first;
}

void Memory::release(std::byte* memory) noexcept {
  if (memory != nullptr) released_.push_back(memory);
}

}  // namespace spmdrun::cuda
