#include "interpreter/frontend/syntax/parse.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <charconv>
#include <cmath>
#include <cstdio>
#include <memory>
#include <system_error>
#include <utility>

#include "interpreter/frontend/syntax/limits.h"
#include "interpreter/frontend/syntax/number.h"
#include "interpreter/frontend/syntax/python_habits.h"
#include "interpreter/frontend/syntax/reader.h"
#include "interpreter/frontend/syntax/text.h"
#include "support/diagnostic.h"

namespace spmdrun::syntax {
namespace {

[[noreturn]] void refuse_unreadable(const std::string& name, int error) {
  refuse(ErrorCode::kUnreadableFile, {},
         fmt::format("cannot read {}: {}", name, std::generic_category().message(error)),
         error == EISDIR ? "to run every program in a folder, use `spmdrun test`" : "check the path");
}

std::string read_all(std::FILE* file, const std::string& name) {
  std::string bytes;
  std::array<char, 16384> block{};
  while (const size_t count = std::fread(block.data(), 1, block.size(), file)) {
    if (bytes.size() + count > kMaxProgramBytes) {
      refuse(ErrorCode::kOverLimit, {},
             fmt::format("{} is larger than the {} MiB that a program may be", name, kMaxProgramBytes >> 20),
             "keep large tensors in a .npy or .safetensors file, and name it with `file:`");
    }
    bytes.append(block.data(), count);
  }
  if (std::ferror(file) != 0) refuse_unreadable(name, errno);
  return bytes;
}

Fields read_top_level(Reader& reader, const YamlNode& root, std::string_view owner,
                      const std::vector<std::string>& keys) {
  reader.find_own_not(root);
  if (root.kind != YamlNode::kMap) {
    refuse(
        ErrorCode::kBadValue, reader.source().span(root.span.begin, reader.source().line_end(root.span.begin)),
        root.kind == YamlNode::kNull ? "the file is empty" : fmt::format("{} is a map of keys, but this is not", owner),
        owner == "a library"
            ? "start with the line `functions:`"
            : "start with the lines `mesh: 2`, `inputs:`, `steps:` and `outputs:`, with a space after each colon");
  }
  std::vector<Entry> entries;
  for (const Entry& entry : reader.entries({root, root}, "mesh: 2")) {
    if (!is_extension_key(entry.name())) entries.push_back(entry);
  }
  return {reader, entries, owner, keys};
}

int64_t whole_number(const Entry& entry, int64_t least, std::string_view example) {
  const std::optional<Scalar> number = read_number(entry.value.text(), entry.value.span);
  const bool is_whole = number && number->dtype() != DType::kBool &&
                        (!number->is_real() ||
                         (std::abs(number->as_real()) <= 0x1p53 && std::trunc(number->as_real()) == number->as_real()));
  if (!is_whole || number->as_integer() < least) {
    refuse_value(entry, fmt::format("a whole number that is at least {}", least), example);
  }
  return number->as_integer();
}

uint64_t read_seed(const Entry& entry) {
  const std::string_view text = entry.value.text();
  uint64_t seed = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), seed);
  if (error == std::errc() && end == text.data() + text.size() && seed > INT64_MAX) return seed;
  return static_cast<uint64_t>(whole_number(entry, 0, "seed: 42"));
}

std::vector<Axis> read_mesh(Reader& reader, const Entry& entry) {
  constexpr std::string_view kExample = "mesh: 4` or `mesh: {dp: 2, tp: 4}";
  std::vector<Axis> axes;
  if (entry.value.kind == YamlNode::kScalar) {
    axes.push_back({{"world", entry.value.span}, whole_number(entry, 1, kExample)});
  } else if (entry.value.kind == YamlNode::kMap && entry.value.size > 0) {
    for (const Entry& axis : reader.entries(entry, kExample)) {
      reader.attempt([&] { axes.push_back({reader.name(axis.key), whole_number(axis, 1, kExample)}); });
    }
  } else {
    refuse_value(entry, "a number of ranks, or a map of at least one axis to its size", kExample);
  }
  if (axes.size() > kMaxAxes) {
    refuse(ErrorCode::kOverLimit, axes[kMaxAxes].name.span, fmt::format("a mesh may have at most {} axes", kMaxAxes),
           "merge axes, or drop those of size 1");
  }
  int64_t ranks = 1;
  for (const Axis& axis : axes) {
    if (axis.size > kMaxMeshRanks / ranks) {
      refuse(ErrorCode::kOverLimit, entry.value.span, fmt::format("a mesh may have at most {} ranks", kMaxMeshRanks),
             "make its axes smaller");
    }
    ranks *= axis.size;
  }
  return axes;
}

std::vector<Word> read_outputs(Reader& reader, const Entry& entry) {
  if (entry.value.kind == YamlNode::kNull) return {};
  if (entry.value.kind == YamlNode::kMap) refuse_value(entry, "a list of names", "outputs: [y, loss]");
  std::vector<Word> names = reader.names(entry.value, Reader::Names::kOfParts);
  DeclaredNames declared;
  for (const Word& name : names) reader.attempt([&] { declare(name, declared); });
  return names;
}

std::vector<Word> read_imports(const Entry& entry) {
  constexpr std::string_view kExample = "import: [layers.yaml]";
  if (entry.value.kind == YamlNode::kMap) refuse_value(entry, "a list of files", kExample);
  if (entry.value.kind == YamlNode::kScalar) return {text_of(entry, kExample)};
  std::vector<Word> paths;
  for (const YamlNode& path : entry.value.items()) paths.push_back(text_of({entry.key, path}, kExample));
  return paths;
}

bool is_library_key(std::string_view key) {
  return key == "version" || key == "description" || key == "import" || key == "functions";
}

Diagnostic missing_mesh(const Fields& fields, const YamlNode& root) {
  const Span span = root.size > 0 ? root.items()[0].span : root.span;
  if (fields.find("functions") != nullptr && std::ranges::all_of(fields.entries, is_library_key, &Entry::name)) {
    return {ErrorCode::kMissingKey, "this file is a library of functions, with no `mesh` and no steps to run", span,
            "run a program that names it under `import`"};
  }
  std::string help = "say how many ranks run it: `mesh: 2`, or with named axes `mesh: {dp: 2, tp: 4}`";
  if (fields.find("steps") != nullptr && fields.find("inputs") == nullptr)
    help += ". If this file answers an exercise, run `spmdrun grade EXERCISE FILE`, or add `--exercise EXERCISE`";
  return {ErrorCode::kMissingKey, "the program has no `mesh`", span, help};
}

std::vector<Step> read_reference(Reader& reader, const Entry& entry) {
  if (entry.value.kind != YamlNode::kScalar && entry.value.items().empty()) {
    refuse(ErrorCode::kBadStep, entry.key.span, "`reference` has no steps",
           "list the steps that a single device runs in place of `steps`, or remove the key");
  }
  return read_steps(reader, entry);
}

AllowList read_allow_list(Reader& reader, const Entry& entry) {
  if (entry.value.kind == YamlNode::kMap || entry.value.kind == YamlNode::kNull)
    refuse_value(entry, "a list of communication steps", "allow: [all_gather, shift]");
  const bool is_empty = entry.value.kind != YamlNode::kScalar && entry.value.items().empty();
  return {is_empty ? std::vector<Word>() : reader.names(entry.value), entry.value.span};
}

// The word after `key`, found without YAML's help, for a program whose YAML is at fault.
std::string find_setting(std::string_view text, std::string_view key) {
  const SourceText lines{0, text};
  for (size_t start = 0; start < text.size(); start = lines.line_end(start) + 1) {
    std::string_view line = text.substr(start, lines.line_end(start) - start);
    line = line.substr(0, line.find('#'));
    const size_t at = line.find(key);
    if (at == kNowhere || (at > 0 && line[at - 1] != '"')) continue;
    const size_t colon = at + key.size() + (at > 0 ? 1 : 0);
    if (byte_at(line, colon) != ':') continue;
    line.remove_prefix(std::min(line.find_first_not_of(" \t\"'", colon + 1), line.size()));
    return std::string(line.substr(0, line.find_first_of(" \t\"',}")));
  }
  return "";
}

ExpectedOutcome find_outcome(std::string_view text) {
  ExpectedOutcome outcome{"verified", find_setting(text, "expect_error")};
  const std::string verdict = find_setting(text, "expect_verdict");
  if (verdict == "mismatch" || verdict == "inconclusive") outcome.verdict = verdict;
  if (verdict == "refused" || (verdict.empty() && !outcome.error.empty())) outcome.verdict = "refused";
  return outcome;
}

ExpectedOutcome read_outcome(const Fields& fields) {
  ExpectedOutcome expected;
  const std::vector<std::string> verdicts = {"verified", "mismatch", "refused", "inconclusive"};
  fields.read("expect_verdict", [&](const Entry& entry) { expected.verdict = verdicts[choice_of(entry, verdicts)]; });
  fields.read("expect_error", [&](const Entry& entry) {
    expected.error = text_of(entry, "expect_error: partial-not-linear").text;
    if (fields.find("expect_verdict") == nullptr) expected.verdict = "refused";
    if (expected.verdict == "refused" || expected.verdict == "inconclusive") return;
    refuse(ErrorCode::kConflictingKeys, entry.key.span,
           "`expect_error` goes only with `expect_verdict: refused` or `expect_verdict: inconclusive`",
           "remove `expect_error`, or expect one of those verdicts");
  });
  return expected;
}

void read_settings(const Fields& fields, Program& program) {
  fields.read("version", [&](const Entry& entry) {
    if (whole_number(entry, 1, "version: 1") == 1) return;
    refuse(ErrorCode::kBadValue, entry.value.span,
           fmt::format("this is version 1 of the language, but the program is for version {}",
                       excerpt(entry.value.text())),
           "write `version: 1`, or use a newer spmdrun");
  });
  fields.read("description", [&](const Entry& entry) {
    if (entry.value.kind > YamlNode::kScalar) refuse_value(entry, "text", "description: \"any text, in quotes\"");
    if (entry.value.kind == YamlNode::kScalar) program.description = trimmed(entry.value.text());
  });
  fields.read("mesh", [&](const Entry& entry) {
    program.mesh = read_mesh(fields.reader, entry);
    program.mesh_span = entry.value.span;
  });
  fields.read("dtype", [&](const Entry& entry) {
    const DType dtype = dtype_of(entry);
    program.dtype = dtype;
    if (is_arithmetic_float(dtype)) return;
    if (is_float8(dtype)) {
      refuse(ErrorCode::kBadValue, entry.value.span,
             fmt::format("`dtype` is the default type for arithmetic, and none is done in {}", name_of(dtype)),
             "use f64, f32, bf16 or f16 here, and `cast` what is to be stored or sent in 8 bits");
    }
    refuse(ErrorCode::kBadValue, entry.value.span,
           fmt::format("`dtype` is the default float type, and {} is not a float", name_of(dtype)),
           "use f64, f32, bf16 or f16 here, and give an integer input a `dtype` of its own");
  });
  fields.read("seed", [&](const Entry& entry) { program.seed = read_seed(entry); });
}

void read_functions_and_steps(Reader& reader, const Fields& fields, Program& program) {
  fields.read("functions", [&](const Entry& entry) { program.functions = read_functions(reader, entry); });
  fields.read("steps", [&](const Entry& entry) {
    program.steps = read_steps(reader, entry);
    program.steps_end = find_steps_end(reader, entry.value);
  });
}

// In the order of evaluation, whatever the file's order, so that sites rise.
Program read_program(Reader& reader, const Fields& fields) {
  const auto read_each = [&](std::string_view key, std::string_view example, const auto& read_entry) {
    fields.read(key, [&](const Entry& map) {
      for (const Entry& entry : reader.entries(map, example)) reader.attempt([&] { read_entry(entry); });
    });
  };
  Program program;
  read_settings(fields, program);
  fields.read("import", [&](const Entry& entry) { program.imports = read_imports(entry); });
  read_each("params", "params: {N: 4, M: 2 * N}", [&](const Entry& param) {
    program.params.push_back({reader.name(param.key), reader.expression(param)});
  });
  read_each("inputs", "inputs: {x: {shape: [4, 6]}}",
            [&](const Entry& input) { program.inputs.push_back(read_input(reader, input)); });
  DeclaredNames declared;
  for (const Definition& param : program.params) declare(param.name, declared);
  for (const Input& input : program.inputs) reader.attempt([&] { declare(input.name, declared); });
  read_functions_and_steps(reader, fields, program);
  fields.read("reference", [&](const Entry& entry) {
    program.reference = read_reference(reader, entry);
    program.reference_key = entry.key.span;
  });
  fields.read("allow", [&](const Entry& entry) { program.allow = read_allow_list(reader, entry); });
  fields.read("outputs", [&](const Entry& entry) { program.outputs = read_outputs(reader, entry); });
  read_each("expect", "expect: {y: {data: [1, 2]}}",
            [&](const Entry& value) { program.expect.push_back(read_expectation(reader, value)); });
  fields.read("budget", [&](const Entry& entry) {
    const Fields bounds(reader, reader.entries(entry, "budget: {bytes: 1024}"), "`budget`",
                        {"bytes", "collectives", "memory", "rank_bytes", "rank_flops"});
    for (const Entry& bound : bounds.entries) {
      reader.attempt([&] { program.budget.push_back({reader.name(bound.key), reader.expression(bound)}); });
    }
  });
  return program;
}

// A statement of a script goes wrong in many ways here, as YAML, as a step or as an expression. Its remedy is the same.
void advise_on_statement(const Sources& sources, Diagnostic& error) {
  using enum ErrorCode;
  constexpr std::array kCodes = {kBadYaml, kNeedsQuotes, kBadStep, kBadExpression, kBadName, kUnknownKey};
  if (!error.span.exists() || std::ranges::count(kCodes, error.code) == 0) return;
  // Past this, a line holds many steps, and the statement may be far from the error.
  constexpr size_t kLongestLine = 200;
  const std::string_view line = sources.line(error.span.source, sources.line_number(error.span));
  const std::string_view text = error.code == kUnknownKey ? sources.text(error.span) : line;
  if (text.size() > kLongestLine) return;
  if (std::string advice = advice_for_statement(text); !advice.empty()) {
    error.help = std::move(advice);
    error.fix.clear();
  }
}

}  // namespace

std::string read_bytes(const std::string& path) {
  if (path == "-") return read_all(stdin, "standard input");
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path.c_str(), "rb"), std::fclose);
  if (!file) refuse_unreadable(path, errno);
  return read_all(file.get(), path);
}

int read_source(const std::string& path, Sources& sources) {
  return sources.add(path == "-" ? "<stdin>" : path, normalize_text(read_bytes(path)));
}

Program parse_program(const Sources& sources, int source, ExpectedOutcome* expected) try {
  if (expected != nullptr) *expected = find_outcome(sources.text(source));
  const YamlDocument document = read_yaml(sources, source);
  Reader reader(sources, source);
  const YamlNode& root = document.root;
  const Fields fields =
      read_top_level(reader, root, "a program",
                     {"version", "description", "import", "mesh", "params", "dtype", "seed", "inputs", "functions",
                      "steps", "reference", "outputs", "expect", "expect_verdict", "expect_error", "budget", "allow"});
  if (fields.find("mesh") == nullptr && !fields.has_unknown_key) reader.note(missing_mesh(fields, root));
  const ExpectedOutcome outcome = read_outcome(fields);
  if (expected != nullptr && reader.error_count() < kMaxErrors) *expected = outcome;
  Program program = read_program(reader, fields);
  reader.finish();
  return program;
} catch (Refusal& refusal) {
  for (Diagnostic& error : refusal.diagnostics) advise_on_statement(sources, error);
  throw;
}

Program parse_submission(const Sources& sources, int source) try {
  const YamlDocument document = read_yaml(sources, source);
  Reader reader(sources, source);
  const YamlNode& root = document.root;
  constexpr const char* kRemedy = "write the line `steps:`, and under it a line `  - name: expression` for each step";
  const Span first_line = reader.source().span(root.span.begin, reader.source().line_end(root.span.begin));
  if (root.kind == YamlNode::kNull) refuse(ErrorCode::kBadValue, first_line, "the file is empty", kRemedy);
  Program program = {.submission = Submission()};
  std::vector<Entry> read;
  for (const Entry& entry : root.kind == YamlNode::kMap ? reader.entries({root, root}, "steps:") : read) {
    if (entry.name() != "steps" && entry.name() != "functions") {
      program.submission->ignored_keys.push_back({std::string(entry.name()), entry.key.span});
    } else {
      read.push_back(entry);
    }
  }
  reader.find_own_not(root);
  const Fields fields(reader, read, "a submission", {"functions", "steps"});
  read_functions_and_steps(reader, fields, program);
  reader.finish();
  if (!program.steps.empty()) return program;
  for (const Word& key : program.submission->ignored_keys) {
    if (fields.find("steps") == nullptr && !nearest_name(key.text, {"steps"}).empty())
      refuse(ErrorCode::kMissingKey, key.span, "the submission has no `steps`", "did you mean `steps`?");
  }
  refuse(ErrorCode::kMissingKey, first_line, "the submission has no `steps`", kRemedy);
} catch (Refusal& refusal) {
  for (Diagnostic& error : refusal.diagnostics) advise_on_statement(sources, error);
  throw;
}

Library parse_library(const Sources& sources, int source) try {
  const YamlDocument document = read_yaml(sources, source);
  Reader reader(sources, source);
  const auto items = document.root.items();
  for (size_t i = 0; document.root.kind == YamlNode::kMap && i < items.size(); i += 2) {
    if (items[i].text() != "mesh") continue;
    refuse(ErrorCode::kUnknownKey, items[i].span, "a library has no key `mesh`",
           "this file is a program; move the functions to a file of their own, and import that from both");
  }
  const Fields fields =
      read_top_level(reader, document.root, "a library", {"version", "description", "import", "functions"});
  Program unused;
  read_settings(fields, unused);
  Library library;
  fields.read("import", [&](const Entry& entry) { library.imports = read_imports(entry); });
  fields.read("functions", [&](const Entry& entry) { library.functions = read_functions(reader, entry); });
  reader.finish();
  return library;
} catch (Refusal& refusal) {
  for (Diagnostic& error : refusal.diagnostics) advise_on_statement(sources, error);
  throw;
}

std::vector<Word> parse_imports(const Sources& sources, int source) {
  const YamlDocument document = read_yaml(sources, source);
  for (const Entry& entry : Reader(sources, source).entries({document.root, document.root}, "mesh: 2")) {
    if (entry.name() == "import") return read_imports(entry);
  }
  return {};
}

Expr parse_expression(const Sources& sources, int source) {
  Reader reader(sources, source);
  const std::string_view text = reader.source().text;
  const YamlNode whole{text.data(), static_cast<uint32_t>(text.size()), reader.source().span(0, text.size()),
                       YamlNode::kScalar};
  if (trimmed(text).empty())
    refuse(ErrorCode::kBadExpression, whole.span, "the value is empty", "give a number, such as 4");
  return reader.expression({whole, whole});
}

bool is_library(const Sources& sources, int source) try {
  const Library library = parse_library(sources, source);
  return !library.functions.empty() || !library.imports.empty();
} catch (const Refusal&) {
  return false;
}

}  // namespace spmdrun::syntax
