#include "interpreter/report/explain/explanations.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <map>

#include "interpreter/report/explain/glossary.h"
#include "interpreter/report/explain/markdown.h"
#include "interpreter/report/explain/operation_text.h"
#include "support/diagnostic.h"

namespace spmdrun {
namespace {

constexpr int kWidestProse = 100;  // longer lines are hard to read
constexpr std::string_view kAllOperations = "operations";

// Indented, with `mark` before each line that `other` lacks. Users copy these lines, so they are not wrapped.
std::string listing(std::string_view program, const std::string& other, char mark) {
  const std::vector<std::string> others = lines_of(other);
  std::string text;
  for (const std::string& line : lines_of(program))
    text += fmt::format("{}   {}\n", std::ranges::count(others, line) == 0 ? mark : ' ', line);
  return text;
}

std::string first_sentence(std::string_view markdown) {
  constexpr std::string_view kLead = "A warning. ";
  std::string text = paragraphs_of(markdown).at(0);
  const size_t end = text.find(". ", text.starts_with(kLead) ? kLead.size() : 0);
  return end == std::string::npos ? text : text.substr(0, end + 1);
}

std::string code_text(ErrorCode code, const TextStyle& style) {
  const Explanation entry = explanation_of(code);
  std::string text = prose_text(entry.text, style.width);
  if (entry.wrong.empty()) return text;
  return fmt::format("{}\nWrong:\n\n{}\nRight:\n\n{}", text, listing(entry.wrong, entry.right, '-'),
                     listing(entry.right, entry.wrong, '+'));
}

std::string index_text(const TextStyle& style) {
  std::vector<std::vector<Cell>> codes = {{{"error code"}, {"meaning"}}};
  for (const ErrorCode code : kErrorCodes)
    codes.push_back({{name_of(code)}, {first_sentence(explanation_of(code).text)}});
  std::vector<std::string> terms;
  for (const GlossaryEntry& entry : glossary()) terms.push_back(entry.names[0]);
  return table_text(codes, "ll", style) + "\n" + style.paint(Ink::kBold, "terms:") + "\n" +
         wrapped(fmt::format("  {}\n\n", fmt::join(terms, ", ")), style.width, 2) +
         wrapped(
             "Run `spmdrun explain NAME` for an error code, a term, or an operation such as all_reduce. "
             "`spmdrun explain operations` lists the operations.\n",
             style.width, 0);
}

// "sharded(0)" is asked about as "sharded".
std::string_view without_arguments(std::string_view name) { return name.substr(0, name.find('(')); }

// Names are equal whatever their case, spaces, hyphens and underscores.
std::string key_of(std::string_view name) {
  std::string key;
  for (const char c : without_arguments(name)) {
    if (c != ' ' && c != '-' && c != '_') key += static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  }
  return key;
}

std::string section(std::string_view name, std::string_view kind, const std::string& body, const TextStyle& style) {
  return wrapped(fmt::format("{} ({})\n\n", style.paint(Ink::kBold, name), kind), style.width, 2) + body;
}

std::string operation_section(const Operation& operation, const TextStyle& style) {
  return section(operation.name, is_called_by_name(operation) ? "operation" : "operator",
                 operation_text(operation, style), style);
}

// Everything whose name has this key.
std::vector<std::string> sections_for(const std::string& key, const TextStyle& style) {
  const auto matches = [&](std::string_view name) { return !key.empty() && key_of(name) == key; };
  std::vector<std::string> sections;
  for (const GlossaryEntry& entry : glossary()) {
    if (std::ranges::any_of(entry.names, matches))
      sections.push_back(section(entry.names[0], "term", prose_text(entry.text, style.width), style));
  }
  for (const Family& family : families()) {
    for (const Operation& operation : family.operations) {
      if (matches(operation.name)) sections.push_back(operation_section(operation, style));
    }
  }
  for (const ErrorCode code : kErrorCodes) {
    if (matches(name_of(code))) sections.push_back(section(name_of(code), "error code", code_text(code, style), style));
  }
  return sections;
}

// For a name from PyTorch, NCCL, MPI or JAX. Empty if this language has nothing for it.
std::string translation_text(const std::string& name, const TextStyle& style) {
  const std::string own = own_name_for(without_arguments(name));
  if (own.empty()) return "";
  const std::string text =
      wrapped(fmt::format("In spmdrun, write `{}` this way: {}\n", visible(name), own), style.width, 2);
  const Operation* operation = find_operation(without_arguments(own));
  return operation == nullptr ? text : text + "\n" + operation_section(*operation, style);
}

[[noreturn]] void refuse_unknown_topic(const std::string& name) {
  std::map<std::string, std::string> names;  // by key, so that a name of two things is one candidate
  const auto add = [&](std::string_view known) { names.try_emplace(key_of(known), known); };
  add(kAllOperations);
  for (const ErrorCode code : kErrorCodes) add(name_of(code));
  for (const Family& family : families()) {
    for (const Operation& operation : family.operations) {
      if (is_called_by_name(operation)) add(operation.name);
    }
  }
  for (const GlossaryEntry& entry : glossary()) std::ranges::for_each(entry.names, add);
  std::vector<std::string> keys;
  keys.reserve(names.size());
  for (const auto& [key, known] : names) keys.push_back(key);

  const std::string wanted = key_of(name.substr(name.rfind('.') + 1));
  const std::string near = nearest_name(wanted, keys);
  std::vector<std::string> closest = closest_names(wanted, keys, 3);
  for (std::string& key : closest) key = fmt::format("`{}`", names.at(key));
  refuse(ErrorCode::kBadOption, {}, fmt::format("there is no error code, term or operation called `{}`", name),
         near.empty()
             ? fmt::format("the nearest names are {}; `spmdrun explain` lists more", join_words(closest, "and"))
             : fmt::format("did you mean `{}`?", names.at(near)));
}

}  // namespace

Explanation explanation_of(ErrorCode code) {
  static const std::vector<PageEntry> entries = entries_of(errors_page());
  const auto entry = std::ranges::find(entries, name_of(code), &PageEntry::heading);
  Explanation explanation;
  bool in_example = false;
  for (const std::string& line : lines_of(entry == entries.end() ? "" : entry->body)) {
    if (line.starts_with("```")) {
      in_example = !in_example;
    } else if (in_example) {  // it is a diff from the wrong program to the right one
      const std::string code_line = line.substr(line.empty() ? 0 : 1) + "\n";
      if (!line.starts_with('+')) explanation.wrong += code_line;
      if (!line.starts_with('-')) explanation.right += code_line;
    } else if (!line.empty() || !explanation.text.empty()) {
      explanation.text += line + "\n";
    }
  }
  return explanation;
}

std::string explain_text(const std::vector<std::string>& words, const TextStyle& style) {
  TextStyle prose = style;
  prose.width = std::min(style.width, kWidestProse);
  if (words.empty()) return index_text(prose);
  const std::string name = fmt::format("{}", fmt::join(words, " "));
  const std::string key = key_of(name);
  if (key == kAllOperations) return operations_index(prose);
  // The key of "-" is empty.
  if (const Operation* symbol = find_operation(name); symbol != nullptr && key.empty())
    return operation_section(*symbol, prose);
  std::vector<std::string> sections = sections_for(key, prose);
  if (sections.empty()) {
    if (std::string translation = translation_text(name, prose); !translation.empty()) return translation;
    if (key.ends_with('s')) sections = sections_for(key.substr(0, key.size() - 1), prose);
    if (sections.empty() && key.ends_with("es")) sections = sections_for(key.substr(0, key.size() - 2), prose);
  }
  if (sections.empty()) refuse_unknown_topic(name);
  return fmt::format("{}", fmt::join(sections, "\n"));
}

}  // namespace spmdrun
