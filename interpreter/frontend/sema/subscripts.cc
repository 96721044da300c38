// `x.name` and `x[..]`, on records, lists and tensors.
#include <fmt/core.h>

#include <optional>
#include <utility>

#include "interpreter/frontend/sema/elaborator.h"
#include "interpreter/frontend/syntax/python_habits.h"
#include "ops/library/call.h"
#include "ops/library/slice_bounds.h"
#include "ops/primitives/primitives.h"

namespace spmdrun {
namespace {

using syntax::Expr;

// As it stands before a `.` or a `[`.
std::string operand_text(const Sources& sources, const Expr& operand) {
  const bool is_loose =
      operand.kind == Expr::kUnary || operand.kind == Expr::kBinary || operand.kind == Expr::kConditional;
  return fmt::format(fmt::runtime(is_loose ? "({})" : "{}"), sources.text(operand.span));
}

[[noreturn]] void refuse_missing_field(const Sources& sources, const Object& record, const Expr& expr) {
  const std::string owner = operand_text(sources, expr.items[0]);
  Diagnostic error{ErrorCode::kUnknownName, fmt::format("{} has no field {}", owner, expr.text), expr.span,
                   "it is " + record.description()};
  if (const std::string near = nearest_name(expr.text, record.fields()); !near.empty()) {
    error.help = fmt::format("did you mean {}? {}", near, error.help);
    if (sources.text(expr.span).ends_with(expr.text))
      error.fix = {{{expr.span.source, expr.span.end - static_cast<uint32_t>(expr.text.size()), expr.span.end}, near}};
  }
  throw Refusal(std::move(error));
}

[[noreturn]] void refuse_attribute(const Sources& sources, const Object& object, const Expr& expr) {
  const std::string owner = operand_text(sources, expr.items[0]);
  const std::string_view written = sources.text(expr.span);
  constexpr std::string_view kReason = "a tensor has no attributes but T and mT";
  const std::string message = fmt::format("only a record has fields, and {} is {}", owner, object.description());
  if (const std::string advice = syntax::advice_for_statement(written); !advice.empty())
    refuse(ErrorCode::kBadExpression, expr.span, message, advice);
  if (object.kind() == Object::kList) {
    const bool has_records = !object.items().empty() && object.items()[0].kind() == Object::kRecord;
    refuse(ErrorCode::kBadArgument, expr.span, message,
           fmt::format("take one entry first, as in {}[0]{}", owner, has_records ? "." + expr.text : ""));
  }
  const std::string spelling = syntax::spelling_of_attribute(owner, expr.text, {});
  if (!spelling.empty()) syntax::refuse_spelling(written, expr.span, kReason, spelling);
  refuse(ErrorCode::kBadExpression, expr.span, message, std::string(kReason) + "; record(name=x) makes a record");
}

[[noreturn]] void refuse_tensor_index(const Sources& sources, const Object& index, const Expr& expr, Span span) {
  const std::string_view x = sources.text(expr.items[0].span);
  const std::string_view text = sources.text(span);
  const std::string message =
      fmt::format("an index must be a number, a slice, None or ..., but this is {}", index.description());
  if (!index.is_tensor()) {
    refuse(ErrorCode::kBadArgument, span, message,
           "write x[i, j] for several dimensions, and stack([x[i], x[j]]) for several rows");
  }
  if (index.term().dtype() == DType::kBool) {
    refuse(ErrorCode::kBadArgument, span, message,
           fmt::format("a shape cannot depend on values; to keep the shape, write where({}, {}, 0)", text, x));
  }
  refuse(ErrorCode::kBadArgument, span, message,
         fmt::format("for rows of a table, write embedding({0}, {1}); for an entry of each row, take_along_dim({1}, "
                     "{0}, dim)",
                     text, x));
}

Object slice_of_list(const Object& list, const Object& slice, Span span) {
  const auto part = [&](size_t i) {
    const Object& given = slice.items()[i];
    return is_none(given) ? std::nullopt : std::optional(to_integer(given, span, "a slice of a list"));
  };
  const int64_t step = part(2).value_or(1);
  if (step == 0)
    refuse(ErrorCode::kBadArgument, span, "a slice cannot have the step 0", "give a different step, or leave it out");
  const SliceRange range = clamp_slice(part(0), part(1), step, std::ssize(list.items()));
  std::vector<Object> items;
  items.reserve(range.count);
  for (int64_t i = 0; i < range.count; ++i) items.push_back(list.items()[range.first + i * step]);
  return Object::list(std::move(items));
}

}  // namespace

Object Elaborator::evaluate_field(const Expr& expr) {
  const Expr* root = &expr;
  while (root->kind == Expr::kField) root = root->items.data();
  if (root->kind == Expr::kName && !is_bound(root->text)) {
    const std::string_view written = setup_.sources.text(expr.span);
    if (const std::string advice = syntax::advice_for_statement(written); !advice.empty())
      refuse(ErrorCode::kBadExpression, expr.span,
             fmt::format("`{}` is PyTorch, and no record is named {}", written, root->text), advice);
    if (syntax::is_module(root->text)) {
      syntax::refuse_spelling(written, expr.span, "names have no dots",
                              syntax::spelling_of_attribute(root->text, expr.text, {}));
    }
  }
  return field_of(evaluate(expr.items[0]), expr);
}

Object Elaborator::field_of(const Object& object, const Expr& expr) {
  if (object.kind() == Object::kRecord) {
    const Object* item = object.field(expr.text);
    if (item == nullptr) refuse_missing_field(setup_.sources, object, expr);
    return *item;
  }
  if (object.kind() == Object::kHandle) require_no_handle(object, expr.items[0].span, setup_.sources);
  if (!object.is_tensor() || !is_among(expr.text, {"T", "mT"})) refuse_attribute(setup_.sources, object, expr);
  const Argument x{object, expr.items[0].span};
  if (expr.text == "mT") return apply(*find_operation("transpose"), expr, {x});
  std::vector<Object> order;
  for (int d = object.term().ndim(); d-- > 0;) order.emplace_back(number(builder, d));
  return apply(*find_operation("permute"), expr, {x, {Object::list(std::move(order)), expr.span}});
}

// An index in the form that the operation "[]" takes.
Object Elaborator::evaluate_subscript(const Expr& index) {
  if (index.kind == Expr::kEllipsis) return Object::word("...");
  if (index.kind != Expr::kSlice) return evaluate_argument(index);
  std::vector<Object> parts;
  for (const Expr& part : index.items) {
    parts.push_back(part.kind == Expr::kOmitted ? Object::word("None") : evaluate_argument(part));
    if (!is_none(parts.back()) && !parts.back().is_number()) to_extent(parts.back(), part.span, "each part of a slice");
  }
  return Object::list(std::move(parts));
}

Object Elaborator::evaluate_index(const Expr& expr) {
  const Expr& owner = expr.items[0];
  const Sources& sources = setup_.sources;
  Object object;
  if (owner.kind == Expr::kField && owner.text == "shape") {
    const Object inner = evaluate(owner.items[0]);
    if (inner.is_tensor()) {
      const std::string x = operand_text(sources, owner.items[0]);
      const std::string_view dim = sources.text(expr.items[1].span);
      syntax::refuse_spelling(
          sources.text(expr.span), expr.span, "a tensor has no attributes but T and mT",
          fmt::format(fmt::runtime(expr.items[1].kind == Expr::kSlice ? "shape({})[{}]" : "shape({}, {})"), x, dim));
    }
    object = field_of(inner, owner);
  } else {
    object = evaluate(owner);
  }
  if (object.kind() == Object::kHandle) require_no_handle(object, owner.span, sources);
  if (object.kind() != Object::kList && !object.is_tensor()) {
    const bool has_fields = object.kind() == Object::kRecord && !object.fields().empty();
    const std::string name = operand_text(sources, owner);
    refuse(ErrorCode::kBadArgument, expr.span,
           fmt::format("only a list or a tensor has entries, and {} is {}", name, object.description()),
           has_fields ? fmt::format("take a field by its name, as in {}.{}", name,
                                    expr.items[1].kind == Expr::kText ? expr.items[1].text : object.fields()[0])
                      : "leave the index out");
  }
  if (object.kind() == Object::kList) {
    const Expr& index = expr.items[1];
    if (expr.items.size() > 2)
      refuse(ErrorCode::kBadArgument, expr.items[2].span, "a list takes one index",
             "index one level at a time: xs[i][j]");
    if (index.kind != Expr::kSlice) return entry_of_list(object, evaluate_subscript(index), expr);
    const Object slice = evaluate_subscript(index);
    diverge_on(slice);
    return checked_tree(slice_of_list(object, slice, index.span), expr.span);
  }
  std::vector<Argument> arguments = {{object, owner.span}};
  for (const Expr& index : std::span(expr.items).subspan(1)) {
    Object value = evaluate_subscript(index);
    const bool is_integer = value.is_number() && value.term().dtype() != DType::kBool;
    if (index.kind != Expr::kSlice && index.kind != Expr::kEllipsis && !is_integer && !is_none(value))
      refuse_tensor_index(sources, value, expr, index.span);
    arguments.push_back({std::move(value), index.span});
  }
  return apply(*find_operation("[]"), expr, std::move(arguments));
}

Object Elaborator::entry_of_list(const Object& list, const Object& index, const Expr& expr) {
  const Extent positions = to_extent(index, expr.items[1].span, "a list's index");
  const auto size = static_cast<int64_t>(list.items().size());
  const auto entry = [&](int64_t position) -> const Object& {
    if (position >= -size && position < size) return list.items()[position < 0 ? position + size : position];
    refuse(ErrorCode::kIndexOutOfRange, expr.span,
           fmt::format("{} has {} entries, so there is none at {}", setup_.sources.text(expr.items[0].span), size,
                       position),
           "indices count from 0");
  };
  for (const int64_t position : positions.entries()) entry(position);
  if (index.term().varying_axes() == 0) return entry(positions.at(0));
  // Each rank takes its own entry.
  set_location(expr.span);
  Object chosen = entry(positions.at(0));
  const std::set<int64_t> distinct(positions.entries().begin(), positions.entries().end());
  if (!std::ranges::all_of(distinct, [&](int64_t position) { return are_alike(entry(position), chosen); }))
    diverge_on(index);
  if (at_.per_rank) {
    // As in Python, a rank has the very entry, which `grad` can then be asked about.
    std::vector<RankObject> own;
    for (const int64_t position : distinct) {
      const auto takes_it = [&](int rank) { return positions.at(rank) == position; };
      own.emplace_back(
          RankSet::where(builder.mesh(), positions.axes(), takes_it).intersection(builder.mesh(), builder.active()),
          entry(position));
    }
    if (const std::optional<Object> selected = select_object_by_rank(own, /*is_on_all=*/true))
      return selected->with_size_factor({});
  }
  for (const int64_t position : distinct) {
    chosen = select_leaves({equal(index.term(), position), expr.items[1].span}, {entry(position), expr.span},
                           {chosen, expr.span}, expr.span);
  }
  // What differs by rank is no factor made of size().
  return chosen.with_size_factor({});
}

}  // namespace spmdrun
