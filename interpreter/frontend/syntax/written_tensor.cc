#include <fmt/core.h>

#include "interpreter/frontend/syntax/number.h"
#include "interpreter/frontend/syntax/sections.h"
#include "interpreter/frontend/syntax/text.h"

namespace spmdrun::syntax {
namespace {

std::string extent_of(const YamlNode& node) {
  return node.kind == YamlNode::kList ? fmt::format("a list of {}", node.size) : "a single number";
}

Scalar number_of(const YamlNode& node) {
  if (const auto number = read_number(node.text(), node.span)) return *number;
  const std::string text = excerpt(node.text());
  refuse(ErrorCode::kBadNumber, node.span,
         node.kind == YamlNode::kMap ? "a map stands where a number belongs"
         : text.empty()              ? "a number is missing here"
                                     : fmt::format("`{}` is not a number", text),
         "write out numbers, with commas between them: [1, -0.5, 1e-3, inf, true]; compute other values in a step");
}

// `first` is the first node at the same depth, which sets the size there.
void append_values(const YamlNode& node, const YamlNode& first, std::vector<Scalar>& values) {
  const bool is_list = node.kind == YamlNode::kList;
  if (!is_list) values.push_back(number_of(node));
  if (is_list != (first.kind == YamlNode::kList) || (is_list && node.size != first.size)) {
    throw Refusal(Diagnostic{ErrorCode::kRaggedData,
                             fmt::format("the data is ragged: this is {}, but the first entry at its depth is {}",
                                         extent_of(node), extent_of(first)),
                             node.span,
                             "give all the lists at one depth the same length",
                             "",
                             {{first.span, extent_of(first)}}});
  }
  for (const YamlNode& item : node.items()) append_values(item, first.items()[0], values);
}

WrittenTensor read_tensor(const YamlNode& whole) {
  WrittenTensor tensor{{}, {}, whole.span};
  for (const YamlNode* node = &whole; node != nullptr && node->kind == YamlNode::kList; node = node->items().data()) {
    if (tensor.shape.size() == kMaxDims) {
      refuse(ErrorCode::kOverLimit, node->span,
             fmt::format("this data has more than the {} dimensions that a tensor may have", kMaxDims),
             "merge dimensions, or drop those of size 1");
    }
    tensor.shape.push_back(node->size);
  }
  append_values(whole, whole, tensor.values);
  return tensor;
}

}  // namespace

WrittenTensor read_data(const Entry& data) {
  if (data.value.kind == YamlNode::kNull) refuse_value(data, "a number or nested lists", "data: [[1, 2], [3, 4]]");
  return read_tensor(data.value);
}

WrittenPieces read_pieces(const Entry& pieces) {
  if (pieces.value.kind != YamlNode::kList) {
    refuse_value(pieces, "a list with one entry for each rank", "pieces: [[1, 2], [3, 4]]");
  }
  WrittenPieces result;
  for (const YamlNode& piece : pieces.value.items()) {
    // An entry left empty is more likely a stray comma than a `null`.
    const bool is_absent = (piece.kind == YamlNode::kNull && piece.size > 0) || piece.text() == "None";
    result.push_back(is_absent ? std::nullopt : std::optional(read_tensor(piece)));
  }
  return result;
}

}  // namespace spmdrun::syntax
