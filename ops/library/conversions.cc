// From objects to the plain values that options need.
#include <fmt/core.h>

#include <cmath>

#include "ops/library/call.h"
#include "ops/primitives/primitives.h"

namespace spmdrun {
namespace {

PerRank<Scalar> to_known(const Object& object, Span span, std::string_view what) {
  if (!object.is_number()) {
    refuse(ErrorCode::kBadArgument, span,
           fmt::format("{} must be a number, but this is {}", what, object.description()),
           object.is_tensor() ? "it has to be known before the run: use a param, or shape(x, dim)" : "");
  }
  return known_value(object.term());
}

void require_same_everywhere(bool is_same, Span span, std::string_view what) {
  if (is_same) return;
  refuse(ErrorCode::kDiffersByRank, span, fmt::format("{} must be the same on every rank", what),
         "each step is one statement for all ranks; to do less on some, multiply by a condition such as (rank() == 0)");
}

[[noreturn]] void refuse_placement(const Object& object, Span span) {
  const std::string written = object.kind() == Object::kWord ? object.text() : "";
  std::string near = nearest_name(written, {"replicated", "sharded", "partial", "on", "varying"});
  if (written == "Shard" || written == "shard" || written == "S") near = "sharded";
  if (written == "R") near = "replicated";
  const std::string choices = "replicated, sharded(d), partial, partial(max), partial(min), on(i) or varying";
  if (near.empty()) refuse(ErrorCode::kBadPlacement, span, "this is not a placement", "write " + choices);
  if (near == "sharded" || near == "on") {
    const bool has_index = object.items().size() == 1 && object.items()[0].is_number();
    near += fmt::format("({})", has_index ? to_integer(object.items()[0], span, "the index") : 0);
  }
  Diagnostic diagnostic{ErrorCode::kBadPlacement, "a placement is " + choices, span, "write " + near};
  diagnostic.fix = {{span, near}};
  throw Refusal(std::move(diagnostic));
}

}  // namespace

Extent to_extent(const Object& object, Span span, std::string_view what) {
  const PerRank<Scalar> known = to_known(object, span, what);
  const auto whole_number = [&](int rank) {
    const Scalar& value = known.at(rank);
    if (value.as_real() != std::trunc(value.as_real())) {
      refuse(ErrorCode::kBadArgument, span,
             fmt::format("{} must be a whole number, but it is {}", what, value.to_string()),
             "use // to divide whole numbers");
    }
    // Sums of a few such numbers cannot overflow.
    if (std::fabs(value.as_real()) > 0x1p56) {
      refuse(ErrorCode::kTooBig, span,
             fmt::format("{} is {}, which is more than any machine's memory allows", what, value.to_string()),
             "check the sizes");
    }
    return value.as_integer();
  };
  const Mesh& mesh = object.term().builder().mesh();
  return Extent::tabulate(mesh, known.axes(), whole_number).simplified(mesh);
}

int64_t to_integer(const Object& object, Span span, std::string_view what) {
  const Extent extent = to_extent(object, span, what);
  require_same_everywhere(extent.axes() == 0, span, what);
  return extent.at(0);
}

Scalar to_scalar(const Object& object, Span span, std::string_view what) {
  const PerRank<Scalar> known = to_known(object, span, what);
  require_same_everywhere(known.axes() == 0 || known.same_everywhere(), span, what);
  return known.at(0);
}

int to_axis(const Mesh& mesh, std::string_view name, Span span) {
  if (const std::optional<int> axis = mesh.find(name)) return *axis;
  std::vector<std::string> names;
  for (const MeshAxis& axis : mesh.axes()) names.push_back(axis.name);
  const std::string near = nearest_name(name, names);
  refuse(ErrorCode::kUnknownAxis, span, fmt::format("the mesh has no axis named {}", name),
         near.empty() ? "use " + join_words(names, "or") : fmt::format("did you mean {}?", near));
}

Placement to_placement(const Object& object, Span span, int axis_size, int ndim) {
  if (object.kind() != Object::kWord) refuse_placement(object, span);
  const std::string& word = object.text();
  if (object.items().empty()) {
    if (word == "replicated") return Placement::replicated();
    if (word == "partial") return Placement::partial();
    if (word == "varying") return Placement::varying();
  }
  if (object.items().size() != 1) refuse_placement(object, span);
  const Object& argument = object.items()[0];
  for (const ReduceOp op : {ReduceOp::kSum, ReduceOp::kMax, ReduceOp::kMin}) {
    if (word == "partial" && argument.kind() == Object::kWord && argument.text() == name_of(op))
      return Placement::partial(op);
  }
  if (word != "sharded" && word != "on") refuse_placement(object, span);
  const int64_t index = to_integer(argument, span, word == "on" ? "the holder" : "the sharded dimension");
  if (word == "on") {
    if (index >= 0 && index < axis_size) return Placement::on(static_cast<int>(index));
    refuse(ErrorCode::kBadPlacement, span,
           fmt::format("there is no index {} along an axis of size {}", index, axis_size),
           fmt::format("indices run from 0 to {}", axis_size - 1));
  }
  if (index >= -ndim && index < ndim) return Placement::sharded(static_cast<int>(index < 0 ? index + ndim : index));
  refuse(ErrorCode::kBadPlacement, span,
         fmt::format("there is no dimension {} to shard in a tensor that has {}", index, ndim),
         "dimensions count from 0");
}

}  // namespace spmdrun
