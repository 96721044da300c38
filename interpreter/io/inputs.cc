#include "interpreter/io/inputs.h"

#include <fmt/core.h>

#include <cstring>
#include <functional>

#include "interpreter/io/runs.h"
#include "interpreter/io/tensor_file.h"
#include "ops/ir/arithmetic.h"
#include "support/diagnostic.h"

namespace spmdrun {
namespace {

void store_scalar(HostTensor& tensor, int64_t i, const Scalar& value) {
  if (value.is_real()) {
    store_element(tensor.dtype, tensor.bytes.data(), i, value.as_real());
  } else {
    store_element(tensor.dtype, tensor.bytes.data(), i, value.as_integer());
  }
}

// `shape` comes from the layout, since `[]` is an empty piece of any shape.
HostTensor written_part(const std::vector<Scalar>& values, const Shape& shape, const Box& box, DType dtype) {
  if (static_cast<int64_t>(values.size()) != element_count(shape)) {
    fail(ErrorCode::kInternalError, {}, "written values do not fill their shape " + to_string(shape));
  }
  HostTensor result = HostTensor::zeros(dtype, box.size);
  const Runs runs(shape, box);
  for (int64_t run = 0; run < runs.count(); ++run) {
    const int64_t start = runs.start(run);
    for (int64_t i = 0; i < runs.length(); ++i) store_scalar(result, run * runs.length() + i, values[start + i]);
  }
  return result;
}

// Whether a large std overflows depends on the draws, so the checker cannot tell.
void require_finite_draws(const InputSource& input, const GeneratedTensor& recipe, const HostTensor& drawn) {
  // The ziggurat's tail starts at 3.66, and 53 random bits take it at most ln(2^53) / 3.65 = 10.1 further.
  constexpr double kLargestDraw = 14;
  if (recipe.kind != GeneratedTensor::kNormal || recipe.deviation <= largest_finite(input.dtype) / kLargestDraw) return;
  for (int64_t i = 0, count = element_count(drawn.shape); i < count; ++i) {
    const auto value = load_element<double>(drawn.dtype, drawn.bytes.data(), i);
    if (saturates(drawn.dtype) ? std::fabs(value) < largest_finite(drawn.dtype) : std::isfinite(value)) continue;
    refuse(ErrorCode::kBadInput, input.span,
           fmt::format("with a std of {:g}, some values of {} do not fit in {}, whose largest value is {:g}",
                       recipe.deviation, input.name, name_of(input.dtype), largest_finite(input.dtype)),
           "make std smaller, or give the input a wider dtype");
  }
}

HostTensor converted(HostTensor tensor, DType dtype) {
  if (tensor.dtype == dtype) return tensor;
  HostTensor result = HostTensor::zeros(dtype, tensor.shape);
  const DType from = tensor.dtype;
  const std::byte* source = tensor.bytes.data();
  std::byte* target = result.bytes.data();
  for (int64_t i = 0, count = element_count(tensor.shape); i < count; ++i) {
    if (is_float(from)) {
      store_element(dtype, target, i, load_element<double>(from, source, i));
    } else {
      store_element(dtype, target, i, load_element<int64_t>(from, source, i));
    }
  }
  return result;
}

HostTensor part_of(const HostTensor& whole, const Box& box) {
  HostTensor part = HostTensor::zeros(whole.dtype, box.size);
  const int64_t width = byte_size(part.dtype);
  const Runs runs(whole.shape, box);
  for (int64_t run = 0; run < runs.count(); ++run) {
    std::memcpy(&part.bytes[run * runs.length() * width], &whole.bytes[runs.start(run) * width], runs.length() * width);
  }
  return part;
}

// Of an input that is not given in pieces.
HostTensor input_part(const InputSource& input, const Mesh& mesh, int rank, const Box& box) {
  const Shape whole = input.layout.whole_shape(rank);
  if (const auto* given = std::get_if<const HostTensor*>(&input.values))
    return converted(part_of(**given, box), input.dtype);  // verification may ask for f64
  if (const auto* stored = std::get_if<StoredTensor>(&input.values))
    return read_stored_tensor(*stored, box, input.dtype);
  if (const auto* recipe = std::get_if<GeneratedTensor>(&input.values)) {
    const AxisSet own = input.layout.axes_where(Placement::kPartial) | input.layout.axes_where(Placement::kVarying);
    HostTensor drawn = generate(*recipe, input.name, mesh.index_in_group(rank, own), whole, box, input.dtype);
    require_finite_draws(input, *recipe, drawn);
    return drawn;
  }
  return written_part(std::get<std::shared_ptr<const WrittenTensor>>(input.values)->values, whole, box, input.dtype);
}

// The checker reads only headers, so this is where the dumps of replicas are compared, as they are stored.
HostTensor stored_piece(const InputSource& input, const StoredPieces& pieces, const Mesh& mesh, int rank) {
  const Shape shape = input.layout.local_shape(rank);
  if (element_count(shape) == 0) return HostTensor::zeros(input.dtype, shape);
  const StoredTensor& own = pieces.at(rank).value();
  const int first = mesh.member(rank, input.layout.axes_where(Placement::kReplicated), 0);
  const StoredTensor& model = pieces.at(first).value();
  if (first != rank && read_stored_tensor(own, own.dtype).bytes != read_stored_tensor(model, own.dtype).bytes) {
    refuse(ErrorCode::kBadInput, own.span,
           fmt::format("ranks {} and {} are replicas of {}, but its values in {} and {} differ", first, rank,
                       input.name, model.path, own.path),
           "if the replicas should be equal, the job that wrote these files has a bug; if each rank is meant to have "
           "its own tensor, write `placement: varying`");
  }
  return read_stored_tensor(own, input.dtype);
}

template <class T>
void reduce_into(HostTensor& total, const HostTensor& term, ReduceOp op) {
  for (int64_t i = 0, count = element_count(total.shape); i < count; ++i) {
    const T a = load_element<T>(total.dtype, total.bytes.data(), i);
    const T b = load_element<T>(term.dtype, term.bytes.data(), i);
    store_element(total.dtype, total.bytes.data(), i, apply(formula_of(op), a, b));
  }
}

// The whole that the rank's group holds in blocks: one term, if the value is partial.
using TermOf = std::function<HostTensor(int rank)>;

// Reduces in f64 or i64, the later axes first. With no partial axis, the one term keeps its type.
HostTensor reduce_terms(const Layout& layout, const Mesh& mesh, const TermOf& term_of, int rank, int axis = 0) {
  while (axis < mesh.axis_count() && layout.placements[axis].kind != Placement::kPartial) ++axis;
  if (axis == mesh.axis_count()) return term_of(rank);
  HostTensor total = reduce_terms(layout, mesh, term_of, rank, axis + 1);
  const DType wide = is_float(total.dtype) ? DType::kF64 : DType::kI64;
  total = converted(std::move(total), wide);
  for (int index = 1; index < mesh.size(axis); ++index) {
    const HostTensor term = reduce_terms(layout, mesh, term_of, mesh.with_index(rank, axis, index), axis + 1);
    if (term.shape != total.shape) fail(ErrorCode::kInternalError, {}, "the ranks' partial results differ in shape");
    (is_float(wide) ? reduce_into<double> : reduce_into<int64_t>)(total, term, layout.placements[axis].op);
  }
  return total;
}

int first_holder(const Layout& layout, const Mesh& mesh) {
  int rank = 0;
  for (const int axis : axes_in(layout.axes_where(Placement::kOn))) {
    rank = mesh.with_index(rank, axis, layout.placements[axis].index);
  }
  return rank;
}

template <class PieceOf>
HostTensor join_blocks(const Layout& layout, const Mesh& mesh, int rank, DType dtype, const PieceOf& piece_of) {
  HostTensor whole = HostTensor::zeros(dtype, layout.whole_shape(rank));
  const int64_t width = byte_size(dtype);
  for (const int member : mesh.group(rank, layout.axes_where(Placement::kSharded))) {
    const HostTensor& piece = piece_of(member);
    const Box box = layout.box(member);
    if (piece.dtype != dtype || std::ssize(piece.bytes) != element_count(box.size) * width)
      fail(ErrorCode::kInternalError, {}, "a local tensor does not fill its shard " + to_string(box.size));
    const Runs runs(whole.shape, box);
    const int64_t length = runs.length() * width;
    for (int64_t run = 0; run < runs.count(); ++run)
      std::memcpy(&whole.bytes[runs.start(run) * width], &piece.bytes[run * length], length);
  }
  return whole;
}

}  // namespace

HostTensor input_piece(const InputSource& input, const Mesh& mesh, int rank) {
  if (const auto* stored = std::get_if<std::shared_ptr<const StoredPieces>>(&input.values))
    return stored_piece(input, **stored, mesh, rank);
  const auto* pieces = std::get_if<std::shared_ptr<const WrittenPieces>>(&input.values);
  if (pieces == nullptr) return input_part(input, mesh, rank, input.layout.box(rank));
  const std::optional<WrittenTensor>& piece = (*pieces)->at(rank);
  const Shape shape = input.layout.local_shape(rank);
  const std::vector<Scalar> nothing;
  return written_part(piece ? piece->values : nothing, shape, whole_box(shape), input.dtype);
}

HostTensor whole_input(const InputSource& input, const Mesh& mesh) {
  const TermOf term_of = [&](int rank) {
    if (!input.is_given_in_pieces()) {
      return input_part(input, mesh, rank, whole_box(input.layout.whole_shape(rank)));
    }
    return join_blocks(input.layout, mesh, rank, input.dtype,
                       [&](int member) { return input_piece(input, mesh, member); });
  };
  HostTensor whole = reduce_terms(input.layout, mesh, term_of, first_holder(input.layout, mesh));
  if (is_float(input.dtype)) return whole;
  return converted(std::move(whole), input.dtype);
}

HostTensor to_host_tensor(const WrittenTensor& written, DType dtype) {
  return written_part(written.values, written.shape, whole_box(written.shape), dtype);
}

HostTensor assemble(const Pieces& pieces, const Layout& layout, const Mesh& mesh) {
  const auto piece_of = [&](int rank) -> const HostTensor& {
    const std::optional<HostTensor>& piece = pieces.at(rank);
    if (!piece)
      fail(ErrorCode::kInternalError, {}, "rank " + std::to_string(rank) + " should hold a local tensor, and has none");
    return *piece;
  };
  const int holder = first_holder(layout, mesh);
  const DType dtype = piece_of(holder).dtype;
  const TermOf term_of = [&](int rank) { return join_blocks(layout, mesh, rank, dtype, piece_of); };
  return converted(reduce_terms(layout, mesh, term_of, holder), dtype);
}

}  // namespace spmdrun
