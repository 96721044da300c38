#include "ops/library/call.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "ops/primitives/diagnostic_builder.h"
#include "ops/primitives/primitives.h"

namespace spmdrun {
namespace {

std::string usage(const Operation& operation) {
  return fmt::format("it is {}({})", operation.name, operation.signature);
}

// The parameter that other libraries' users most likely mean by `keyword`.
std::string near_parameter(const Operation& operation, const std::string& keyword) {
  std::vector<std::string> names;
  for (const Parameter& parameter : operation.parameters) {
    if (!parameter.is_variadic) names.emplace_back(parameter.name);
  }
  for (const auto& [foreign, own] : {std::pair{"axis", "dim"},
                                     {"dims", "dim"},
                                     {"group", "axis"},
                                     {"axis_name", "axis"},
                                     {"src", "root"},
                                     {"dst", "root"},
                                     {"dst", "to"},
                                     {"dest", "to"},
                                     {"root", "to"}}) {
    if (keyword == foreign && std::find(names.begin(), names.end(), own) != names.end()) return own;
  }
  return nearest_name(keyword, names);
}

[[noreturn]] void refuse_keyword(const Operation& operation, const Argument& argument) {
  Diagnostic diagnostic{ErrorCode::kBadArgument, fmt::format("{} has no option {}", operation.name, argument.keyword),
                        argument.keyword_span, usage(operation)};
  const std::string near = near_parameter(operation, argument.keyword);
  if (argument.keyword == "async_op") {
    diagnostic.help = "leave it out: every collective is asynchronous, and a rank waits when it needs the result";
  } else if (!near.empty()) {
    diagnostic.help = fmt::format("did you mean {}? {}", near, diagnostic.help);
    diagnostic.fix = {{argument.keyword_span, near}};
  }
  throw Refusal(std::move(diagnostic));
}

}  // namespace

Call::Call(Builder& builder, const Operation& operation, std::vector<Argument> arguments, StepMemory memory)
    : builder(builder), operation(operation), memory(std::move(memory)), arguments_(std::move(arguments)) {
  bind();
}

void Call::bind() {
  size_t position = 0;
  for (const Argument& argument : arguments_) {
    const bool is_positional = argument.keyword.empty();
    const Parameter* parameter = operation.parameter_for(is_positional ? position++ : 0, argument.keyword);
    if (parameter == nullptr && is_positional) {
      refuse(ErrorCode::kBadArgument, argument.span, fmt::format("{} has too many arguments", operation.name),
             usage(operation));
    }
    if (parameter == nullptr && !operation.takes_any_keyword) refuse_keyword(operation, argument);
    if (parameter != nullptr && !parameter->is_variadic &&
        std::count(parameters_.begin(), parameters_.end(), parameter) != 0) {
      refuse(ErrorCode::kBadArgument, argument.span, fmt::format("{} is given twice", parameter->name),
             usage(operation));
    }
    parameters_.push_back(parameter);
  }
  for (const Parameter& parameter : operation.parameters) {
    if (parameter.is_optional || std::count(parameters_.begin(), parameters_.end(), &parameter) != 0) continue;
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
    return is_left_out && name != "grad" ? nullptr : &arguments_[i];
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
  reject(name, fmt::format("{} needs {} here, but this is {}", operation.name, wanted, object.description()),
         object.kind() == Object::kList && is_operator ? "take one entry with [i], or join them with stack(...)" : "");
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

std::vector<Extent> Call::extents(std::string_view name) const {
  const Argument& list = argument(name);
  if (list.value.kind() != Object::kList) return {extent(name)};
  std::vector<Extent> all;
  for (const Object& item : list.value.items())
    all.push_back(to_extent(item, list.span, fmt::format("each entry of {}", name)));
  return all;
}

int64_t Call::integer(std::string_view name, int64_t otherwise) const {
  return has(name) ? to_integer(argument(name).value, argument(name).span, name) : otherwise;
}

Shape Call::integers(std::string_view name) const {
  const Argument& list = argument(name);
  if (list.value.kind() != Object::kList) return {integer(name, 0)};
  Shape all;
  for (const Object& item : list.value.items())
    all.push_back(to_integer(item, list.span, fmt::format("each entry of {}", name)));
  return all;
}

double Call::real(std::string_view name, double otherwise) const {
  return has(name) ? to_scalar(argument(name).value, argument(name).span, name).as_real() : otherwise;
}

int Call::checked_dim(std::string_view name, int64_t dim, int ndim) const {
  if (dim >= -ndim && dim < ndim) return static_cast<int>(dim < 0 ? dim + ndim : dim);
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
    if (std::count(dims.begin(), dims.end(), dim) != 0) reject(name, fmt::format("dimension {} is named twice", dim));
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
  reject(name, fmt::format("{} cannot be {}", name, builder.sources.text(argument(name).span)),
         "use " + join_words({choices.begin(), choices.end()}, "or"));
}

DType Call::dtype(std::string_view name) const {
  const Object& value = argument(name).value;
  const std::optional<DType> dtype = value.kind() == Object::kWord ? dtype_named(value.text()) : std::nullopt;
  if (dtype) return *dtype;
  std::vector<std::string> names(kDTypeCount);
  for (int row = 0; row < kDTypeCount; ++row) names[row] = kDTypes[row].names[0];
  reject(name, fmt::format("{} is not a type", builder.sources.text(argument(name).span)),
         "use " + join_words(names, "or"));
}

AxisSet Call::axes() const {
  if (!has("axis")) return mesh().all_axes();
  const Argument& given = argument("axis");
  AxisSet axes = 0;
  for (const Object& item : given.value.kind() == Object::kList ? given.value.items() : std::vector{given.value}) {
    if (item.kind() != Object::kWord) {
      reject("axis", fmt::format("axis names a mesh axis, but this is {}", item.description()),
             fmt::format("write axis={}; a tensor's dimension is dim=", mesh().name(0)));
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
    if (!argument.keyword.empty() && std::find(keep.begin(), keep.end(), argument.keyword) == keep.end()) continue;
    text += fmt::format("{}{}{}{}", text.empty() ? "" : ", ", argument.keyword, argument.keyword.empty() ? "" : "=",
                        builder.sources.text(argument.span));
  }
  return fmt::format("{}({}{})", name, text, more);
}

}  // namespace spmdrun
