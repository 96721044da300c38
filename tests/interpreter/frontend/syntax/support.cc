#include "tests/interpreter/frontend/syntax/support.h"

#include <doctest/doctest.h>

#include "interpreter/frontend/syntax/text.h"

namespace spmdrun::syntax {
namespace {

template <class Item, class Describe>
std::string joined(const std::vector<Item>& items, const Describe& describe) {
  std::string text;
  for (const Item& item : items) text += (&item == items.data() ? "" : ", ") + describe(item);
  return text;
}

std::string outline_of(const std::vector<Expr>& items) {
  return joined(items, [](const Expr& e) { return (e.keyword.text.empty() ? "" : e.keyword.text + "=") + outline(e); });
}

std::string outline_of(const std::vector<Word>& words) {
  return joined(words, [](const Word& word) { return word.text; });
}

std::string outline_of(const std::vector<Definition>& definitions) {
  return joined(definitions, [](const Definition& each) { return each.name.text + ": " + outline(each.value); });
}

std::string outline_of(const std::vector<Step>& steps) {
  return joined(steps, [](const Step& step) {
    if (step.kind == Step::kBind) return outline_of(step.names) + ": " + outline_of(step.values);
    if (step.kind == Step::kReturn) return "return " + outline_of(step.values);
    const std::string body = " {" + outline_of(step.body) + "}";
    if (step.kind == Step::kPerRank) return "per_rank" + body;
    return "repeat " + outline_of(step.values) + (step.names.empty() ? "" : " as " + outline_of(step.names)) + body;
  });
}

std::string outline_of(const WrittenTensor& tensor) {
  return to_string(tensor.shape) + "(" + joined(tensor.values, [](const Scalar& x) { return x.to_string(); }) + ")";
}

std::string field(const std::string& key, const std::optional<Expr>& value) {
  return value ? " " + key + "=" + outline(*value) : "";
}

template <class Value>
std::string shared_fields(const Value& value) {
  std::string text = value.name.text + field("shape", value.shape);
  if (value.data) text += " data=" + outline_of(*value.data);
  if (value.file) text += " file=" + value.file->path.text + (value.file->key ? ":" + value.file->key->text : "");
  if (value.pieces) {
    text += " pieces=" + joined(*value.pieces, [](const auto& piece) { return piece ? outline_of(*piece) : "null"; });
  }
  return value.placement ? text + " placement={" + outline_of(value.placement->entries) + "}" : text;
}

}  // namespace

std::string outline(const Expr& expr) {
  switch (expr.kind) {
    case Expr::kNumber:
      return expr.number.to_string();
    case Expr::kName:
      return expr.text;
    case Expr::kText:
      return "'" + expr.text + "'";
    case Expr::kList:
      return "[" + outline_of(expr.items) + "]";
    case Expr::kCall:
      return expr.text + "(" + outline_of(expr.items) + ")";
    case Expr::kIndex:
      return outline(expr.items[0]) + "[" + outline_of(std::vector(expr.items.begin() + 1, expr.items.end())) + "]";
    case Expr::kSlice:
      return outline(expr.items[0]) + ":" + outline(expr.items[1]) + ":" + outline(expr.items[2]);
    case Expr::kOmitted:
      return "";
    case Expr::kEllipsis:
      return "...";
    case Expr::kField:
      return outline(expr.items[0]) + "." + expr.text;
    case Expr::kConditional:
      return "(" + outline(expr.items[1]) + " if " + outline(expr.items[0]) + " else " + outline(expr.items[2]) + ")";
    case Expr::kUnary:
      return "(" + expr.text + (expr.text == "not" ? " " : "") + outline(expr.items[0]) + ")";
    default:
      return "(" + outline(expr.items[0]) + " " + expr.text + " " + outline(expr.items[1]) + ")";
  }
}

Reading::Reading(std::string_view bytes) {
  try {
    program = parse_program(sources, sources.add("test.yaml", normalize_text(bytes)), &expected);
  } catch (const Refusal& refusal) {
    errors = refusal.diagnostics;
  }
}

std::string Reading::outline() const {
  if (!errors.empty())
    return joined(errors, [](const Diagnostic& e) { return name_of(e.code) + ": " + e.message + "; " + e.help; });
  std::string text =
      "mesh " + joined(program.mesh, [](const Axis& a) { return a.name.text + "=" + std::to_string(a.size); });
  const auto add = [&](const std::string& label, const std::string& content) {
    if (!content.empty()) text += "\n" + label + " " + content;
  };
  add("description", program.description);
  if (program.dtype && program.dtype != DType::kF32) add("dtype", std::string(name_of(*program.dtype)));
  if (program.seed != 0) add("seed", std::to_string(program.seed));
  add("params", outline_of(program.params));
  for (const Input& input : program.inputs) {
    add("input", shared_fields(input) + (input.init != 0 ? " init=" + std::to_string(input.init) : "") +
                     field("std", input.deviation) + field("low", input.low) + field("high", input.high) +
                     field("count", input.count) + (input.dtype ? " " + std::string(name_of(*input.dtype)) : ""));
  }
  for (const Function& function : program.functions) {
    add("function",
        function.name.text + "(" + outline_of(function.parameters) + ") {" + outline_of(function.body) + "}");
  }
  add("steps", outline_of(program.steps));
  add("outputs", outline_of(program.outputs));
  for (const Expectation& each : program.expect) {
    add("expect", shared_fields(each) + field("equals", each.equals) + field("rel_error", each.rel_error));
  }
  add("budget", outline_of(program.budget));
  return text;
}

void check_mistakes(const std::string& start, const std::vector<Mistake>& mistakes) {
  for (const Mistake& mistake : mistakes) {
    const Reading reading(start + mistake.text);
    const std::string context = mistake.text.substr(0, 200) + "\n" + reading.outline().substr(0, 600);
    INFO(context);
    CHECK(reading.errors.size() == 1);
    if (reading.errors.empty()) continue;
    const Diagnostic& error = reading.errors[0];
    CHECK(name_of(error.code) == mistake.code);
    CHECK(reading.text(error.span) == mistake.at);
    CHECK((error.message + "\n" + error.help).find(mistake.says) != std::string::npos);
    for (const Edit& edit : error.fix) {
      std::string mended = reading.sources.text(0);
      mended.replace(edit.span.begin, edit.span.end - edit.span.begin, edit.text);
      CHECK(Reading(mended).errors.empty());
    }
  }
}

std::string repeated(std::string_view text, size_t times) {
  std::string result;
  result.reserve(text.size() * times);
  while (times-- > 0) result += text;
  return result;
}

}  // namespace spmdrun::syntax
