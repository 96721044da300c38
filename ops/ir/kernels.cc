#include "ops/ir/kernels.h"

#include <algorithm>
#include <array>

#include "ops/ir/element.h"

namespace spmdrun {

bool ElementwiseOperand::operator==(const ElementwiseOperand& other) const {
  return data == other.data && dtype == other.dtype && std::to_array(strides) == std::to_array(other.strides) &&
         same_bits<uint64_t>(real) == same_bits<uint64_t>(other.real) && integer == other.integer;
}

bool can_fault(const Kernel& kernel) {
  if (const auto* map = std::get_if<ElementwiseKernel>(&kernel)) {
    return map->arithmetic == DType::kI64 && divides_by_zero(map->formula, int64_t{0});
  }
  return std::visit([]<class Chosen>(const Chosen&) { return std::is_base_of_v<IndexKernel, Chosen>; }, kernel);
}

void merge_dimensions(ElementwiseKernel& kernel) {
  const std::array<int64_t*, 4> all = {kernel.out_strides, kernel.operands[0].strides, kernel.operands[1].strides,
                                       kernel.operands[2].strides};
  int kept = 0;
  for (int d = 0; d < kernel.ndim; ++d) {
    const int64_t size = kernel.shape[d];
    if (size == 1) continue;
    const bool joins = kept > 0 && std::ranges::all_of(all, [&](const int64_t* strides) {
                         return strides[kept - 1] == strides[d] * size;
                       });
    if (!joins) kernel.shape[kept++] = 1;
    kernel.shape[kept - 1] *= size;
    for (int64_t* strides : all) strides[kept - 1] = strides[d];
  }
  kernel.ndim = kept;
}

}  // namespace spmdrun
