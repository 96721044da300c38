#include "interpreter/io/inputs.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "interpreter/frontend/sema/elaborator.h"
#include "interpreter/frontend/sema/setup.h"
#include "interpreter/io/tensor_file.h"
#include "ops/ir/arithmetic.h"
#include "ops/library/call.h"
#include "placement/moves.h"

namespace spmdrun {
namespace {

// `[]` stands for an empty piece of any shape.
bool has_stated_shape(const std::optional<WrittenTensor>& piece) { return piece && piece->shape != Shape{0}; }

void check_holders(const Mesh& mesh, const WrittenPieces& pieces, const Layout& layout, Span span) {
  for (int rank = 0; rank < mesh.ranks(); ++rank) {
    const std::optional<WrittenTensor>& piece = pieces[rank];
    if (layout.is_held_by(mesh, rank) == piece.has_value()) continue;
    refuse(ErrorCode::kBadInput, piece ? piece->span : span,
           fmt::format("rank {} {} of a value that is {}", rank, piece ? "holds nothing" : "needs a piece",
                       layout.placement_text(mesh)),
           piece ? "say how the pieces make the whole, as in `placement: sharded(0)` or `placement: partial`"
                 : "write [] for an empty piece");
  }
}

void check_replicas(const Mesh& mesh, const WrittenPieces& pieces, AxisSet replicated) {
  for (int rank = 0; rank < mesh.ranks(); ++rank) {
    const int first = mesh.member(rank, replicated, 0);
    const std::optional<WrittenTensor>& piece = pieces[rank];
    const std::optional<WrittenTensor>& model = pieces[first];
    if (rank == first || !piece || !model) continue;
    const auto is_same = [](const Scalar& a, const Scalar& b) {
      return a == b || (a.is_real() != b.is_real() && a.as_real() == b.as_real());
    };
    if (piece->shape == model->shape && std::ranges::equal(piece->values, model->values, is_same)) continue;
    refuse(ErrorCode::kBadInput, piece->span,
           fmt::format("ranks {} and {} are replicas, but their pieces differ", first, rank),
           "for pieces that are each rank's own, write `placement: varying`");
  }
}

// An empty piece has the size of any other piece in the same block of that dimension, or else 0.
Extent sizes_along(const Mesh& mesh, const WrittenPieces& pieces, const Layout& layout, int dim) {
  AxisSet cutting = layout.axes_where(Placement::kVarying);
  for (int axis = 0; axis < mesh.axis_count(); ++axis)
    cutting |= layout.placements[axis] == Placement::sharded(dim) ? only_axis(axis) : 0;
  Shape of_block(mesh.group_size(cutting), 0);
  for (int rank = 0; rank < mesh.ranks(); ++rank) {
    if (has_stated_shape(pieces[rank])) of_block[mesh.index_in_group(rank, cutting)] = pieces[rank].value().shape[dim];
  }
  return Extent::tabulate(mesh, cutting, [&](int rank) { return of_block[mesh.index_in_group(rank, cutting)]; })
      .simplified(mesh);
}

[[noreturn]] void refuse_misfit(const WrittenTensor& piece, int rank, const std::string& placement) {
  refuse(ErrorCode::kPiecesDoNotFit, piece.span,
         fmt::format("rank {}'s piece has shape {}, which does not fit the others in a value that is {}", rank,
                     to_string(piece.shape), placement),
         "pieces may differ only in a dimension that is sharded");
}

Claims placements_of(const syntax::Input& input, int ndim, Elaborator& constants) {
  if (input.placement) return evaluate_placements(*input.placement, ndim, constants);
  return claims_for(constants.builder.mesh().all_axes(), Placement::on(0));
}

// The layout that an input's written pieces make under its placements.
Layout layout_of_pieces(const syntax::Input& input, Elaborator& constants) {
  const Mesh& mesh = constants.builder.mesh();
  const WrittenPieces& pieces = *input.pieces;
  const Span span = input.name.span;
  size_t ndim = 0;
  for (const std::optional<WrittenTensor>& piece : pieces) ndim = std::max(ndim, piece ? piece->shape.size() : 0);
  const Claims placements = placements_of(input, static_cast<int>(ndim), constants);
  if (static_cast<int>(pieces.size()) != mesh.ranks()) {
    refuse(ErrorCode::kBadInput, span, fmt::format("there are {} pieces for {} ranks", pieces.size(), mesh.ranks()),
           "give one for each rank; an input with `shape` or `data` suits any mesh");
  }
  Layout layout = Layout::replicated(mesh, {});
  for (const auto& [axis, placement] : placements) layout.placements[axis] = placement;
  const std::string text = layout.placement_text(mesh);
  check_holders(mesh, pieces, layout, span);
  check_replicas(mesh, pieces, layout.axes_where(Placement::kReplicated));
  for (int rank = 0; rank < mesh.ranks(); ++rank) {
    if (has_stated_shape(pieces[rank]) && pieces[rank].value().shape.size() != ndim)
      refuse_misfit(pieces[rank].value(), rank, text);
  }
  for (size_t d = 0; d < ndim; ++d) layout.dims.emplace_back(sizes_along(mesh, pieces, layout, static_cast<int>(d)));
  for (int rank = 0; rank < mesh.ranks(); ++rank) {
    const std::optional<WrittenTensor>& piece = pieces[rank];
    if (!piece) continue;
    const Shape shape = layout.local_shape(rank);
    if (has_stated_shape(piece) ? piece->shape != shape : element_count(shape) != 0) refuse_misfit(*piece, rank, text);
  }
  for (size_t i = placements.size(); i-- > 0;) {
    const auto& [axis, placement] = placements[i];
    // Each dimension's sizes vary only along its own axes, so the pieces fit.
    if (placement.kind == Placement::kSharded) layout = join_pieces(mesh, layout, axis, placement).value();
  }
  return layout;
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
           fmt::format("{} does not fit in {}, which ends at {:g}", value.to_string(), name_of(dtype),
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
  if (made.deviation < 0) refuse(ErrorCode::kBadInput, span, "std cannot be negative", "give a deviation of 0 or more");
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
           fmt::format("nothing lies from {} up to {}", made.low.to_string(), made.high.to_string()),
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

Layout layout_of(const syntax::Input& input, const Shape& shape, Elaborator& constants) {
  const Mesh& mesh = constants.builder.mesh();
  Layout layout = Layout::replicated(mesh, shape);
  for (const auto& [axis, placement] : placements_of(input, layout.ndim(), constants)) {
    layout.placements[axis] = placement;
    if (placement.kind == Placement::kSharded)
      layout.dims[placement.index] = layout.dims[placement.index].cut_evenly(mesh, axis);
    if (!input.shape && (placement.kind == Placement::kPartial || placement.kind == Placement::kVarying)) {
      refuse(ErrorCode::kBadInput, input.placement->span,
             fmt::format("one tensor does not say what each rank holds of a {} value", placement.to_string()),
             "give `pieces`, one for each rank, or `shape`");
    }
  }
  return layout;
}

InputSource describe(const syntax::Input& input, const Setup& setup, const Overrides& overrides,
                     Elaborator& constants) {
  InputSource source{input.name.text, input.name.span, input.dtype.value_or(setup.default_float)};
  if (input.shape) {
    if (!input.dtype && input.init == GeneratedTensor::kRandint) source.dtype = DType::kI64;
    const Shape shape = evaluate_shape(*input.shape, constants);
    if (input.init == GeneratedTensor::kArange) require_arange_fit(shape, source.dtype, input.name.span);
    source.layout = layout_of(input, shape, constants);
    source.values = generator_of(input, source.dtype, overrides.seed.value_or(setup.program.seed), constants);
  } else if (input.data) {
    require_fit(*input.data, source.dtype);
    source.layout = layout_of(input, input.data->shape, constants);
    source.values = input.data;
  } else if (input.file) {
    const StoredTensor stored = find_file(*input.file, overrides);
    if (!input.dtype && !is_float(stored.dtype)) source.dtype = stored.dtype;
    source.layout = layout_of(input, stored.shape, constants);
    source.values = stored;
  } else {
    for (const std::optional<WrittenTensor>& piece : *input.pieces) {
      if (piece) require_fit(*piece, source.dtype);
    }
    source.layout = layout_of_pieces(input, constants);
    source.values = input.pieces;
  }
  const auto& placements = source.layout.placements;
  if (source.dtype == DType::kBool && std::ranges::count(placements, Placement::partial()) != 0) {
    refuse(ErrorCode::kBadInput, input.name.span, "a bool cannot be a term of a sum",
           "use an integer dtype, or partial(max)");
  }
  return source;
}

int count_of(const syntax::Expr& written, size_t so_far, Elaborator& constants) {
  constexpr int64_t kMaxInputs = 100'000;
  const int64_t count = to_integer(constants.evaluate(written), written.span, "count");
  if (count < 0)
    refuse(ErrorCode::kBadInput, written.span, "count cannot be negative", "give the number of tensors in the list");
  if (count + static_cast<int64_t>(so_far) > kMaxInputs) {
    refuse(ErrorCode::kTooBig, written.span, fmt::format("the inputs would be more than {} tensors", kMaxInputs),
           "make the list a dimension of one tensor, and use select");
  }
  return static_cast<int>(count);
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
           "two kinds of partial leave the whole value open, as it depends on which is reduced first", "use one kind");
  }
  return placements;
}

Shape evaluate_shape(const syntax::Expr& written, Elaborator& constants) {
  const Object sizes = constants.evaluate(written);
  if (sizes.kind() != Object::kList)
    refuse(ErrorCode::kBadInput, written.span, fmt::format("a shape is a list, but this is {}", sizes.description()),
           "write it like [4, 6]");
  if (sizes.items().size() > kMaxDims) {
    refuse(ErrorCode::kTooBig, written.span,
           fmt::format("this shape has {} dimensions, and the most is {}", sizes.items().size(), kMaxDims),
           "merge some");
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

StoredTensor find_file(const syntax::FileReference& file, const Overrides& overrides) {
  const bool is_as_written = file.path.text.starts_with('/') || overrides.folder.empty() || overrides.folder == ".";
  return find_stored_tensor(is_as_written ? file.path.text : overrides.folder + "/" + file.path.text,
                            file.key ? std::optional(file.key->text) : std::nullopt, file.path.span);
}

void describe_inputs(Setup& setup, const Overrides& overrides, Elaborator& constants) {
  for (const syntax::Input& input : setup.program.inputs) {
    NamedInput named{input.name, NamedInput::kRefused};
    constants.builder.sizes_read = 0;
    constants.attempt([&] {
      InputSource source = describe(input, setup, overrides, constants);
      if (input.count) named.count = count_of(*input.count, setup.inputs.size(), constants);
      named.first = static_cast<int>(setup.inputs.size());
      for (int i = 0; i < named.count.value_or(1); ++i) {
        if (named.count) source.name = fmt::format("{}[{}]", input.name.text, i);
        setup.inputs.push_back(source);
      }
    });
    named.sizes_read = constants.builder.sizes_read;
    setup.axes_sizing_inputs |= named.sizes_read;
    setup.named_inputs.push_back(named);
  }
}

}  // namespace spmdrun
