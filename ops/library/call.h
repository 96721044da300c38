#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "ops/library/operation.h"

namespace spmdrun {

// An operation's arguments, by parameter name. Each getter refuses an argument that is not what it asks for.
class Call {
 public:
  Call(Builder& builder, const Operation& operation, std::vector<Argument> arguments, StepMemory memory);

  Builder& builder;
  const Operation& operation;
  StepMemory memory;

  const Mesh& mesh() const { return builder.mesh(); }
  bool in_per_rank() const { return builder.location().per_rank; }
  std::string text(Span span) const { return std::string(builder.sources.text(span)); }
  const std::vector<Argument>& arguments() const { return arguments_; }

  bool has(std::string_view name) const { return find(name) != nullptr; }
  const Argument& argument(std::string_view name) const { return *find(name); }
  // All the arguments of a variadic parameter.
  std::vector<Argument> variadic() const;

  // A number or a tensor.
  ValueRef term(std::string_view name) const;
  ValueRef tensor(std::string_view name) const;
  ValueRef indices(std::string_view name) const;
  std::vector<ValueRef> tensors(std::string_view name) const;
  // It may depend on a loop's index.
  ValueRef number(std::string_view name, const ValueRef& otherwise) const;

  // These are known before the run. All but extents are the same on every rank.
  Extent extent(std::string_view name) const;
  Extent count(std::string_view name) const;  // not negative
  std::vector<Extent> extents(std::string_view name) const;
  int64_t integer(std::string_view name, int64_t otherwise) const;
  Shape integers(std::string_view name) const;
  double real(std::string_view name, double otherwise) const;
  bool flag(std::string_view name, bool otherwise) const { return real(name, otherwise ? 1 : 0) != 0; }
  // Counted from the front.
  int dim(std::string_view name, int ndim, int otherwise = 0) const;
  // One or a list, in the order given; all by default. As in PyTorch, a scalar takes 0 and -1, which name nothing.
  std::vector<int> dims(std::string_view name, int ndim) const;

  // The first choice by default.
  std::string_view choice(std::string_view name, std::initializer_list<std::string_view> choices) const;
  DType dtype(std::string_view name) const;
  // Of `axis`; all by default.
  AxisSet axes() const;

  [[noreturn]] void reject(std::string_view name, const std::string& message, std::string help = "",
                           ErrorCode code = ErrorCode::kBadArgument) const;
  // The call with another name, those of its options that `keep` names, and `more`.
  std::string rewritten(std::string_view name, std::initializer_list<std::string_view> keep,
                        std::string_view more) const;

 private:
  const Argument* find(std::string_view name) const;
  [[noreturn]] void reject_kind(std::string_view name, const Object& object, std::string_view wanted) const;
  int checked_dim(std::string_view name, int64_t dim, int ndim) const;

  std::vector<Argument> arguments_;
  std::vector<const Parameter*> parameters_;  // of each argument
};

// `what` names the thing in a message.
Extent to_extent(const Object& object, Span span, std::string_view what);
int64_t to_integer(const Object& object, Span span, std::string_view what);
Scalar to_scalar(const Object& object, Span span, std::string_view what);
int to_axis(const Mesh& mesh, std::string_view name, Span span);
// From a word such as `sharded(0)`, for a tensor with `ndim` dimensions.
Placement to_placement(const Object& object, Span span, int axis_size, int ndim);

// Placements that are stated for the ranks' pieces, axis by axis.
using Claims = std::vector<std::pair<int, Placement>>;
Claims claims_for(AxisSet axes, Placement placement);

}  // namespace spmdrun
