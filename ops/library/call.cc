#include "ops/library/call.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "ops/library/float8.h"
#include "ops/primitives/diagnostic_builder.h"
#include "ops/primitives/primitives.h"

namespace spmdrun {
namespace {

std::string usage(const Operation& operation) {
  return fmt::format("the signature is {}({})", operation.name, operation.signature);
}

// The parameter that other libraries' users most likely mean by `keyword`.
std::string near_parameter(const Operation& operation, const std::string& keyword) {
  std::vector<std::string> names;
  for (const Parameter& parameter : operation.parameters) {
    if (!parameter.is_variadic) names.emplace_back(parameter.name);
  }
  for (const auto& [foreign, own] :
       {std::pair{"axis", "dim"}, {"dims", "dim"},  {"group", "axis"},      {"axis_name", "axis"},
        {"src", "root"},          {"dst", "root"},  {"dest", "dst"},        {"source", "src"},
        {"root", "to"},           {"dim0", "a"},    {"dim1", "b"},          {"dims", "order"},
        {"a_min", "min"},         {"a_max", "max"}, {"ddof", "correction"}, {"num_classes", "n"},
        {"minlength", "n"},       {"dim", "dims"},  {"axis", "dims"},       {"is_causal", "causal"},
        {"attn_mask", "mask"}}) {
    if (keyword == foreign && std::ranges::find(names, own) != names.end()) return own;
  }
  return nearest_name(keyword, names);
}

[[noreturn]] void refuse_keyword(const Operation& operation, const Argument& argument) {
  Diagnostic diagnostic{ErrorCode::kBadArgument, fmt::format("{} has no option {}", operation.name, argument.keyword),
                        argument.keyword_span, usage(operation)};
  const std::string near = near_parameter(operation, argument.keyword);
  if (argument.keyword == "async_op") {
    diagnostic.help = "the option is called async; the call then returns a handle, and wait(handle) returns the value";
  } else if (argument.keyword == "enable_gqa") {
    diagnostic.help = "leave it out: k and v may always have fewer heads than q";
  } else if (!near.empty()) {
    diagnostic.help = fmt::format("did you mean {}? {}", near, diagnostic.help);
    diagnostic.fix = {{argument.keyword_span, near}};
  }
  throw Refusal(std::move(diagnostic));
}

PerRank<Scalar> to_known(const Object& object, Span span, std::string_view what) {
  if (!object.is_number()) {
    refuse(ErrorCode::kBadArgument, span,
           fmt::format("{} must be a number, but this is {}", what, object.description()),
           object.is_tensor() ? "it has to be known before the run: use a param, or shape(x, dim)" : "");
  }
  return known_value(object.term());
}

// Converts each entry of a list. Anything else counts as a list of one.
template <class T>
std::vector<T> to_list(const Argument& list, std::string_view name, T convert(const Object&, Span, std::string_view)) {
  if (list.value.kind() != Object::kList) return {convert(list.value, list.span, name)};
  std::vector<T> all;
  for (const Object& item : list.value.items())
    all.push_back(convert(item, list.span, fmt::format("each entry of {}", name)));
  return all;
}

void require_same_everywhere(bool is_same, Span span, std::string_view what) {
  if (is_same) return;
  refuse(ErrorCode::kDiffersByRank, span, fmt::format("{} must be the same on every rank", what),
         "give all ranks the same value; for steps that differ by rank, write `if: rank() == 0` in a per_rank block");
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
  refuse_with_fix(ErrorCode::kBadPlacement, span, "a placement must be " + choices, "write " + near, near);
}

void note_arguments(Builder& builder, const std::vector<Argument>& arguments) {
  for (const Argument& argument : arguments) {
    const size_t first = builder.subject.arguments.size();
    if (argument.value.kind() == Object::kTerm && argument.leaves.empty()) {
      builder.subject.arguments.push_back({argument.value.term().id(), argument.span});
      continue;
    }
    argument.for_each_leaf(builder.sources, [&](const std::string& name, const Object& leaf) {
      if (leaf.kind() == Object::kTerm) builder.subject.arguments.push_back({leaf.term().id(), argument.span, name});
    });
    if (argument.item_spans.size() != builder.subject.arguments.size() - first) continue;
    for (size_t i = 0; i < argument.item_spans.size(); ++i)
      builder.subject.arguments[first + i].span = argument.item_spans[i];
  }
}

void refuse_varying(Builder& builder, const Argument& argument) {
  if (std::ranges::none_of(argument.value.terms(), &ValueRef::varying_axes)) return;
  argument.for_each_leaf(builder.sources, [&](const std::string& text, const Object& leaf) {
    if (leaf.kind() != Object::kTerm || leaf.term().varying_axes() == 0) return;
    const ValueRef& term = leaf.term();
    const int axis = axes_in(term.varying_axes())[0];
    DiagnosticBuilder(builder, ErrorCode::kVaryingOutsidePerRank,
                      fmt::format("{} is varying{}, so only per_rank code can use it", text,
                                  over(builder.mesh(), term.varying_axes())))
        .because("spmdrun does not know how the ranks' local tensors combine into one value")
        .trace(term, axis)
        .help(fmt::format("move this step into a per_rank block, or declare the placement: assume({0}, replicated), "
                          "assume({0}, sharded(0)) or assume({0}, partial)",
                          text))
        .raise();
  });
}

// A result is never the very value that was passed in. Whether it could be depends on the mesh, and `grad` would
// then tell the two apart on some meshes only.
Object checked_result(Builder& builder, const Object& result, ValueId first_new) {
  return result.map_terms([&](const ValueRef& term) {
    if (term.ndim() > kMaxDims) {
      refuse(ErrorCode::kTooBig, builder.location().span,
             fmt::format("the result has {} dimensions, but the limit is {}", term.ndim(), kMaxDims),
             "merge some dimensions with reshape");
    }
    return !term.is_number() && term.id() < first_new ? pass_through(term) : term;
  });
}

}  // namespace

void Argument::for_each_leaf(const Sources& sources,
                             const std::function<void(const std::string&, const Object&)>& visit) const {
  size_t next = 0;
  if (!leaves.empty()) {
    value.for_each_leaf("", [&](const std::string& /*path*/, const Object& leaf) { visit(leaves[next++], leaf); });
  } else if (item_spans.empty()) {
    value.for_each_leaf(std::string(sources.text(span)), visit);
  } else {
    for (const Span item : item_spans) value.items()[next++].for_each_leaf(std::string(sources.text(item)), visit);
  }
}

Call::Call(Builder& builder, const Operation& operation, std::vector<Argument> arguments, StepMemory memory)
    : builder(builder), operation(operation), memory(std::move(memory)), arguments_(std::move(arguments)) {
  size_t position = 0;
  for (const Argument& argument : arguments_) {
    const bool is_positional = argument.keyword.empty();
    const Parameter* parameter = operation.parameter_for(is_positional ? position++ : 0, argument.keyword);
    if (parameter == nullptr && is_positional) {
      refuse(ErrorCode::kBadArgument, argument.span, fmt::format("{} has too many arguments", operation.name),
             usage(operation));
    }
    if (parameter == nullptr && !operation.takes_any_keyword) refuse_keyword(operation, argument);
    if (parameter != nullptr && !parameter->is_variadic && std::ranges::count(parameters_, parameter) != 0) {
      refuse(ErrorCode::kBadArgument, argument.span, fmt::format("{} is given twice", parameter->name),
             usage(operation));
    }
    parameters_.push_back(parameter);
  }
  for (const Parameter& parameter : operation.parameters) {
    if (parameter.is_optional || std::ranges::count(parameters_, &parameter) != 0) continue;
    refuse(ErrorCode::kBadArgument, builder.location().span, fmt::format("{} needs {}", operation.name, parameter.name),
           usage(operation));
  }
}

const Argument* Call::find(std::string_view name) const {
  for (size_t i = 0; i < parameters_.size(); ++i) {
    if (parameters_[i] == nullptr || parameters_[i]->name != name) continue;
    const Object& value = arguments_[i].value;
    const bool is_left_out = parameters_[i]->is_optional && value.kind() == Object::kWord &&
                             (value.text() == "None" || value.text() == (name == "dim" ? "all" : "none"));
    // For these two, `none` is a choice of its own.
    return is_left_out && name != "grad" && name != "reduction" ? nullptr : &arguments_[i];
  }
  return nullptr;
}

std::vector<Argument> Call::variadic() const {
  std::vector<Argument> some;
  for (size_t i = 0; i < parameters_.size(); ++i) {
    if (parameters_[i] != nullptr && parameters_[i]->is_variadic) some.push_back(arguments_[i]);
  }
  return some;
}

void Call::reject(std::string_view name, const std::string& message, std::string help, ErrorCode code) const {
  refuse(code, has(name) ? argument(name).span : builder.location().span, message,
         help.empty() ? usage(operation) : std::move(help));
}

void Call::reject_kind(std::string_view name, const Object& object, std::string_view wanted) const {
  const bool is_operator = operation.name.size() <= 2;
  std::string help;
  if (object.is_tree() && operation.is_maths && (is_operator || (name == "x" && wanted.starts_with("a tensor")))) {
    help = object.kind() == Object::kList ? "take one entry with [i], or join them with stack(...)"
                                          : "take one field with .name";
    help += fmt::format("; map({0}{1}{0}, ...) applies it to each tensor", is_operator ? "\"" : "", operation.name);
  }
  reject(name, fmt::format("{} needs {} here, but this is {}", operation.name, wanted, object.description()), help);
}

ValueRef Call::term(std::string_view name) const {
  const Object& object = argument(name).value;
  if (object.kind() != Object::kTerm) reject_kind(name, object, "a tensor or a number");
  return object.term();
}

ValueRef Call::tensor(std::string_view name) const { return as_tensor(term(name)); }

ValueRef Call::indices(std::string_view name) const {
  const ValueRef indices = tensor(name);
  if (!is_integer(indices.dtype())) {
    const std::string text(builder.sources.text(argument(name).span));
    DiagnosticBuilder(builder, ErrorCode::kWrongType,
                      fmt::format("{} must be integers, but {} is {}", name, text, name_of(indices.dtype())))
        .remedy("give the input `dtype: i64`, or cast it", {{argument(name).span, fmt::format("cast({}, i64)", text)}})
        .raise();
  }
  return convert_to(indices, DType::kI64);
}

std::vector<ValueRef> Call::tensors(std::string_view name) const {
  const Object& list = argument(name).value;
  if (list.kind() != Object::kList || list.items().empty()) reject_kind(name, list, "a list of tensors");
  std::vector<ValueRef> terms;
  for (const Object& item : list.items()) {
    if (item.kind() != Object::kTerm) reject_kind(name, item, "tensors in the list");
    terms.push_back(item.term());
  }
  return terms;
}

ValueRef Call::number(std::string_view name, const ValueRef& otherwise) const {
  if (!has(name)) return {builder, otherwise.known()};
  if (!argument(name).value.is_number()) reject_kind(name, argument(name).value, "a number");
  return argument(name).value.term();
}

Extent Call::extent(std::string_view name) const { return to_extent(argument(name).value, argument(name).span, name); }

Extent Call::count(std::string_view name) const {
  Extent counts = extent(name);
  for (const int64_t count : counts.entries()) {
    if (count < 0) reject(name, fmt::format("{} cannot be negative, but it is {}", name, count));
  }
  return counts;
}

std::vector<Extent> Call::extents(std::string_view name) const { return to_list(argument(name), name, to_extent); }

int64_t Call::integer(std::string_view name, int64_t otherwise) const {
  return has(name) ? to_integer(argument(name).value, argument(name).span, name) : otherwise;
}

Shape Call::integers(std::string_view name) const { return to_list(argument(name), name, to_integer); }

double Call::real(std::string_view name, double otherwise) const {
  return has(name) ? to_scalar(argument(name).value, argument(name).span, name).as_real() : otherwise;
}

int Call::checked_dim(std::string_view name, int64_t dim, int ndim) const {
  if (dim >= -ndim && dim < ndim) return static_cast<int>(dim < 0 ? dim + ndim : dim);
  if (ndim <= 1 && is_among(operation.name, {"min", "max"}) && argument("x").value.is_number()) {
    reject(name, fmt::format("{} reduces one tensor, so it reads {} as a dimension", operation.name, dim),
           fmt::format("to choose between two values, write {}imum(a, b)", operation.name));
  }
  reject(name, fmt::format("there is no dimension {} here", dim),
         ndim == 0 ? "the tensor is a scalar; unsqueeze(x, 0) gives it a dimension"
                   : fmt::format("dimensions run from {} to {}", -ndim, ndim - 1));
}

int Call::dim(std::string_view name, int ndim, int otherwise) const {
  return checked_dim(name, integer(name, otherwise), ndim);
}

std::vector<int> Call::dims(std::string_view name, int ndim) const {
  std::vector<int> dims;
  for (int d = 0; d < ndim && !has(name); ++d) dims.push_back(d);
  for (const int64_t given : has(name) ? integers(name) : Shape()) {
    const int dim = checked_dim(name, given, std::max(ndim, 1));
    if (std::ranges::count(dims, dim) != 0) reject(name, fmt::format("dimension {} is named twice", dim));
    dims.push_back(dim);
  }
  if (ndim == 0) dims.clear();
  return dims;
}

std::string_view Call::choice(std::string_view name, std::initializer_list<std::string_view> choices) const {
  if (!has(name)) return *choices.begin();
  const Object& value = argument(name).value;
  for (const std::string_view choice : choices) {
    if (value.kind() == Object::kWord && value.text() == choice) return choice;
  }
  reject(name, fmt::format("{} cannot be {}", name, text(argument(name).span)),
         "use " + join_words({choices.begin(), choices.end()}, "or"));
}

DType Call::dtype(std::string_view name) const {
  const Object& value = argument(name).value;
  const std::optional<DType> dtype = value.kind() == Object::kWord ? dtype_named(value.text()) : std::nullopt;
  if (dtype) return *dtype;
  std::vector<std::string> names(kDTypeCount);
  for (int row = 0; row < kDTypeCount; ++row) names[row] = kDTypes[row].names[0];
  reject(name, fmt::format("{} is not a type", text(argument(name).span)), "use " + join_words(names, "or"));
}

AxisSet Call::axes() const {
  if (!has("axis")) return mesh().all_axes();
  const Argument& given = argument("axis");
  AxisSet axes = 0;
  for (const Object& item : given.value.kind() == Object::kList ? given.value.items() : std::vector{given.value}) {
    if (item.kind() != Object::kWord) {
      reject("axis", fmt::format("axis must be the name of a mesh axis, but this is {}", item.description()),
             fmt::format("write axis={}; for a dimension of a tensor, use dim=", mesh().name(0)));
    }
    const int axis = to_axis(mesh(), item.text(), given.span);
    if (has_axis(axes, axis)) reject("axis", fmt::format("{} is named twice", item.text()));
    axes |= only_axis(axis);
  }
  return axes;
}

std::string Call::rewritten(std::string_view name, std::initializer_list<std::string_view> keep,
                            std::string_view more) const {
  std::string text;
  for (const Argument& argument : arguments_) {
    if (!argument.keyword.empty() && !is_among(argument.keyword, keep)) continue;
    text += fmt::format("{}{}{}{}", text.empty() ? "" : ", ", argument.keyword, argument.keyword.empty() ? "" : "=",
                        builder.sources.text(argument.span));
  }
  return fmt::format("{}({}{})", name, text, more);
}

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
  const int64_t index = to_integer(argument, span, word == "on" ? "the index in on(...)" : "the sharded dimension");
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

Claims claims_for(AxisSet axes, Placement placement) {
  Claims claims;
  for (const int axis : axes_in(axes)) claims.emplace_back(axis, placement);
  return claims;
}

void require_no_handle(const Object& value, Span span, const Sources& sources) {
  if (!value.has_handles()) return;
  const std::string waited = fmt::format("wait({})", sources.text(span));
  throw Refusal(Diagnostic{
      .code = ErrorCode::kMissingWait,
      .message = fmt::format("{} {} a handle, not a value", sources.text(span), value.is_tree() ? "holds" : "is"),
      .span = span,
      .help = "wait for the value: " + waited,
      .why = "a call with async=true may not have finished",
      .fix = {{span, waited}}});
}

// What every call goes through, before and after its own operation.
Object invoke(Builder& builder, const Operation& operation, std::vector<Argument> arguments, StepMemory memory) {
  const auto first_new = static_cast<ValueId>(builder.graph.values.size());
  builder.subject.name = operation.name == "negate" ? "-" : operation.name;
  builder.subject.arguments.clear();
  note_arguments(builder, arguments);
  const bool per_rank = builder.location().per_rank;
  for (Argument& argument : arguments) {
    if (!is_among(operation.name, {"wait", "len"})) require_no_handle(argument.value, argument.span, builder.sources);
    if (!per_rank && !operation.is_random && operation.name != "assume" && operation.name != "len")
      refuse_varying(builder, argument);
    if (per_rank && operation.is_maths) argument.value = argument.value.map_terms(as_pieces);
  }
  const Builder::ScopeGuard scope(builder, Scope::kOperation, operation.name);
  Call call(builder, operation, std::move(arguments), std::move(memory));
  const Object result = operation.build(call);
  refuse_float8_arithmetic(call);
  // Ranks that wait for one call at different steps get one value.
  return operation.name == "wait" ? result : checked_result(builder, result, first_new);
}

}  // namespace spmdrun
