#pragma once

#include <cstdint>
#include <utility>

#include "ops/ir/graph.h"
#include "ops/ir/scalar.h"
#include "placement/per_rank.h"

namespace spmdrun {

class Builder;

// A value of the graph being built, or a number that is already known and so needs no instruction yet.
class ValueRef {
 public:
  ValueRef() = default;
  ValueRef(Builder& builder, ValueId id) : builder_(&builder), id_(id) {}
  ValueRef(Builder& builder, PerRank<Scalar> known) : builder_(&builder), known_(std::move(known)) {}
  // NOLINTBEGIN(google-explicit-constructor): so that formulas read as they are written
  ValueRef(double number) : known_(Scalar::real(number)) {}
  ValueRef(int64_t number) : known_(Scalar::integer(number)) {}
  ValueRef(int number) : known_(Scalar::integer(number)) {}
  // NOLINTEND(google-explicit-constructor)

  bool is_known() const { return id_ == kNoValue; }
  bool is_number() const { return is_known() || type().is_number; }
  bool is_known_to_be(double number) const;
  const PerRank<Scalar>& known() const { return known_; }

  DType dtype() const { return is_known() ? known_.at(0).dtype() : type().dtype; }
  int ndim() const { return is_known() ? 0 : layout().ndim(); }
  AxisSet varying_axes() const { return is_known() ? known_.axes() : layout().axes_where(Placement::kVarying); }

  // Only of a term that is not known.
  ValueId id() const { return id_; }
  const Type& type() const;
  const Layout& layout() const { return type().layout; }
  const Dim& dim(int d) const { return layout().dims[d]; }
  const Placement& placement(int axis) const { return layout().placements[axis]; }

  // A bare constant has no builder.
  bool has_builder() const { return builder_ != nullptr; }
  Builder& builder() const { return *builder_; }

 private:
  Builder* builder_ = nullptr;
  ValueId id_ = kNoValue;
  PerRank<Scalar> known_;
};

}  // namespace spmdrun
