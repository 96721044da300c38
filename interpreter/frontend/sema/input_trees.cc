// Inputs that are lists and records, and the files that --input gives their leaves.
#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <utility>

#include "interpreter/frontend/sema/elaborator.h"
#include "interpreter/frontend/sema/inputs.h"
#include "interpreter/frontend/sema/setup.h"
#include "ops/ir/leaf_name.h"

namespace spmdrun {
namespace {

constexpr int64_t kMaxInputs = 100'000;

// What is the same for every entry of the lists around an input or a field, and so is evaluated once.
struct InputPlan {
  const syntax::Input& input;
  std::optional<int64_t> count;
  std::optional<InputSource> values;  // of a leaf that has no `file`
  std::vector<InputPlan> fields;
  int64_t size = 1;  // its leaves, where an empty list counts as one
};

bool may_round(DType from, DType to) {
  return is_float(to) && (info_of(from).digits > info_of(to).digits || largest_finite(from) > largest_finite(to));
}

class InputExpander {
 public:
  InputExpander(Setup& setup, const Overrides& overrides, Elaborator& constants)
      : setup_(setup), overrides_(overrides), constants_(constants) {}

  InputTree expand(const syntax::Input& input) {
    const InputPlan plan = plan_of(input);
    require_room(plan.size + size_, input.count ? input.count->span : input.name.span);
    size_ += plan.size;
    span_ = input.name.span;
    return expand(plan, {input.name.text});
  }

  // Once all the inputs have been expanded.
  void require_a_use_for_each_file() const {
    for (const InputFile& file : overrides_.inputs) {
      if (!used_.contains(&file)) refuse_unused(file);
    }
  }

  // The most precise of the arithmetic float types that inputs have kept from their files.
  std::optional<DType> widest_kept_float() const { return widest_kept_float_; }

 private:
  static void require_room(int64_t tensors, Span span) {
    if (tensors <= kMaxInputs) return;
    refuse(ErrorCode::kTooBig, span, fmt::format("the inputs would be more than {} tensors", kMaxInputs),
           "make the list a dimension of one tensor, and use select");
  }

  InputPlan plan_of(const syntax::Input& input) {
    InputPlan plan{input};
    if (input.fields.empty() && !input.file) plan.values = describe_values(input, setup_, constants_);
    if (!input.fields.empty()) plan.size = 0;
    for (const syntax::Input& field : input.fields) plan.size += plan.fields.emplace_back(plan_of(field)).size;
    require_room(plan.size, input.name.span);
    if (!input.count) return plan;
    const Span span = input.count->span;
    const int64_t count = to_integer(constants_.evaluate(*input.count), span, "count");
    if (count < 0)
      refuse(ErrorCode::kBadInput, span, "count cannot be negative", "give the number of entries in the list");
    require_room(count, span);
    plan.count = count;
    plan.size = std::max<int64_t>(plan.size * count, 1);
    require_room(plan.size, span);
    return plan;
  }

  InputTree expand(const InputPlan& plan, const Leaf& place) {
    if (!plan.count) return expand_entry(plan, place);
    InputTree list{Object::kList};
    Leaf entry = place;
    entry.indices.push_back(0);
    for (int64_t i = 0; i < *plan.count; ++i) {
      entry.name = fmt::format("{}[{}]", place.name, i);
      entry.indices.back() = i;
      list.items.push_back(expand_entry(plan, entry));
    }
    return list;
  }

  InputTree expand_entry(const InputPlan& plan, const Leaf& place) {
    if (plan.fields.empty()) {
      InputSource& source = setup_.inputs.emplace_back(describe(plan, place));
      source.name = place.name;
      source.span = span_;
      return {Object::kTerm, static_cast<int>(setup_.inputs.size()) - 1};
    }
    InputTree record{Object::kRecord};
    for (const InputPlan& field : plan.fields) {
      record.fields.push_back(field.input.name.text);
      record.items.push_back(expand(field, {place.name + "." + field.input.name.text, place.indices}));
    }
    return record;
  }

  InputSource describe(const InputPlan& plan, const Leaf& leaf) {
    if (const InputFile* file = file_for(leaf.name)) return describe_replaced(plan, *file, leaf);
    if (plan.values) return *plan.values;
    const syntax::Input& input = plan.input;
    return describe_file(input, {input.file.value(), overrides_.folder, leaf}, leaf.name, input.dtype, setup_,
                         constants_);
  }

  // The one that names the smallest part around the leaf.
  const InputFile* file_for(const std::string& leaf) {
    const InputFile* found = nullptr;
    for (const InputFile& file : overrides_.inputs) {
      if (!is_within(leaf, file.name)) continue;
      used_.insert(&file);
      if (found == nullptr || file.name.size() >= found->name.size()) found = &file;
    }
    return found;
  }

  InputSource describe_replaced(const InputPlan& plan, const InputFile& file, const Leaf& leaf) try {
    const syntax::Input& input = plan.input;
    const std::optional<std::string> own_key = input.key ? std::optional(input.key->text) : std::nullopt;
    const FilePattern pattern("", file, leaf, own_key, input.name.span);
    std::optional<DType> dtype = plan.values ? plan.values->dtype : input.dtype;
    if (Checkpoints& checkpoints = *setup_.options.checkpoints; !pattern.is_for_each_rank()) {
      const StoredTensor stored = pattern.find(checkpoints);
      if (checkpoints.keeps_dtypes(stored)) dtype = kept_dtype(input, stored.dtype, leaf);
    }
    InputSource source = describe_file(input, pattern, leaf.name, dtype, setup_, constants_);
    if (!input.shape || !plan.values || source.layout.shape_text() == plan.values->layout.shape_text()) return source;
    refuse(ErrorCode::kBadInput, input.shape->span,
           fmt::format("{} has the shape {}, but the tensor in {} has {}", leaf.name, plan.values->layout.shape_text(),
                       file.path, source.layout.shape_text()),
           "give a file of that shape, or use --set to change the params that determine the shape");
  } catch (Refusal& refusal) {
    Diagnostic& error = refusal.diagnostics.front();
    error.message = fmt::format("with --input {}, {}", file.name, error.message);
    if (error.code == ErrorCode::kUnreadableFile)
      error.help =
          "name a tensor file, or a sharded checkpoint's model.safetensors.index.json; the path of --input is relative "
          "to the working directory";
    if (error.code == ErrorCode::kMissingTensor) {
      error.help = file.name == leaf.name
                       ? fmt::format("name its tensor with --input {}=FILE:KEY; a .npy file takes no key", leaf.name)
                       : fmt::format(
                             "if the file has another name for all of {0}, write --input {0}=FILE:NAME, and for this "
                             "tensor alone add --input '{1}=FILE:KEY'. If it lacks the tensor, check each `count`, and "
                             "name a sharded checkpoint by its index",
                             file.name, leaf.name);
    }
    throw;
  }

  // The stored type, unless a `dtype` says otherwise. Only --dtype, which the file's giver chose, rounds with no
  // warning.
  DType kept_dtype(const syntax::Input& input, DType stored, const Leaf& leaf) {
    std::optional<DType> stated = input.dtype;
    if (!stated && is_float(stored)) {
      if (overrides_.dtype) return *overrides_.dtype;
      stated = setup_.program.dtype;
    }
    if (!stated) {
      const bool is_widest = !widest_kept_float_ || info_of(stored).digits > info_of(*widest_kept_float_).digits;
      if (is_arithmetic_float(stored) && is_widest) widest_kept_float_ = stored;
      return stored;
    }
    std::vector<Diagnostic>& warnings = setup_.input_warnings;
    if (may_round(stored, *stated) && std::ranges::count(warnings, input.name.span, &Diagnostic::span) == 0) {
      warnings.push_back(
          {.code = ErrorCode::kBadInput,
           .message = fmt::format("{} was given as {}, and is rounded to {}, the program's type for it", leaf.name,
                                  name_of(stored), name_of(*stated)),
           .span = input.name.span,
           .help = fmt::format("convert the tensor to {} first, or change the program's `dtype`", name_of(*stated)),
           .severity = Diagnostic::kWarning});
    }
    return *stated;
  }

  [[noreturn]] void refuse_unused(const InputFile& file) const {
    std::vector<std::string> known;
    for (const syntax::Input& input : setup_.program.inputs) known.push_back(input.name.text);
    if (std::ranges::count(known, root_name(file.name)) != 0) {
      known.clear();
      for (const InputSource& input : setup_.inputs) {
        if (is_within(input.name, root_name(file.name))) known.push_back(input.name);
      }
    }
    constexpr size_t kMaxListed = 6;
    refuse(ErrorCode::kBadOption, {}, fmt::format("--input names {}, but the program has no such input", file.name),
           known.empty() ? "leave it out"
                         : "the nearest names are " + join_words(closest_names(file.name, known, kMaxListed), "and"));
  }

  Setup& setup_;
  const Overrides& overrides_;
  Elaborator& constants_;
  int64_t size_ = 0;
  Span span_;  // of the name of the input that is being expanded
  std::set<const InputFile*> used_;
  std::optional<DType> widest_kept_float_;
};

// Returns InputExpander::widest_kept_float().
std::optional<DType> expand_inputs(Setup& setup, const Overrides& overrides, Elaborator& constants) {
  InputExpander expander(setup, overrides, constants);
  bool has_all = true;
  for (const syntax::Input& input : setup.program.inputs) {
    NamedInput named{input.name};
    constants.builder.sizes_read = 0;
    has_all &= constants.attempt([&] { named.tree = expander.expand(input); });
    named.sizes_read = constants.builder.sizes_read;
    setup.axes_sizing_inputs |= named.sizes_read;
    setup.named_inputs.push_back(std::move(named));
  }
  if (has_all) expander.require_a_use_for_each_file();
  return expander.widest_kept_float();
}

}  // namespace

Object InputTree::to_object(const std::function<Object(int)>& leaf) const {
  if (kind == Object::kBroken) return {};
  if (kind == Object::kTerm) return leaf(index);
  std::vector<Object> objects;
  objects.reserve(items.size());
  for (const InputTree& item : items) objects.push_back(item.to_object(leaf));
  return kind == Object::kList ? Object::list(std::move(objects)) : Object::record(fields, std::move(objects));
}

void describe_inputs(Setup& setup, const Overrides& overrides, Elaborator& constants) {
  const std::vector<Diagnostic> earlier_errors = constants.errors;
  const std::optional<DType> kept = expand_inputs(setup, overrides, constants);
  if (!kept || kept == setup.default_float) return;
  // Two float types do not mix without a cast, so the other inputs and the steps take the type that was given.
  setup.default_float = *kept;
  setup.inputs.clear();
  setup.named_inputs.clear();
  constants.errors = earlier_errors;
  expand_inputs(setup, overrides, constants);
}

}  // namespace spmdrun
