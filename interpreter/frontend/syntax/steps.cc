#include <fmt/core.h>

#include <algorithm>

#include "interpreter/frontend/syntax/limits.h"
#include "interpreter/frontend/syntax/reader.h"
#include "interpreter/frontend/syntax/text.h"

namespace spmdrun::syntax {
namespace {

// With keys given twice, which in a step mean a missing dash.
std::vector<Entry> all_entries(const YamlNode& map) {
  std::vector<Entry> entries;
  for (size_t i = 0; i < map.items().size(); i += 2) entries.push_back({map.items()[i], map.items()[i + 1]});
  return entries;
}

// "a, b" for the list [a, b].
std::string without_brackets(const Reader& reader, const YamlNode& node) {
  if (node.kind != YamlNode::kList) return reader.written(node);
  std::string text;
  for (const YamlNode& item : node.items()) text += (text.empty() ? "" : ", ") + reader.written(item);
  return text;
}

bool names_operation(std::string_view key) { return key == "op" || key == "operation" || key == "type"; }
bool names_result(std::string_view key) { return key == "output" || key == "outputs" || key == "out" || key == "name"; }
bool names_operand(std::string_view key) { return key == "input" || key == "inputs" || key == "in" || key == "args"; }

// {op: shard, input: x, output: y}, or shard: {input: x, output: y}.
[[noreturn]] void refuse_step_as_map(const Reader& reader, const YamlNode& step, const std::vector<Entry>& entries,
                                     std::string callee, std::string result = "y") {
  std::string operands;
  std::string options;
  for (const Entry& entry : entries) {
    if (callee.empty() && names_operation(entry.name())) {
      callee = reader.written(entry.value);
    } else if (names_result(entry.name())) {
      result = without_brackets(reader, entry.value);
    } else if (names_operand(entry.name())) {
      operands += ", " + without_brackets(reader, entry.value);
    } else {
      options += fmt::format(", {}={}", excerpt(entry.name()), reader.written(entry.value));
    }
  }
  const std::string arguments = (operands.empty() ? ", x" : operands) + options;
  const std::string spelling = excerpt(fmt::format("{}: {}({})", result, callee, arguments.substr(2)));
  refuse(ErrorCode::kBadStep, step.span,
         fmt::format("a step is `name: expression`, so this map should be `{}`", spelling),
         fmt::format("write `- {}`", spelling));
}

[[noreturn]] void refuse_bare_step(const Reader& reader, const YamlNode& node) {
  const std::string_view text = node.text();
  const size_t split = text.find_first_of("=:(");
  std::string spelling = "y: " + (text.empty() ? "relu(x)" : excerpt(text));
  if (split != kNowhere && split > 0 && text[split] != '(' && byte_at(text, split + 1) != '=') {
    const bool updates = is_one_of(text[split - 1], "+-*/");
    const std::string name = excerpt(text.substr(0, updates ? split - 1 : split));
    const std::string value = excerpt(text.substr(split + 1));
    spelling = updates ? fmt::format("{0}: {0} {1} ({2})", name, text[split - 1], value) : name + ": " + value;
  } else if (text.starts_with("return ")) {
    spelling = "return: " + excerpt(text.substr(text.find(' ')));
  }
  const std::string written = reader.written(node);
  refuse(ErrorCode::kBadStep, node.span,
         "a step is `name: expression`, but this is " + (written.empty() ? "empty" : "`" + written + "`"),
         fmt::format("write `- {}`, with a space after the colon", spelling));
}

[[noreturn]] void refuse_missing_dash(const Entry& second) {
  refuse(ErrorCode::kBadStep, second.key.span,
         fmt::format("`{}` has no dash of its own, so it is part of the step above", excerpt(second.name())),
         fmt::format("start each step with a dash, in the column of the others: `- {}: ...`", excerpt(second.name())));
}

Span first_line(const Reader& reader, const Entry& entry) {
  const bool follows_key = entry.value.kind != YamlNode::kNull && entry.value.span.begin >= entry.key.span.end;
  return follows_key ? reader.source().span(entry.key.span.begin, entry.value.span.end) : entry.key.span;
}

std::vector<Step> read_list(Reader& reader, const Entry& steps);

std::vector<Step> read_block(Reader& reader, const Entry& block) {
  if (block.value.kind == YamlNode::kNull) {
    refuse(ErrorCode::kBadStep, block.key.span, fmt::format("`{}` has no steps", excerpt(block.name())),
           "put them on the lines below, each with a dash, indented further than this key");
  }
  return read_list(reader, block);
}

PipelineSchedule read_schedule(const Entry& entry) {
  const std::string_view name = entry.value.text();
  if (name == "1f1b" || name == "1F1B") return PipelineSchedule::kOneForwardOneBackward;
  if (name == "gpipe" || name == "GPipe") return PipelineSchedule::kGPipe;
  refuse(ErrorCode::kBadSchedule, entry.value.span, "a `schedule` must be 1f1b or gpipe",
         "write `schedule: 1f1b`; it is interleaved if a micro-batch passes through the stages more than once");
}

Step read_repeat(Reader& reader, const Entry& count, const YamlNode& node) {
  constexpr std::string_view kExample = "- {repeat: 10, as: i, steps: [...]}";
  const std::vector<Entry> entries = reader.entries({count.key, node}, kExample);
  // Past the body, a key is the next step.
  const auto body = std::ranges::find(entries, "steps", &Entry::name);
  if (entries.end() - body > 1 && body[1].name() != "as" && body[1].name() != "repeat" && body[1].name() != "schedule")
    refuse_missing_dash(body[1]);
  const Fields fields(reader, entries, "a `repeat` block", {"repeat", "as", "schedule", "steps"});
  Step step{Step::kRepeat, first_line(reader, count)};
  reader.attempt([&] {
    if (count.value.kind != YamlNode::kScalar) refuse_value(count, "a count", kExample);
    step.values.push_back(reader.expression(count));
  });
  step.site = reader.next_site();
  fields.read("as", [&](const Entry& index) { step.names.push_back(reader.name(index.value)); });
  fields.read("schedule", [&](const Entry& name) { step.schedule = read_schedule(name); });
  if (const Entry* steps = fields.find("steps")) {
    step.body = read_block(reader, *steps);
  } else if (!fields.has_unknown_key && count.value.kind == YamlNode::kScalar) {
    refuse(ErrorCode::kMissingKey, step.span, "`repeat` has no `steps`",
           "put `steps:` on the next line, under `repeat` and without a dash; a value cannot be called `repeat`");
  }
  return step;
}

// The start of an `if` or an `assert`.
Step read_condition(Reader& reader, Step::Kind kind, const Entry& condition, std::string_view example) {
  Step step{kind, first_line(reader, condition)};
  reader.attempt([&] {
    if (condition.value.kind != YamlNode::kScalar) refuse_value(condition, "a condition", example);
    step.values.push_back(reader.expression(condition));
  });
  step.site = reader.next_site();
  return step;
}

[[noreturn]] void refuse_elif(const Entry& entry) {
  refuse(ErrorCode::kBadStep, entry.key.span, "there is no `elif`", "put another `- if:` among the steps of `else:`");
}

Step read_if(Reader& reader, const Entry& condition, const YamlNode& node) {
  constexpr std::string_view kExample = "- {if: i % 4 == 3, steps: [...], else: [...]}";
  const std::vector<Entry> entries = reader.entries({condition.key, node}, kExample);
  const auto body = std::ranges::find(entries, "steps", &Entry::name);
  for (auto entry = body; entry != entries.end(); ++entry) {
    if (entry->name() == "elif") refuse_elif(*entry);
    if (entry != body && entry->name() != "else" && entry->name() != "if") refuse_missing_dash(*entry);
  }
  const Fields fields(reader, entries, "an `if` block", {"if", "steps", "else"});
  Step step = read_condition(reader, Step::kIf, condition, kExample);
  if (body != entries.end()) {
    step.body = read_block(reader, *body);
  } else if (!fields.has_unknown_key && condition.value.kind == YamlNode::kScalar) {
    refuse(ErrorCode::kMissingKey, step.span, "`if` has no `steps`",
           "put `steps:` on the next line, under `if` and without a dash; a value cannot be called `if`");
  }
  if (const Entry* otherwise = fields.find("else")) {
    const YamlNode& value = otherwise->value;
    if (value.kind == YamlNode::kMap && value.size > 0 && value.items()[0].text() == "steps") {
      refuse(ErrorCode::kBadStep, value.items()[0].span, "`else` takes its steps directly", "remove this `steps:`");
    }
    step.otherwise = read_block(reader, *otherwise);
  }
  return step;
}

Step read_assert(Reader& reader, const Entry& condition, const YamlNode& node) {
  constexpr std::string_view kExample = "- {assert: L % size(pp) == 0, message: each stage needs whole layers}";
  const std::vector<Entry> entries = reader.entries({condition.key, node}, kExample);
  if (entries.size() > 2 && entries[1].name() == "message") refuse_missing_dash(entries[2]);
  const Fields fields(reader, entries, "an `assert`", {"assert", "message"});
  Step step = read_condition(reader, Step::kAssert, condition, kExample);
  fields.read("message", [&](const Entry& message) {
    step.message = trimmed(text_of(message, "message: \"any text, in quotes\"").text);
  });
  return step;
}

// In Python these start a line of their own, and so they are easily given a dash.
void check_is_no_else(const std::vector<Entry>& entries) {
  const Entry& first = entries[0];
  if (first.name() == "elif" && entries.size() > 1) refuse_elif(first);
  if (first.name() != "else" || first.value.kind == YamlNode::kScalar) return;
  refuse(ErrorCode::kBadStep, first.key.span, "`else` is a key of its `if`, and not a step of its own",
         "remove its dash, and put it in the column of the `if` and its `steps:`");
}

Step read_statement(Reader& reader, const Entry& entry) {
  Step step{entry.name() == "return" ? Step::kReturn : Step::kBind, first_line(reader, entry)};
  if (step.kind == Step::kBind) step.names = reader.names(entry.key);
  if (step.kind == Step::kBind && step.names.empty()) refuse_bare_step(reader, entry.key);
  DeclaredNames declared;
  for (const Word& name : step.names) {
    if (name.text != "_") declare(name, declared);
  }
  step.values = reader.expressions(entry);
  step.site = reader.next_site();
  return step;
}

// Refuses a step that is several entries, or a map of options.
void check_is_one_statement(const Reader& reader, const YamlNode& node, const std::vector<Entry>& entries) {
  const auto has = [](const std::vector<Entry>& map, bool (*test)(std::string_view)) {
    return std::ranges::any_of(map, test, &Entry::name);
  };
  const Entry& first = entries[0];
  if (entries.size() > 1) {
    if (has(entries, names_operation) && (has(entries, names_operand) || has(entries, names_result))) {
      refuse_step_as_map(reader, node, entries, "");
    }
    const Entry& second = entries[1];
    if (second.name() != "steps" && second.name() != "as") refuse_missing_dash(second);
    refuse(ErrorCode::kBadStep, first.key.span,
           fmt::format("only `repeat`{} goes with `{}`", second.name() == "as" ? "" : " or `if`", second.name()),
           "a loop is `repeat: COUNT`, with `as:` and `steps:` below it; `per_rank:` takes its steps directly");
  }
  if (first.name() == "per_rank") return;
  if (first.value.kind == YamlNode::kList && first.value.size > 0 && first.value.items()[0].kind == YamlNode::kMap) {
    refuse(ErrorCode::kBadStep, first.key.span, fmt::format("`{}` cannot hold steps", excerpt(first.name())),
           "the blocks are `per_rank:`, and `repeat: COUNT` or `if: CONDITION` with `steps:` under that key and "
           "without a dash");
  }
  if (first.value.kind != YamlNode::kMap) return;
  const std::vector<Entry> options = all_entries(first.value);
  if (!has(options, names_operation) || has(options, names_result)) {
    refuse_step_as_map(reader, node, options, excerpt(first.name()));
  }
  refuse_step_as_map(reader, node, options, "", without_brackets(reader, first.key));
}

Step read_step(Reader& reader, const YamlNode& node) {
  if (node.kind != YamlNode::kMap || node.size == 0) refuse_bare_step(reader, node);
  const std::vector<Entry> entries = all_entries(node);
  // The first key that says what kind of step it is. Only that kind's other keys may come before it.
  const auto head = std::ranges::find_if(entries, [](const Entry& entry) {
    return entry.name() == "repeat" || entry.name() == "if" || entry.name() == "assert";
  });
  if (head != entries.end()) {
    const std::string_view first = entries[0].name();
    if (head != entries.begin() && first != "as" && first != "steps" && first != "else" && first != "message")
      refuse_missing_dash(*head);
    if (head->name() == "repeat") return read_repeat(reader, *head, node);
    return head->name() == "if" ? read_if(reader, *head, node) : read_assert(reader, *head, node);
  }
  check_is_no_else(entries);
  check_is_one_statement(reader, node, entries);
  const Entry& entry = entries[0];
  if (entry.name() != "per_rank") return read_statement(reader, entry);
  Step step{Step::kPerRank, entry.key.span, reader.next_site()};
  step.body = read_block(reader, entry);
  return step;
}

// Notes each `return` but the one that may end `steps`, and says whether they have any.
bool check_returns(Reader& reader, const std::vector<Step>& steps, bool may_return, bool in_function) {
  bool returns = false;
  for (const Step& step : steps) {
    const bool is_last = may_return && &step == &steps.back();
    if (step.kind == Step::kReturn && !is_last) {
      reader.note(
          {ErrorCode::kBadStep,
           in_function ? "`return` can only be a function's last step" : "`return` is outside any function", step.span,
           in_function ? "assign the value to a name, in each branch if there is an `if`, and return that at the end"
                       : "name the program's results under `outputs`"});
    }
    returns |= step.kind == Step::kReturn;
    returns |= check_returns(reader, step.body, is_last && step.kind == Step::kPerRank, in_function);
    returns |= check_returns(reader, step.otherwise, false, in_function);
  }
  return returns;
}

void read_signature(Reader& reader, const YamlNode& key, Function& function) {
  Expr call = reader.expression({key, key});
  if (call.kind != Expr::kCall) {
    refuse(ErrorCode::kBadName, key.span, "a function's key must be its name and its parameters",
           fmt::format("write it as in `{}(x, y):`", is_name(key.text()) ? excerpt(key.text()) : "f"));
  }
  const size_t start = token_at(key.text(), 0).begin;
  function.name = {call.text, LocatedText(reader.source(), key).span(start, start + call.text.size())};
  check_name(function.name);
  DeclaredNames declared;
  for (Expr& item : call.items) {
    const bool has_default = !item.keyword.text.empty();
    if (!has_default && item.kind != Expr::kName) {
      refuse(ErrorCode::kBadName, item.span, "a parameter must be a name", "write it as in `f(x, eps=1e-8):`");
    }
    const Word& name = function.parameters.emplace_back(has_default ? item.keyword : Word{item.text, item.span});
    check_name(name);
    declare(name, declared);
    item.keyword = {};
    function.defaults.push_back(has_default ? std::optional(std::move(item)) : std::nullopt);
  }
}

std::vector<Step> read_list(Reader& reader, const Entry& steps) {
  if (steps.value.kind == YamlNode::kMap && steps.value.size > 0) {
    const YamlNode& first = steps.value.items()[0];
    refuse(ErrorCode::kBadStep, first.span, "steps are a list, but this one has no dash",
           fmt::format("start each step with a dash and a space: `- {}: ...`",
                       excerpt(first.text().substr(first.text().starts_with('-') ? 1 : 0))));
  }
  if (steps.value.kind == YamlNode::kScalar) refuse_value(steps, "a list of steps", "- y: relu(x)");
  std::vector<Step> result;
  result.reserve(steps.value.items().size());
  for (const YamlNode& node : steps.value.items()) reader.attempt([&] { result.push_back(read_step(reader, node)); });
  return result;
}

// Only a long expression can pass a limit. This refuses it before a tree is built of all the steps above it.
void check_long_expressions(Reader& reader, const YamlNode& node) {
  for (const YamlNode& item : node.items()) check_long_expressions(reader, item);
  if (node.text().size() <= kMaxNesting) return;
  try {
    ExpressionContext unused;
    parse_several(LocatedText(reader.source(), node), unused);
  } catch (const Refusal& refusal) {
    if (refusal.diagnostics.front().code == ErrorCode::kOverLimit) throw;
  }
}

}  // namespace

std::vector<Step> read_steps(Reader& reader, const Entry& steps) {
  constexpr size_t kLargeProgram = size_t{1} << 20;
  if (reader.source().text.size() > kLargeProgram) check_long_expressions(reader, steps.value);
  std::vector<Step> result = read_list(reader, steps);
  check_returns(reader, result, false, false);
  return result;
}

StepsEnd find_steps_end(const Reader& reader, const YamlNode& steps) {
  if (steps.items().empty()) return {};
  const SourceText& source = reader.source();
  const size_t begin = steps.span.begin;
  if (source.text[begin] == '-') {
    const size_t end = source.line_end(steps.span.end - 1);
    return {source.span(end, end), static_cast<int>(begin - source.line_start(begin))};
  }
  // The span of an alias is that of its anchor, which may stand outside the list.
  const size_t end = steps.items().back().span.end;
  const bool is_last_text =
      end > begin && source.text.find_first_not_of(", \t\n", source.next_token(end)) + 1 == steps.span.end;
  const size_t at = is_last_text ? end : steps.span.end - 1;
  return {source.span(at, at), std::nullopt};
}

std::vector<Function> read_functions(Reader& reader, const Entry& functions) {
  std::vector<Function> result;
  DeclaredNames declared;
  for (const Entry& entry : reader.entries(functions, "f(x): [return: 2 * x]")) {
    Function& function = result.emplace_back();
    reader.attempt([&] {
      read_signature(reader, entry.key, function);
      declare(function.name, declared);
    });
    reader.attempt([&] {
      const size_t earlier_errors = reader.error_count();
      function.body = read_block(reader, entry);
      // A step that could not be read may have been the return.
      if (reader.error_count() == earlier_errors && !check_returns(reader, function.body, true, true)) {
        refuse(ErrorCode::kBadStep, entry.key.span, fmt::format("`{}` has no `return`", excerpt(entry.name())),
               "end it with a step `- return: value`");
      }
    });
  }
  return result;
}

}  // namespace spmdrun::syntax
