#include "ops/ir/kernels.h"

#include <algorithm>
#include <array>
#include <functional>
#include <numeric>

#include "ops/ir/element.h"

namespace spmdrun {

bool ElementwiseOperand::operator==(const ElementwiseOperand& other) const {
  return data == other.data && dtype == other.dtype && std::to_array(strides) == std::to_array(other.strides) &&
         same_bits<uint64_t>(real) == same_bits<uint64_t>(other.real) && integer == other.integer;
}

int64_t FusedComputation::elements() const {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies<>());
}

bool FusedKernel::Number::operator==(const Number& other) const {
  return same_bits<uint64_t>(real) == same_bits<uint64_t>(other.real) && integer == other.integer;
}

int64_t AttentionProblem::heads() const {
  return std::accumulate(batch.begin(), batch.end() - group_dims, int64_t{1}, std::multiplies<>());
}

int64_t AttentionProblem::group() const {
  return std::accumulate(batch.end() - group_dims, batch.end(), int64_t{1}, std::multiplies<>());
}

int64_t AttentionProblem::offset(const Tensor& tensor, int64_t head, int64_t member) const {
  int64_t index = head * group() + member;
  int64_t start = 0;
  for (size_t d = batch.size(); d-- > 0; index /= batch[d]) start += index % batch[d] * tensor.batch_strides[d];
  return start;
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
