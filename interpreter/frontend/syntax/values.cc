// Inputs and expectations, which name their values in the same ways.
#include <fmt/core.h>

#include <algorithm>

#include "interpreter/frontend/syntax/number.h"
#include "interpreter/frontend/syntax/reader.h"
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

class ValueReader {
 public:
  ValueReader(Reader& reader, const Entry& entry, std::string_view owner, const std::vector<std::string>& keys,
              std::string_view example)
      : reader_(reader),
        fields_(
            reader.fields(reader.entries(entry, fmt::format("{}: {}", excerpt(entry.name()), example)), owner, keys)) {}

  const Fields& fields() const { return fields_; }

  // The one key of `sources` that is there, if any.
  const Entry* source(const std::vector<std::string>& sources) const {
    const Entry* first = nullptr;
    for (const Entry& entry : fields_.entries) {
      if (std::ranges::find(sources, entry.name()) == sources.end()) continue;
      if (first != nullptr) {
        refuse(ErrorCode::kConflictingKeys, entry.key.span,
               fmt::format("`{}` and `{}` both say where the values come from", first->name(), entry.name()),
               "keep one of " + join_words(sources, "or") + "; the shape follows from the values");
      }
      first = &entry;
    }
    return first;
  }

  void allow_only_if(bool allowed, std::string_view key, std::string_view companion) {
    const Entry* entry = fields_.find(key);
    if (entry == nullptr || allowed || fields_.has_unknown_key) return;
    reader_.note({ErrorCode::kConflictingKeys, fmt::format("`{}` goes only with {}", key, companion), entry->key.span,
                  fmt::format("remove `{}`, or use {}", key, companion)});
  }

  bool read(std::string_view key, const std::function<void(const Entry&)>& read_entry) {
    const Entry* entry = fields_.find(key);
    return entry == nullptr || reader_.attempt([&] { read_entry(*entry); });
  }

  void read_expression(std::string_view key, std::optional<Expr>& expression) {
    read(key, [&](const Entry& entry) { expression = reader_.expression(entry); });
  }

  template <class Value>
  void read_shared_keys(Value& value) {
    read_expression("shape", value.shape);
    read("data", [&](const Entry& entry) { value.data = std::make_shared<WrittenTensor>(read_data(entry)); });
    read("pieces", [&](const Entry& entry) { value.pieces = std::make_shared<WrittenPieces>(read_pieces(entry)); });
    read("file", [&](const Entry& entry) { value.file = file(entry); });
    read("placement", [&](const Entry& entry) { value.placement = placements(entry); });
    allow_only_if(fields_.find("file") != nullptr, "key", "`file`");
  }

 private:
  FileReference file(const Entry& path) const {
    FileReference reference{text_of(path, "file: weights.safetensors")};
    if (const Entry* key = fields_.find("key")) reference.key = text_of(*key, "key: layer.weight");
    return reference;
  }

  Placements placements(const Entry& entry) {
    constexpr std::string_view kExample = "placement: {dp: sharded(0), tp: replicated}";
    Placements result{{}, entry.value.span};
    if (entry.value.kind == YamlNode::kScalar) {
      result.entries.push_back({{"", entry.value.span}, reader_.expression(entry)});
      return result;
    }
    if (entry.value.kind != YamlNode::kMap) refuse_value(entry, "one placement, or a map from axes to them", kExample);
    for (const Entry& axis : reader_.entries(entry, kExample)) {
      result.entries.push_back({reader_.name(axis.key), reader_.expression(axis)});
    }
    return result;
  }

  Reader& reader_;
  Fields fields_;
};

void read_generator(ValueReader& value, const Entry& entry, Input& input) {
  const bool is_generated = value.fields().find("shape") != nullptr;
  // In the order of GeneratedTensor::Kind.
  const bool knows_init = value.read("init", [&](const Entry& init) {
    input.init = static_cast<GeneratedTensor::Kind>(
        choice_of(init, {"normal", "uniform", "randint", "zeros", "ones", "arange"}));
  });
  value.read_expression("std", input.deviation);
  value.read_expression("low", input.low);
  value.read_expression("high", input.high);
  value.read_expression("count", input.count);
  value.allow_only_if(is_generated, "init", "`shape`");
  value.allow_only_if(is_generated, "count", "`shape`");
  if (!knows_init) return;
  const bool has_range = input.init == GeneratedTensor::kUniform || input.init == GeneratedTensor::kRandint;
  value.allow_only_if(is_generated && input.init == GeneratedTensor::kNormal, "std", "`shape` and `init: normal`");
  for (const std::string_view bound : {"low", "high"}) {
    value.allow_only_if(is_generated && has_range, bound, "`shape` and `init: uniform` or `init: randint`");
  }
  if (input.init == GeneratedTensor::kRandint && value.fields().find("high") == nullptr &&
      !value.fields().has_unknown_key) {
    refuse(ErrorCode::kMissingKey, entry.key.span, "`init: randint` needs `high`",
           "add `high: 10`, say, for integers from `low` (0 unless given) up to 9");
  }
}

}  // namespace

Input read_input(Reader& reader, const Entry& entry) {
  Input input{reader.name(entry.key)};
  ValueReader value(
      reader, entry, "an input",
      {"shape", "init", "std", "low", "high", "count", "data", "file", "key", "pieces", "dtype", "placement"},
      "{shape: [4, 6]}` or `{data: [1, 2, 3]}");
  if (value.source({"shape", "data", "file", "pieces"}) == nullptr) {
    if (value.fields().has_unknown_key) return input;
    refuse(ErrorCode::kMissingKey, entry.key.span,
           fmt::format("nothing says where the values of `{}` come from", excerpt(entry.name())),
           "give it one of shape, data, file or pieces, as in {shape: [4, 6]}");
  }
  value.read_shared_keys(input);
  value.read("dtype", [&](const Entry& dtype) { input.dtype = dtype_of(dtype); });
  read_generator(value, entry, input);
  return input;
}

Expectation read_expectation(Reader& reader, const Entry& entry) {
  Expectation expectation{reader.name(entry.key)};
  ValueReader value(reader, entry, "an expectation",
                    {"data", "file", "key", "equals", "pieces", "placement", "shape", "rel_error"},
                    "{data: [1, 2, 3]}` or `{equals: x @ w}");
  value.source({"data", "file", "equals", "pieces"});
  value.read_shared_keys(expectation);
  value.read_expression("equals", expectation.equals);
  value.read_expression("rel_error", expectation.rel_error);
  return expectation;
}

}  // namespace spmdrun::syntax
