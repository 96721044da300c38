#include "ops/primitives/collectives.h"

#include <utility>

namespace spmdrun {

std::vector<Term> communicate(form::Collective collective, const std::vector<Parcel>& parcels) {
  std::vector<Term> operands;
  std::vector<Type> types;
  for (const Parcel& parcel : parcels) {
    operands.push_back(parcel.value);
    types.push_back({parcel.value.dtype(), parcel.target});
    collective.labels.push_back(parcel.label);
  }
  return operands[0].builder().emit_several(std::move(collective), operands, std::move(types));
}

}  // namespace spmdrun
