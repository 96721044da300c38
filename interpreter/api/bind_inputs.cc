#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "interpreter/api/stages.h"
#include "interpreter/io/checkpoints.h"
#include "ops/ir/leaf_name.h"

namespace spmdrun {
namespace {

[[noreturn]] void refuse_unknown_input(const std::string& name, const std::vector<InputSource>& inputs) {
  std::vector<std::string> names(inputs.size());
  std::ranges::transform(inputs, names.begin(), &InputSource::name);
  const std::string near = nearest_name(name, names);
  refuse(ErrorCode::kUnknownName, {}, fmt::format("the program has no input `{}`", name),
         near.empty() ? "give a name under `inputs`; a leaf of a list or a record is named like `layers[0].up`"
                      : fmt::format("did you mean `{}`?", near));
}

// For a leaf of a tree, `key` is the name that the tree has in the file.
TensorQuery query_for(const InputSource& input, const std::string& name, const std::optional<std::string>& key) {
  if (input.name == name) return TensorQuery::exactly(key);
  TensorQuery query;
  const auto* stored = std::get_if<StoredTensor>(&input.values);
  if (!key && stored != nullptr && !stored->key.empty()) query.keys.push_back(stored->key);
  query.add_leaf_name(key.value_or(name) + input.name.substr(name.size()));
  return query;
}

void bind_input(InputSource& input, const std::string& name, const std::variant<HostTensor, TensorFile>& given,
                Checkpoints& checkpoints) {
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
          "give it a leading dimension with one entry for each rank, and shard that dimension");
  // The checker takes a sum of such an input and a gradient to be that gradient.
  const auto* generated = std::get_if<GeneratedTensor>(&input.values);
  require(generated == nullptr || generated->kind != GeneratedTensor::kZeros,
          "was compiled as zeros, and cannot be given other values", "remove `init: zeros`");

  if (const auto* file = std::get_if<TensorFile>(&given)) {
    const StoredTensor stored = checkpoints.find(file->path, query_for(input, name, file->key), input.span);
    require_shape(stored.shape);
    input.values = stored;
    return;
  }
  const auto& tensor = std::get<HostTensor>(given);
  require(input.name == name, fmt::format("is one leaf of {}, which was given one tensor", name),
          "give each leaf under its own name, or give a TensorFile");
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
  Checkpoints checkpoints;
  std::map<std::string_view, InputSource*> leaves;
  for (InputSource& input : bound.inputs) leaves[input.name] = &input;
  // A part's name sorts after its tree's, so it is bound later and wins.
  for (const auto& [name, given] : options.inputs) {
    bool is_known = false;
    for (auto leaf = leaves.lower_bound(name); leaf != leaves.end() && leaf->first.starts_with(name); ++leaf) {
      if (!is_within(leaf->first, name)) continue;
      bind_input(*leaf->second, name, given, checkpoints);
      is_known = true;
    }
    if (!is_known) refuse_unknown_input(name, bound.inputs);
  }
  return bound;
}

}  // namespace spmdrun
