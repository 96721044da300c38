#include "ops/primitives/collectives.h"

#include <utility>

namespace spmdrun {

std::vector<ValueRef> communicate(op::Collective collective, const std::vector<CollectiveOperand>& parcels) {
  std::vector<ValueRef> operands;
  std::vector<Type> types;
  for (const CollectiveOperand& parcel : parcels) {
    operands.push_back(parcel.value);
    types.push_back({parcel.value.dtype(), parcel.target});
    collective.labels.push_back(parcel.label);
  }
  return operands[0].builder().emit_several(std::move(collective), operands, std::move(types));
}

}  // namespace spmdrun
