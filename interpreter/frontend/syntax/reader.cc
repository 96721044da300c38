#include "interpreter/frontend/syntax/reader.h"

#include <fmt/core.h>

#include <algorithm>
#include <climits>
#include <unordered_map>
#include <utility>

#include "interpreter/frontend/syntax/limits.h"
#include "interpreter/frontend/syntax/number.h"
#include "interpreter/frontend/syntax/text.h"

namespace spmdrun::syntax {
namespace {

// The one of `known` that `word` is another tool's name for, or a misspelling of.
std::string near_word(std::string_view word, const std::vector<std::string>& known) {
  static const std::vector<std::pair<std::string, std::vector<std::string_view>>> kSynonyms = {
      {"mesh", {"ranks", "world_size", "devices", "device_mesh"}},
      {"params", {"parameters", "constants"}},
      {"inputs", {"tensors"}},
      {"import", {"include", "imports"}},
      {"steps", {"ops", "operations", "program", "body", "do"}},
      {"description", {"name"}},
      {"shape", {"size", "dims"}},
      {"dtype", {"type"}},
      {"data", {"value", "values"}},
      {"file", {"path"}},
      {"placement", {"sharding"}},
      {"low", {"min"}},
      {"high", {"max"}},
      {"std", {"scale"}},
      {"rel_error", {"rtol", "tolerance"}},
      {"normal", {"randn"}},
      {"uniform", {"rand"}},
  };
  for (const auto& [ours, others] : kSynonyms) {
    if (std::ranges::count(others, word) != 0 && std::ranges::count(known, ours) != 0) return ours;
  }
  return nearest_name(word, known);
}

Diagnostic unknown_key(const Entry& entry, std::string_view owner, const std::vector<std::string>& known) {
  Diagnostic error{ErrorCode::kUnknownKey, fmt::format("{} has no key `{}`", owner, excerpt(entry.name())),
                   entry.key.span};
  const size_t colon = entry.name().find_first_of(":=");
  if (colon != kNowhere) {
    error.help = fmt::format("put a colon and a space after the key: `{}: {}`", excerpt(entry.name().substr(0, colon)),
                             excerpt(entry.name().substr(colon + 1)));
  } else if (const std::string near = near_word(entry.name(), known); !near.empty()) {
    error.help = fmt::format("did you mean `{}`?", near);
    error.fix.push_back({entry.key.span, near});
  } else if (entry.value.kind == YamlNode::kNull && !is_name(entry.name())) {
    error.help = "within {...}, a comma starts a new key; put a list in [...], and other text with commas in quotes";
  } else {
    error.help = "the allowed keys are " + join_words(known, "and");
  }
  return error;
}

std::string describe(const YamlNode& node) {
  if (node.kind == YamlNode::kList) return "a list";
  if (node.kind == YamlNode::kMap) return "a map";
  return trimmed(node.text()).empty() ? "empty" : fmt::format("`{}`", excerpt(node.text()));
}

size_t text_in(const YamlNode& node) {
  size_t bytes = node.text().size() + 1;
  for (const YamlNode& item : node.items()) bytes += text_in(item);
  return bytes;
}

void check_name_of_part(const Word& name) {
  const std::string_view text = name.text;
  size_t at = text.find_first_of("[.");
  if (at == 0 || at == kNowhere) return check_name(name);
  check_name({std::string(text.substr(0, at)), name.span});
  while (at < text.size()) {
    const size_t next = std::min(text.find_first_of("[.", at + 1), text.size());
    const std::string_view part = text.substr(at + 1, next - at - 1);
    const bool is_index = part.size() > 1 && part.back() == ']' && std::all_of(part.begin(), part.end() - 1, is_digit);
    if (text[at] == '.' ? !is_name(part) : !is_index) {
      refuse(ErrorCode::kBadName, name.span, fmt::format("`{}` is not a name", excerpt(text)),
             "a part is named by fields and by indices from 0, as in `layers[3].up`; for anything else, assign it to a "
             "name in a step");
    }
    at = next;
  }
}

}  // namespace

Fields::Fields(Reader& map_reader, const std::vector<Entry>& all, std::string_view owner,
               const std::vector<std::string>& known)
    : reader(map_reader) {
  for (const Entry& entry : all) {
    if (std::ranges::find(known, entry.name()) != known.end()) {
      entries.push_back(entry);
    } else {
      has_unknown_key = true;
      if (reader.error_count() < kMaxErrors) reader.note(unknown_key(entry, owner, known));
    }
  }
}

const Entry* Fields::find(std::string_view key) const {
  const auto found = std::ranges::find(entries, key, &Entry::name);
  return found == entries.end() ? nullptr : &*found;
}

bool Fields::read(std::string_view key, const std::function<void(const Entry&)>& read_entry) const {
  const Entry* entry = find(key);
  return entry == nullptr || reader.attempt([&] { read_entry(*entry); });
}

// Each site takes at least a byte of text, so every source gets as many as its text, with its aliases, can need.
Reader::Reader(const Sources& sources, int source) : source_{source, sources.text(source)} {
  size_t sites = 0;
  for (int earlier = 0; earlier <= source; ++earlier) {
    context_.last_site = static_cast<int>(sites);
    sites += sources.text(earlier).size() + max_aliased_bytes(sources.text(earlier).size());
    if (earlier <= 1) sites += kMaxDefaultedBytes;  // the inputs are in the program, or in the exercise after it
    if (sites > INT_MAX)
      refuse(ErrorCode::kOverLimit, {}, "too many texts were given to one run", "use fewer --set options");
  }
}

void Reader::find_own_not(const YamlNode& node) {
  const auto look_at_names = [&](const YamlNode& names) {
    const std::string_view text = names.text();
    for (Token before, token = token_at(text, 0); token.kind != Token::kEnd;) {
      // After `=` it is part of a parameter's default.
      context_.not_is_name |= token.is_word("not") && (before.kind == Token::kEnd || before.is("(") || before.is(","));
      before = std::exchange(token, token_at(text, token.end()));
    }
  };
  const auto items = node.items();
  for (size_t i = 0; i < items.size(); ++i) {
    if (node.kind == YamlNode::kMap && (i % 2 == 0 || items[i - 1].text() == "as")) {
      look_at_names(items[i]);
      std::ranges::for_each(items[i].items(), look_at_names);
    } else {
      find_own_not(items[i]);
    }
  }
}

bool Reader::attempt(const std::function<void()>& read) {
  if (errors_.size() >= kMaxErrors) return false;
  try {
    read();
    return true;
  } catch (Refusal& refusal) {
    for (Diagnostic& error : refusal.diagnostics) note(std::move(error));
    return false;
  }
}

void Reader::note(Diagnostic error) {
  if (errors_.size() < kMaxErrors) errors_.push_back(std::move(error));
}

void Reader::finish() {
  if (errors_.empty()) return;
  std::ranges::stable_sort(errors_, {}, [](const Diagnostic& error) { return error.span.begin; });
  // Each alias of a faulty value finds the fault again.
  const auto same = [](const Diagnostic& a, const Diagnostic& b) { return a.span == b.span && a.message == b.message; };
  errors_.erase(std::unique(errors_.begin(), errors_.end(), same), errors_.end());
  throw Refusal(std::move(errors_));
}

std::vector<Entry> Reader::entries(const Entry& map, std::string_view example) {
  if (map.value.kind != YamlNode::kMap && map.value.kind != YamlNode::kNull) refuse_value(map, "a map", example);
  std::vector<Entry> result;
  std::unordered_map<std::string_view, Span> seen;
  const auto items = map.value.items();
  for (size_t i = 0; i < items.size() && errors_.size() < kMaxErrors; i += 2) {
    const Entry entry{items[i], items[i + 1]};
    if (entry.name().empty()) {
      note({ErrorCode::kBadName, "a key should be a word, but this is " + describe(entry.key), entry.key.span,
            fmt::format("write it as in `{}`", example)});
    } else if (const auto [first, is_new] = seen.try_emplace(entry.name(), entry.key.span); !is_new) {
      Diagnostic error{ErrorCode::kDuplicateKey, fmt::format("`{}` is given twice", excerpt(entry.name())),
                       entry.key.span, "keep one of them, or join the two"};
      error.causes = {{first->second, "first given here"}};
      note(std::move(error));
    } else {
      result.push_back(entry);
    }
  }
  return result;
}

Expr Reader::expression(const Entry& entry) {
  if (entry.value.kind == YamlNode::kScalar && !trimmed(entry.value.text()).empty()) {
    return parse_one(LocatedText(source_, entry.value), context_);
  }
  if (entry.value.kind != YamlNode::kList) refuse_value(entry, "an expression", "");
  Expr list{Expr::kList, entry.value.span};
  for (const YamlNode& item : entry.value.items()) list.items.push_back(expression({entry.key, item}));
  list.site = next_site();
  return list;
}

std::vector<Expr> Reader::expressions(const Entry& entry) {
  if (entry.value.kind == YamlNode::kScalar && !trimmed(entry.value.text()).empty()) {
    return parse_several(LocatedText(source_, entry.value), context_);
  }
  std::vector<Expr> one;
  one.push_back(expression(entry));
  return one;
}

Word Reader::name(const YamlNode& node) const {
  const std::string_view text = node.text();
  Word word{std::string(text), text.empty() ? node.span : LocatedText(source_, node).span(0, text.size())};
  if (text.empty())
    refuse(ErrorCode::kBadName, node.span, "a name belongs here, but this is " + describe(node),
           "write a word, such as x");
  check_name(word);
  return word;
}

Word Reader::name_of_part(const YamlNode& node) const {
  const std::string_view text = node.text();
  if (text.empty()) return name(node);
  Word word{std::string(text), LocatedText(source_, node).span(0, text.size())};
  check_name_of_part(word);
  return word;
}

std::vector<Word> Reader::names(const YamlNode& node, Names kind) const {
  const auto one = [&](const YamlNode& item) { return kind == Names::kWhole ? name(item) : name_of_part(item); };
  const auto check = kind == Names::kWhole ? check_name : check_name_of_part;
  std::vector<Word> words;
  if (node.kind == YamlNode::kList) {
    for (const YamlNode& item : node.items()) words.push_back(one(item));
    return words;
  }
  if (node.text().find(',') == kNowhere) return {one(node)};
  const LocatedText located(source_, node);
  std::string_view rest = trimmed(node.text());
  if (rest.starts_with('(') && rest.ends_with(')')) rest = rest.substr(1, rest.size() - 2);
  do {
    const size_t comma = std::min(rest.find(','), rest.size());
    const std::string_view text = trimmed(rest.substr(0, comma));
    if (text.empty()) refuse(ErrorCode::kBadName, node.span, "a name is missing before a comma", "write `a, b`");
    const auto begin = static_cast<size_t>(text.data() - node.text().data());
    check(words.emplace_back(Word{std::string(text), located.span(begin, begin + text.size())}));
    rest = trimmed(rest.substr(std::min(comma + 1, rest.size())));
  } while (!rest.empty());
  return words;
}

void Reader::charge_default(const Entry& entry) {
  if (defaulted_bytes_ <= kMaxDefaultedBytes) defaulted_bytes_ += text_in(entry.value);
  if (defaulted_bytes_ <= kMaxDefaultedBytes) return;
  refuse(ErrorCode::kOverLimit, entry.key.span,
         fmt::format("with all the fields that take them, the defaults expand to more than {} MiB of text",
                     kMaxDefaultedBytes >> 20),
         "use `count` for fields that are alike, and keep large tensors in a file");
}

std::string Reader::written(const YamlNode& node) const { return excerpt(source_.of(node.span)); }

void check_name(const Word& name) {
  const std::string& text = name.text;
  if (!is_name(text)) {
    refuse(
        ErrorCode::kBadName, name.span, fmt::format("`{}` is not a name", excerpt(text)),
        is_name(text.substr(0, text.find('.')))
            ? "only a whole value has a name; to change a field, make the record again, as in `t: record(a=new, b=t.b)`"
        : text.find_first_of("[(") == kNowhere
            ? "a name has letters, digits and `_`, and does not start with a digit"
            : "only a whole value has a name; assign a part to a name in a separate step, as in `w0: ws[0]`");
  }
  const bool is_null = text == "null" || text == "Null" || text == "NULL";
  if (text == "repeat" || text == "per_rank" || text == "return" || is_null || constant_named(text)) {
    refuse(ErrorCode::kBadName, name.span, fmt::format("`{}` is reserved, so nothing can be called that", text),
           fmt::format("choose another name, such as `{}_`", text));
  }
}

void declare(const Word& name, DeclaredNames& declared) {
  const auto [first, is_new] = declared.try_emplace(name.text, name.span);
  if (is_new) return;
  Diagnostic error{ErrorCode::kDuplicateName, fmt::format("the name `{}` is used twice", excerpt(name.text)), name.span,
                   "rename or remove one of them"};
  error.causes = {{first->second, "first used here"}};
  throw Refusal(std::move(error));
}

Word text_of(const Entry& entry, std::string_view example) {
  if (entry.value.kind != YamlNode::kScalar || entry.value.text().empty()) refuse_value(entry, "text", example);
  return {std::string(entry.value.text()), entry.value.span};
}

size_t choice_of(const Entry& entry, const std::vector<std::string>& choices) {
  const auto found = std::ranges::find(choices, entry.value.text());
  if (found != choices.end()) return static_cast<size_t>(found - choices.begin());
  Diagnostic error{ErrorCode::kBadValue, fmt::format("`{}` cannot be {}", entry.name(), describe(entry.value)),
                   entry.value_span(), "it must be one of " + join_words(choices, "or")};
  if (const std::string near = near_word(entry.value.text(), choices); !near.empty()) {
    error.help = fmt::format("did you mean `{}`? It must be one of {}", near, join_words(choices, "or"));
    error.fix.push_back({entry.value.span, near});
  }
  throw Refusal(std::move(error));
}

DType dtype_of(const Entry& entry) {
  if (const auto dtype = dtype_spelt(entry.value.text())) return *dtype;
  std::vector<std::string> names;
  for (const DTypeInfo& known : kDTypes) names.emplace_back(name_of(known.type));
  return static_cast<DType>(choice_of(entry, names));
}

void refuse_value(const Entry& entry, std::string_view wanted, std::string_view example) {
  refuse(ErrorCode::kBadValue, entry.value_span(),
         fmt::format("`{}` takes {}, but this is {}", excerpt(entry.name()), wanted, describe(entry.value)),
         example.empty() ? fmt::format("write it after the colon and a space: `{}: ...`", excerpt(entry.name()))
                         : fmt::format("write it as in `{}`", example));
}

}  // namespace spmdrun::syntax
