#include "interpreter/frontend/sema/inputs.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "interpreter/frontend/sema/elaborator.h"
#include "interpreter/frontend/sema/pieces.h"
#include "interpreter/frontend/sema/setup.h"
#include "interpreter/io/inputs.h"
#include "ops/ir/arithmetic.h"
#include "ops/library/call.h"

namespace spmdrun {
namespace {

Claims placements_of(const syntax::Input& input, int ndim, Elaborator& constants) {
  if (input.placement) return evaluate_placements(*input.placement, ndim, constants);
  return claims_for(constants.builder.mesh().all_axes(), Placement::on(0));
}

Layout layout_of(const syntax::Input& input, const WrittenPieces& pieces, const std::string& name,
                 Elaborator& constants) {
  return layout_of_pieces(constants.builder.mesh(), pieces, placements_of(input, ndim_of(pieces), constants), name,
                          input.name.span);
}

bool fits(const Scalar& value, DType dtype) {
  if (is_float(dtype)) return !overflows(value.as_real(), dtype);
  if (value.is_real() && !(value.as_real() == std::trunc(value.as_real()) && std::fabs(value.as_real()) < 0x1p63))
    return false;
  return value.as_integer() >= identity_of<int64_t>(ReduceOp::kMax, dtype) &&
         value.as_integer() <= identity_of<int64_t>(ReduceOp::kMin, dtype);
}

void require_fit(const Scalar& value, DType dtype, Span span) {
  if (fits(value, dtype)) return;
  if (is_float(dtype)) {
    refuse(ErrorCode::kBadInput, span,
           fmt::format("{} does not fit in {}, whose largest value is {:g}", value.to_string(), name_of(dtype),
                       largest_finite(dtype)),
           "change the number, or give the input a wider dtype");
  }
  refuse(ErrorCode::kBadInput, span, fmt::format("{} is not a value of type {}", value.to_string(), name_of(dtype)),
         "change the number, or the input's dtype");
}

void require_fit(const WrittenTensor& written, DType dtype) {
  for (const Scalar& value : written.values) require_fit(value, dtype, written.span);
}

GeneratedTensor generator_of(const syntax::Input& input, DType dtype, uint64_t seed, Elaborator& constants) {
  const auto setting = [&](const std::optional<syntax::Expr>& written, std::string_view name, Scalar otherwise) {
    if (!written) return otherwise;
    const Scalar value = to_scalar(constants.evaluate(*written), written->span, name);
    if (!std::isfinite(value.as_real()))
      refuse(ErrorCode::kBadInput, written->span, fmt::format("{} must be finite", name), "give a number");
    return value;
  };
  GeneratedTensor made{input.init, seed, setting(input.low, "low", Scalar::integer(0)),
                       setting(input.high, "high", Scalar::integer(1)),
                       setting(input.deviation, "std", Scalar::integer(1)).as_real()};
  const Span span = input.name.span;
  if (made.deviation < 0)
    refuse(ErrorCode::kBadInput, span, "std cannot be negative", "give a standard deviation of 0 or more");
  if ((made.kind == GeneratedTensor::kNormal || made.kind == GeneratedTensor::kUniform) && !is_float(dtype)) {
    refuse(ErrorCode::kBadInput, span, fmt::format("random floats cannot be of type {}", name_of(dtype)),
           "for integers, add `init: randint, high: N`");
  }
  const bool is_randint = made.kind == GeneratedTensor::kRandint;
  if (is_randint) {
    require_fit(made.low, DType::kI64, span);
    require_fit(made.high, DType::kI64, span);
    made.low = Scalar::integer(made.low.as_integer());
    made.high = Scalar::integer(made.high.as_integer());
  }
  if (!(made.low.as_real() < made.high.as_real())) {
    refuse(ErrorCode::kBadInput, span,
           fmt::format("the range from {} up to {} is empty", made.low.to_string(), made.high.to_string()),
           "make high greater than low");
  }
  if (is_randint || made.kind == GeneratedTensor::kUniform) {
    require_fit(made.low, dtype, span);
    require_fit(is_randint ? Scalar::integer(made.high.as_integer() - 1) : made.high, dtype, span);
  }
  if (made.kind == GeneratedTensor::kNormal) require_fit(Scalar::real(made.deviation), dtype, span);
  return made;
}

void require_arange_fit(const Shape& shape, DType dtype, Span span) {
  // In floating point, because the shape has not been held against the limit of elements yet.
  double count = 1;
  for (const int64_t size : shape) count *= static_cast<double>(size);
  if (count == 0 || dtype == DType::kI64 || fits(Scalar::real(count - 1), dtype)) return;
  refuse(ErrorCode::kBadInput, span,
         fmt::format("arange counts up to {:.0f}, which does not fit in {}", count - 1, name_of(dtype)),
         "make the shape smaller, or give the input a wider dtype");
}

Layout layout_of(const syntax::Input& input, const Shape& shape, bool is_generated, Elaborator& constants) {
  const Mesh& mesh = constants.builder.mesh();
  Layout layout = Layout::replicated(mesh, shape);
  for (const auto& [axis, placement] : placements_of(input, layout.ndim(), constants)) {
    layout.placements[axis] = placement;
    if (placement.kind == Placement::kSharded)
      layout.dims[placement.index] = layout.dims[placement.index].cut_evenly(mesh, axis);
    if (!is_generated && (placement.kind == Placement::kPartial || placement.kind == Placement::kVarying)) {
      refuse(
          ErrorCode::kBadInput, input.placement->span,
          fmt::format("a {} input needs a tensor for each rank, but only one tensor is given", placement.to_string()),
          "give `pieces` with one tensor for each rank, a `file` with {rank} in its name, or `shape`");
    }
  }
  return layout;
}

void require_terms_of_numbers(const InputSource& source, Span span) {
  if (source.dtype != DType::kBool || std::ranges::count(source.layout.placements, Placement::partial()) == 0) return;
  refuse(ErrorCode::kBadInput, span, "a bool tensor cannot be a partial sum", "use an integer dtype, or partial(max)");
}

}  // namespace

Claims evaluate_placements(const syntax::Placements& written, int ndim, Elaborator& constants) {
  const Mesh& mesh = constants.builder.mesh();
  Claims placements;
  AxisSet named = 0;
  for (const syntax::Definition& entry : written.entries) {
    const AxisSet axes =
        entry.name.text.empty() ? mesh.all_axes() : only_axis(to_axis(mesh, entry.name.text, entry.name.span));
    const Object word = constants.evaluate_word(entry.value);
    for (const int axis : axes_in(axes))
      placements.emplace_back(axis, to_placement(word, entry.value.span, mesh.size(axis), ndim));
    named |= axes;
  }
  for (const int axis : axes_in(mesh.all_axes() & ~named)) placements.emplace_back(axis, Placement::replicated());
  const auto is_other_partial = [&](const auto& a, const auto& b) {
    return a.second.kind == Placement::kPartial && b.second.kind == Placement::kPartial && a.second.op != b.second.op;
  };
  if (std::find_first_of(placements.begin(), placements.end(), placements.begin(), placements.end(),
                         is_other_partial) != placements.end()) {
    refuse(ErrorCode::kBadPlacement, written.span,
           "an input cannot have two kinds of partial, because its value would depend on which is reduced first",
           "use the same kind of partial on all axes");
  }
  return placements;
}

Shape evaluate_shape(const syntax::Expr& written, Elaborator& constants) {
  const Object sizes = constants.evaluate(written);
  if (sizes.kind() != Object::kList)
    refuse(ErrorCode::kBadInput, written.span,
           fmt::format("a shape must be a list, but this is {}", sizes.description()), "write it like [4, 6]");
  if (sizes.items().size() > kMaxDims) {
    refuse(ErrorCode::kTooBig, written.span,
           fmt::format("this shape has {} dimensions, but the limit is {}", sizes.items().size(), kMaxDims),
           "merge some dimensions");
  }
  Shape shape;
  for (const Object& size : sizes.items()) {
    shape.push_back(to_integer(size, written.span, "a size"));
    if (shape.back() < 0)
      refuse(ErrorCode::kBadInput, written.span, fmt::format("a size cannot be negative, but one is {}", shape.back()),
             "check the params");
  }
  return shape;
}

InputSource describe_values(const syntax::Input& input, const Setup& setup, Elaborator& constants) {
  InputSource source{input.name.text, input.name.span, input.dtype.value_or(setup.default_float)};
  if (input.shape) {
    if (!input.dtype && input.init == GeneratedTensor::kRandint) source.dtype = DType::kI64;
    const Shape shape = evaluate_shape(*input.shape, constants);
    if (input.init == GeneratedTensor::kArange) require_arange_fit(shape, source.dtype, input.name.span);
    source.layout = layout_of(input, shape, /*is_generated=*/true, constants);
    source.values = generator_of(input, source.dtype, setup.seed, constants);
  } else if (input.data) {
    require_fit(*input.data, source.dtype);
    source.layout = layout_of(input, input.data->shape, /*is_generated=*/false, constants);
    source.values = input.data;
  } else {
    for (const std::optional<WrittenTensor>& piece : *input.pieces) {
      if (piece) require_fit(*piece, source.dtype);
    }
    source.layout = layout_of(input, *input.pieces, input.name.text, constants);
    source.values = input.pieces;
  }
  require_terms_of_numbers(source, input.name.span);
  return source;
}

InputSource describe_file(const syntax::Input& input, const FilePattern& file, const std::string& name,
                          std::optional<DType> dtype, const Setup& setup, Elaborator& constants) {
  InputSource source{name, input.name.span};
  DType stored_type = DType::kF32;
  if (file.is_for_each_rank()) {
    // Which ranks hold it does not depend on its dimensions, which are not known yet.
    Layout holders = Layout::replicated(setup.mesh, {});
    for (const auto& [axis, placement] : placements_of(input, kMaxDims, constants))
      holders.placements[axis] = placement;
    const auto pieces = std::make_shared<const StoredPieces>(
        file.find_pieces(*setup.options.checkpoints, setup.mesh, holders, input.placement.has_value()));
    stored_type = dtype_of(*pieces);
    source.layout = layout_of(input, shapes_of(*pieces), name, constants);
    source.values = pieces;
  } else {
    const StoredTensor stored = file.find(*setup.options.checkpoints);
    stored_type = stored.dtype;
    source.layout = layout_of(input, stored.shape, /*is_generated=*/false, constants);
    source.values = stored;
  }
  source.dtype = dtype.value_or(is_float(stored_type) ? setup.default_float : stored_type);
  require_terms_of_numbers(source, input.name.span);
  return source;
}

}  // namespace spmdrun
