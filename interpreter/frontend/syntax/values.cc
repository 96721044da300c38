// Inputs and expectations, which name their values in the same ways.
#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <utility>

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
         node.kind == YamlNode::kMap ? "a number belongs here, but this is a map"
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

Fields fields_of(Reader& reader, const Entry& entry, std::string_view owner, const std::vector<std::string>& keys,
                 std::string_view example) {
  return {reader, reader.entries(entry, fmt::format("{}: {}", excerpt(entry.name()), example)), owner, keys};
}

// The one key of `sources` that is there, if any.
const Entry* only_source(const Fields& fields, const std::vector<std::string>& sources) {
  const Entry* first = nullptr;
  for (const Entry& entry : fields.entries) {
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

void allow_only_if(const Fields& fields, bool allowed, std::string_view key, std::string_view companion) {
  const Entry* entry = fields.find(key);
  if (entry == nullptr || allowed || fields.has_unknown_key) return;
  fields.reader.note({ErrorCode::kConflictingKeys, fmt::format("`{}` goes only with {}", key, companion),
                      entry->key.span, fmt::format("remove `{}`, or use {}", key, companion)});
}

void read_expression(const Fields& fields, std::string_view key, std::optional<Expr>& expression) {
  fields.read(key, [&](const Entry& entry) { expression = fields.reader.expression(entry); });
}

Placements read_placements(Reader& reader, const Entry& entry) {
  constexpr std::string_view kExample = "placement: {dp: sharded(0), tp: replicated}";
  Placements result{{}, entry.value.span};
  if (entry.value.kind == YamlNode::kScalar) {
    result.entries.push_back({{"", entry.value.span}, reader.expression(entry)});
    return result;
  }
  if (entry.value.kind != YamlNode::kMap) refuse_value(entry, "one placement, or a map from axes to them", kExample);
  for (const Entry& axis : reader.entries(entry, kExample)) {
    result.entries.push_back({reader.name(axis.key), reader.expression(axis)});
  }
  return result;
}

void read_tensor_spec(const Fields& fields, TensorSpec& spec) {
  read_expression(fields, "shape", spec.shape);
  fields.read("data", [&](const Entry& entry) {
    if (entry.value.kind == YamlNode::kNull) refuse_value(entry, "a number or nested lists", "data: [[1, 2], [3, 4]]");
    spec.data = std::make_shared<WrittenTensor>(read_tensor(entry.value));
  });
  fields.read("pieces", [&](const Entry& entry) { spec.pieces = std::make_shared<WrittenPieces>(read_pieces(entry)); });
  fields.read("file", [&](const Entry& entry) {
    spec.file = FileReference{text_of(entry, "file: weights.safetensors")};
    if (const Entry* key = fields.find("key")) spec.file->key = text_of(*key, "key: layer.weight");
  });
  fields.read("placement", [&](const Entry& entry) { spec.placement = read_placements(fields.reader, entry); });
}

void read_generator(const Fields& fields, const Entry& entry, Input& input) {
  const bool is_generated = fields.find("shape") != nullptr;
  // In the order of GeneratedTensor::Kind.
  const bool knows_init = fields.read("init", [&](const Entry& init) {
    input.init = static_cast<GeneratedTensor::Kind>(
        choice_of(init, {"normal", "uniform", "randint", "zeros", "ones", "arange"}));
  });
  read_expression(fields, "std", input.deviation);
  read_expression(fields, "low", input.low);
  read_expression(fields, "high", input.high);
  read_expression(fields, "count", input.count);
  allow_only_if(fields, is_generated, "init", "`shape`");
  allow_only_if(fields, is_generated || fields.find("file") != nullptr, "count", "`shape`, `file` or `fields`");
  if (!knows_init) return;
  const bool has_range = input.init == GeneratedTensor::kUniform || input.init == GeneratedTensor::kRandint;
  allow_only_if(fields, is_generated && input.init == GeneratedTensor::kNormal, "std", "`shape` and `init: normal`");
  for (const std::string_view bound : {"low", "high"}) {
    allow_only_if(fields, is_generated && has_range, bound, "`shape` and `init: uniform` or `init: randint`");
  }
  if (input.init == GeneratedTensor::kRandint && fields.find("high") == nullptr && !fields.has_unknown_key) {
    refuse(ErrorCode::kMissingKey, entry.key.span, "`init: randint` needs `high`",
           "add `high: 10`, say, for integers from `low` (0 unless given) up to 9");
  }
}

std::vector<std::string> input_sources() { return {"shape", "data", "file", "pieces"}; }

// Whether a default has a meaning for a field with the keys that are in `fields` so far.
bool applies_to(const Fields& fields, std::string_view key) {
  const Entry* init = fields.find("init");
  const std::string_view kind = init == nullptr ? "normal" : init->value.text();
  const bool is_generated = fields.find("shape") != nullptr;
  if (key == "init") return is_generated;
  if (key == "std") return is_generated && kind == "normal";
  if (key == "low" || key == "high") return is_generated && (kind == "uniform" || kind == "randint");
  if (key == "key") return fields.find("file") != nullptr;
  return key == "dtype" || key == "placement" || only_source(fields, input_sources()) == nullptr;
}

// Reads an input with its fields, and hands each of them the defaults of the records around it.
class InputReader {
 public:
  explicit InputReader(Reader& reader) : reader_(reader) {}

  Input read(const Entry& entry) {
    Input input{{reader_.name(entry.key)}};
    Fields fields = fields_of(reader_, entry, records_.empty() ? "an input" : "a field",
                              {"shape", "init", "std", "low", "high", "count", "data", "file", "key", "pieces",
                               "fields", "dtype", "placement"},
                              "{shape: [4, 6]}` or `{data: [1, 2, 3]}");
    only_source(fields, input_sources());
    if (const Entry* inner = fields.find("fields")) {
      read_record(fields, *inner, input);
    } else {
      read_leaf(fields, entry, input);
    }
    return input;
  }

 private:
  struct Record {
    const Fields& defaults;
    std::set<std::string_view> used;
  };

  void read_record(const Fields& fields, const Entry& inner, Input& input) {
    constexpr std::string_view kExample = "fields: {up: {shape: [4, 6]}, down: {shape: [6, 4]}}";
    const size_t earlier_errors = reader_.error_count();
    read_expression(fields, "count", input.count);
    if (inner.value.kind != YamlNode::kMap || inner.value.size == 0)
      refuse_value(inner, "a map of at least one field", kExample);
    const std::vector<Entry> entries = reader_.entries(inner, kExample);
    records_.push_back({fields, {"count", "fields"}});
    for (const Entry& field : entries) reader_.attempt([&] { input.fields.push_back(read(field)); });
    const std::set<std::string_view> used = std::move(records_.back().used);
    records_.pop_back();
    // A field that could not be read might have used it.
    if (reader_.error_count() > earlier_errors || fields.has_unknown_key) return;
    for (const Entry& entry : fields.entries) {
      if (used.contains(entry.name())) continue;
      reader_.note({ErrorCode::kConflictingKeys,
                    fmt::format("no field of `{}` takes the default `{}`", excerpt(input.name.text), entry.name()),
                    entry.key.span, fmt::format("remove `{}`, or change a field that should take it", entry.name()),
                    "every field either sets this key itself, or gets its values in a way that does not use this key"});
    }
  }

  void read_leaf(Fields& fields, const Entry& entry, Input& input) {
    const bool has_own_file = fields.find("file") != nullptr;
    // What the others go with comes first. Within each group, the innermost record wins.
    take_defaults(fields, input_sources());
    take_defaults(fields, {"init"});
    take_defaults(fields, {"std", "low", "high", "key", "dtype", "placement"});
    if (only_source(fields, input_sources()) == nullptr) {
      if (fields.has_unknown_key || std::ranges::any_of(records_, has_unknown_default)) return;
      refuse(ErrorCode::kMissingKey, entry.key.span,
             fmt::format("nothing says where the values of `{}` come from", excerpt(entry.name())),
             "give it one of shape, data, file, pieces or fields, as in {shape: [4, 6]}");
    }
    read_tensor_spec(fields, input);
    if (input.file) input.file->is_default = !has_own_file;
    // Under a default `file`, a field with a key would seem to be read from it.
    const bool awaits_file =
        !records_.empty() && fields.find("shape") != nullptr && std::ranges::none_of(records_, has_default_file);
    allow_only_if(fields, fields.find("file") != nullptr || awaits_file, "key", "`file`");
    fields.read("key", [&](const Entry& key) { input.key = text_of(key, "key: layer.weight"); });
    fields.read("dtype", [&](const Entry& dtype) { input.dtype = dtype_of(dtype); });
    read_generator(fields, entry, input);
  }

  static bool has_default_file(const Record& record) { return record.defaults.find("file") != nullptr; }
  static bool has_unknown_default(const Record& record) { return record.defaults.has_unknown_key; }

  void take_defaults(Fields& fields, const std::vector<std::string>& keys) {
    for (size_t i = records_.size(); i-- > 0;) {
      auto& record = records_[i];
      for (const std::string& key : keys) {
        const Entry* entry = record.defaults.find(key);
        if (entry == nullptr || fields.find(key) != nullptr || !applies_to(fields, key)) continue;
        reader_.charge_default(*entry);
        fields.entries.push_back(*entry);
        record.used.insert(entry->name());
      }
    }
  }

  Reader& reader_;
  std::vector<Record> records_;  // around the field that is being read, the outermost first
};

}  // namespace

Input read_input(Reader& reader, const Entry& entry) { return InputReader(reader).read(entry); }

Expectation read_expectation(Reader& reader, const Entry& entry) {
  Expectation expectation{{reader.name_of_part(entry.key)}};
  const Fields fields = fields_of(reader, entry, "an expectation",
                                  {"data", "file", "key", "equals", "pieces", "placement", "shape", "rel_error"},
                                  "{data: [1, 2, 3]}` or `{equals: x @ w}");
  only_source(fields, {"data", "file", "equals", "pieces"});
  read_tensor_spec(fields, expectation);
  allow_only_if(fields, fields.find("file") != nullptr, "key", "`file`");
  read_expression(fields, "equals", expectation.equals);
  read_expression(fields, "rel_error", expectation.rel_error);
  return expectation;
}

}  // namespace spmdrun::syntax
