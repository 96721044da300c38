#pragma once

#include <cstdint>

#include "interpreter/compiler/fusion.h"
#include "interpreter/runtime/device.h"

namespace spmdrun {

// Launches hand-made kernels with the fusion that a plan would give them, taking the address space for the arena.
class FusingLauncher {
 public:
  explicit FusingLauncher(Device& device) : device_(device) {}

  Fusion launch(const Kernel& kernel, int instruction) {
    const Fusion fusion = fuser_.add(kernel, offsets_of(kernel));
    device_.launch(kernel, instruction, fusion);
    return fusion;
  }

 private:
  static int64_t at(const void* data) {
    return data == nullptr ? ArenaOffsets::kNone : reinterpret_cast<intptr_t>(data);
  }

  // Other kernels are in no group.
  static ArenaOffsets offsets_of(const Kernel& kernel) {
    if (const auto* map = std::get_if<ElementwiseKernel>(&kernel)) {
      return {{at(map->operands[0].data), at(map->operands[1].data), at(map->operands[2].data)}, at(map->out)};
    }
    if (const auto* reduce = std::get_if<ReduceKernel>(&kernel)) return {{at(reduce->in)}, at(reduce->out)};
    const auto* product = std::get_if<MatmulKernel>(&kernel);
    return product == nullptr ? ArenaOffsets()
                              : ArenaOffsets{{at(product->a.data), at(product->b.data)}, at(product->out)};
  }

  Device& device_;
  Fuser fuser_;
};

}  // namespace spmdrun
