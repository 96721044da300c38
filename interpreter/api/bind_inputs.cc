#include <fmt/core.h>

#include <algorithm>

#include "interpreter/api/stages.h"
#include "interpreter/io/tensor_file.h"

namespace spmdrun {
namespace {

InputSource& input_named(const std::string& name, std::vector<InputSource>& inputs) {
  const auto found = std::ranges::find(inputs, name, &InputSource::name);
  if (found != inputs.end()) return *found;
  std::vector<std::string> names(inputs.size());
  std::ranges::transform(inputs, names.begin(), &InputSource::name);
  const std::string near = nearest_name(name, names);
  refuse(ErrorCode::kUnknownName, {}, fmt::format("the program has no input `{}`", name),
         near.empty() ? "give a name under `inputs`; an entry of a list is named like `ws[0]`"
                      : fmt::format("did you mean `{}`?", near));
}

void bind_input(InputSource& input, const std::variant<HostTensor, TensorFile>& given) {
  const auto require = [&](bool holds, const std::string& fault, const char* help) {
    if (!holds) refuse(ErrorCode::kBadInput, input.span, fmt::format("the input {} {}", input.name, fault), help);
  };
  const auto require_shape = [&](const Shape& shape) {
    const Shape declared = input.layout.whole_shape();
    require(shape == declared, fmt::format("has the shape {}, but was given {}", to_string(declared), to_string(shape)),
            "give the whole tensor, or compile the program with other params");
  };
  require((input.layout.axes_where(Placement::kPartial) | input.layout.axes_where(Placement::kVarying)) == 0,
          "is partial or varying, so one tensor does not say what each rank holds",
          "give it a leading dimension for the ranks, and shard that");
  // The checker takes a sum of such an input and a gradient to be that gradient.
  const auto* generated = std::get_if<GeneratedTensor>(&input.values);
  require(generated == nullptr || generated->kind != GeneratedTensor::kZeros,
          "was compiled as zeros, and cannot be given other values", "remove `init: zeros`");

  if (const auto* file = std::get_if<TensorFile>(&given)) {
    const StoredTensor stored = find_stored_tensor(file->path, file->key, input.span);
    require_shape(stored.shape);
    input.values = stored;
    return;
  }
  const auto& tensor = std::get<HostTensor>(given);
  require_shape(tensor.shape);
  require(tensor.dtype == input.dtype,
          fmt::format("is of type {}, but was given {}", name_of(input.dtype), name_of(tensor.dtype)),
          "convert the tensor, or change the input's dtype");
  const int64_t bytes = element_count(tensor.shape) * byte_size(tensor.dtype);
  require(std::ssize(tensor.bytes) == bytes,
          fmt::format("takes {} bytes, but was given {}", bytes, tensor.bytes.size()),
          "give every element, in row-major order");
  const auto is_bool = [](std::byte element) { return element <= std::byte{1}; };
  require(tensor.dtype != DType::kBool || std::ranges::all_of(tensor.bytes, is_bool),
          "is of type bool, but was given a byte above 1", "give 0 for false and 1 for true");
  input.values = &tensor;
}

}  // namespace

CheckedProgram bind_inputs(const CheckedProgram& program, const Options& options) {
  CheckedProgram bound = program;
  for (const auto& [name, given] : options.inputs) bind_input(input_named(name, bound.inputs), given);
  return bound;
}

}  // namespace spmdrun
