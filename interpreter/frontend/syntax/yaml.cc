#include "interpreter/frontend/syntax/yaml.h"

#include <fmt/core.h>
#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/parser.h>

#include <algorithm>
#include <sstream>
#include <unordered_map>

#include "interpreter/frontend/syntax/limits.h"
#include "interpreter/frontend/syntax/text.h"
#include "interpreter/frontend/syntax/yaml_faults.h"
#include "interpreter/frontend/syntax/yaml_text.h"
#include "support/diagnostic.h"

namespace spmdrun::syntax {
namespace {

bool is_merge_key(const YamlNode& key) { return key.text() == "<<" && key.style == ScalarStyle::kPlain; }

// The maps that the value of a `<<` key names.
std::span<const YamlNode> merged_maps(const YamlNode& key, const YamlNode& value) {
  const std::span<const YamlNode> maps = value.kind == YamlNode::kList ? value.items() : std::span(&value, 1);
  if (std::ranges::all_of(maps, [](const YamlNode& map) { return map.kind == YamlNode::kMap; })) return maps;
  refuse(ErrorCode::kBadYaml, key.span, "`<<` merges a map or a list of maps, and this is neither",
         "mark a map with `&name`, and write `<<: *name`");
}

// Replaces each `<<` among a map's keys and values by the entries that it names. The map's own keys win, then the
// earlier of the merged maps. A key keeps the place where it first comes, since the order of params and axes matters.
// A key that one map has twice stays there twice, to be refused when the map is read.
void resolve_merge_keys(std::vector<YamlNode>& map) {
  const YamlNode* merge_key = nullptr;
  for (size_t i = 0; i < map.size(); i += 2) {
    if (!is_merge_key(map[i])) continue;
    if (merge_key != nullptr) {
      refuse(ErrorCode::kDuplicateKey, map[i].span, "`<<` is given twice",
             "merge several maps with `<<: [*first, *second]`");
    }
    merge_key = &map[i];
  }
  if (merge_key == nullptr) return;
  struct Seen {
    size_t index;            // in `merged`
    const YamlNode* origin;  // the merged map that it came from, or null for the map's own key
  };
  std::unordered_map<std::string_view, Seen> seen;
  std::vector<YamlNode> merged;
  const auto add = [&](const YamlNode& key, const YamlNode& value, const YamlNode* origin) {
    const auto [found, is_new] = seen.try_emplace(key.text(), Seen{merged.size(), origin});
    if (is_new || found->second.origin == origin) {
      merged.insert(merged.end(), {key, value});
    } else if (origin == nullptr) {
      merged[found->second.index] = key;
      merged[found->second.index + 1] = value;
      found->second.origin = nullptr;
    }
  };
  for (size_t i = 0; i < map.size(); i += 2) {
    if (&map[i] != merge_key) {
      add(map[i], map[i + 1], nullptr);
      continue;
    }
    for (const YamlNode& other : merged_maps(map[i], map[i + 1])) {
      for (size_t k = 0; k < other.size; k += 2) add(other.items()[k], other.items()[k + 1], &other);
    }
  }
  map = std::move(merged);
}

constexpr std::string_view kDocumentStart = "--- ";

// A node, and what it comes to with its aliases written out.
struct Measured {
  YamlNode node;
  size_t bytes = 1;
  int height = 0;
};

struct OpenCollection {
  Measured whole;
  YAML::anchor_t anchor = YAML::NullAnchor;
  bool has_brackets = false;
  bool in_flow = false;
  std::vector<YamlNode> items;
};

class Builder : public YAML::EventHandler {
 public:
  explicit Builder(const SourceText& source) : source_(source), document_{.root = {.span = source.span(0, 0)}} {}

  YamlDocument read() && {
    std::istringstream stream(text_to_parse());
    try {
      YAML::Parser parser(stream);
      if (parser.HandleNextDocument(*this)) check_nothing_follows();
    } catch (const YAML::Exception& error) {
      const auto flow = std::ranges::find_if(open_, [](const OpenCollection& c) { return c.in_flow; });
      const size_t read = flow == open_.end() ? read_ : flow->whole.node.span.begin;
      explain_yaml_error(source_, read, error.mark.is_null() ? read_ : position(error.mark), error.msg);
    }
    return std::move(document_);
  }

  void OnDocumentStart(const YAML::Mark& /*mark*/) override {}
  void OnDocumentEnd() override {}

  // An empty value is marked at the next token, which may be lines away.
  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    check_key_has_colon();
    if (anchor != YAML::NullAnchor) read_ = source_.property_end(position(mark));
    const size_t at = std::min(source_.content_start(position(mark)), source_.text.size());
    const size_t length = byte_at(source_.text, at) == '~' ? 1 : 4;
    const std::string_view word = source_.text.substr(at, length);
    const char next = byte_at(source_.text, at + length);
    const bool is_spelt = at >= read_ && (word == "~" || word == "null" || word == "Null" || word == "NULL") &&
                          (next == 0 || is_one_of(next, expects_key() ? " \t\n,]}:" : " \t\n,]}"));
    if (!is_spelt) return add({{nullptr, 0, source_.span(read_, read_)}}, anchor);
    read_ = at + length;
    add({{word.data(), static_cast<uint32_t>(length), source_.span(at, read_)}}, anchor);
  }

  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    read_ = source_.property_end(position(mark));
    const Span span = source_.span(position(mark), read_);
    const auto found = anchors_.find(anchor);
    if (found == anchors_.end()) {
      refuse(ErrorCode::kBadYaml, span, "this alias is inside the value that it names, which would never end",
             "use an alias only after its anchor's value");
    }
    aliased_bytes_ += found->second.bytes;
    if (aliased_bytes_ > max_aliased_bytes(source_.text.size())) {
      refuse(ErrorCode::kOverLimit, span,
             "when expanded, the aliases would add more than 1 MiB plus the program's own size",
             "repeat steps with `repeat` or `functions`, and keep large tensors in files");
    }
    if (static_cast<int>(open_.size()) + found->second.height > kMaxNesting) refuse_nesting(span);
    add(found->second, YAML::NullAnchor);
  }

  void OnScalar(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                const std::string& value) override {
    check_tag(mark, tag);
    const size_t at = std::min(source_.content_start(position(mark)), source_.text.size());
    const char* text = source_.text.data() + at;
    const bool is_verbatim = source_.text.substr(at).starts_with(value);
    if (!is_verbatim) text = document_.texts.emplace_back(value).data();
    YamlNode node{text, static_cast<uint32_t>(value.size()), source_.span(at, at + 1), YamlNode::kScalar};
    const char first = value.empty() && tag != "!" ? '\0' : byte_at(source_.text, at);
    if (first == '"' || first == '\'') {
      node.style = first == '"' ? ScalarStyle::kDoubleQuoted : ScalarStyle::kSingleQuoted;
      read_ = check_quoted(source_, at);
    } else {
      if (first == '|' || first == '>') node.style = ScalarStyle::kBlock;
      read_ = LocatedText(source_, node).span(0, value.size()).end;
    }
    node.span = source_.span(at, read_);
    if (in_flow() && node.style == ScalarStyle::kPlain) check_flow_scalar(source_, node);
    add({node, value.size() + 1}, anchor);
  }

  void OnSequenceStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value style) override {
    open(YamlNode::kList, mark, tag, anchor, style);
  }
  void OnMapStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value style) override {
    open(YamlNode::kMap, mark, tag, anchor, style);
  }
  void OnSequenceEnd() override { close(); }
  void OnMapEnd() override { close(); }

 private:
  std::string text_to_parse() {
    std::string text(source_.text);
    // yaml-cpp objects to a tab even on a line that has no content.
    for (size_t at = 0; at < text.size(); at = source_.line_end(at) + 1) {
      const size_t first = std::min(text.find_first_not_of(" \t", at), text.size());
      if (first == text.size() || is_one_of(text[first], "#\n")) text.replace(at, first - at, first - at, ' ');
    }
    // It would also queue all the tokens of a JSON program, in case that turns out to be a key.
    const size_t first = source_.next_token(0);
    if (byte_at(text, first) == '{') {
      text.replace(0, first, kDocumentStart);
      shift_ = static_cast<int64_t>(first) - static_cast<int64_t>(kDocumentStart.size());
    }
    return text;
  }

  // yaml-cpp ignores whatever follows the first document, or never gets to the end of it.
  void check_nothing_follows() const {
    bool has_marker = false;
    size_t at = source_.next_token(read_);
    // The last key may have no value, and then its colon has not been passed.
    if (byte_at(source_.text, at) == ':' && at < source_.line_end(read_)) at = source_.next_token(at + 1);
    for (; at < source_.text.size(); at = source_.next_token(at + 3)) {
      if (source_.text.substr(at, 3) != "---" && source_.text.substr(at, 3) != "...") break;
      has_marker = true;
    }
    if (at >= source_.text.size()) return;
    const Span rest = source_.span(at, source_.line_end(at));
    if (source_.text[at] == ',')
      refuse(ErrorCode::kBadYaml, rest, "this comma is outside any [...] or {...}", "remove it");
    if (has_marker) {
      refuse(ErrorCode::kBadYaml, rest, "a second YAML document starts here, and a file holds one program",
             "remove the `---` or `...` above, or move what follows to a file of its own");
    }
    refuse(ErrorCode::kBadYaml, rest, "the program has ended before this text",
           "remove it, or give it the indentation of the program's first key");
  }

  size_t position(const YAML::Mark& mark) const { return static_cast<size_t>(std::max<int64_t>(0, mark.pos + shift_)); }
  bool in_flow() const { return !open_.empty() && open_.back().in_flow; }
  bool expects_key() const {
    return !open_.empty() && open_.back().whole.node.kind == YamlNode::kMap && open_.back().items.size() % 2 == 0;
  }

  // yaml-cpp takes a word at the end of a file that was cut off for a key with an empty value.
  void check_key_has_colon() const {
    if (open_.empty() || in_flow() || open_.back().whole.node.kind != YamlNode::kMap || expects_key()) return;
    if (byte_at(source_.text, source_.next_token(read_)) == ':') return;
    refuse(ErrorCode::kBadYaml, open_.back().items.back().span, "this key has no colon",
           "write `key: value`, and check that the file is complete");
  }

  void check_tag(const YAML::Mark& mark, std::string_view tag) const {
    if (tag == "?" || tag == "!") return;
    for (const std::string_view known : {"str", "int", "float", "bool", "seq", "map", "merge"}) {
      if (tag == fmt::format("tag:yaml.org,2002:{}", known)) return;
    }
    refuse(ErrorCode::kBadYaml, source_.span(position(mark), source_.property_end(position(mark))),
           fmt::format("the YAML tag {} has no meaning in a program", excerpt(tag)), "remove it");
  }

  void open(YamlNode::Kind kind, const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
            YAML::EmitterStyle::value style) {
    check_tag(mark, tag);
    const size_t at = source_.content_start(position(mark));
    const Span span = source_.span(at, at + 1);
    if (open_.size() >= kMaxNesting) refuse_nesting(span);
    const bool is_flow = style == YAML::EmitterStyle::Flow;
    const bool has_brackets = is_flow && byte_at(source_.text, at) == (kind == YamlNode::kList ? '[' : '{');
    read_ = has_brackets ? at + 1 : position(mark);
    open_.push_back({{{nullptr, 0, span, kind}, 1, 1}, anchor, has_brackets, is_flow || in_flow()});
  }

  void close() {
    OpenCollection closed = std::move(open_.back());
    open_.pop_back();
    YamlNode& node = closed.whole.node;
    if (closed.has_brackets) {
      size_t at = source_.next_token(read_);
      while (is_one_of(byte_at(source_.text, at), ",:?")) at = source_.next_token(at + 1);
      read_ = at + 1;
    }
    node.span = source_.span(node.span.begin, read_);
    if (node.kind == YamlNode::kMap) resolve_merge_keys(closed.items);
    if (node.kind == YamlNode::kList && closed.has_brackets && !in_flow()) check_flow_list(source_, node.span);
    node.size = static_cast<uint32_t>(closed.items.size());
    if (node.size > 0) node.content = document_.collections.emplace_back(std::move(closed.items)).data();
    add(closed.whole, closed.anchor);
  }

  void add(const Measured& item, YAML::anchor_t anchor) {
    if (anchor != YAML::NullAnchor) anchors_[anchor] = item;
    if (open_.empty()) {
      document_.root = item.node;
      return;
    }
    OpenCollection& parent = open_.back();
    parent.items.push_back(item.node);
    parent.whole.bytes += item.bytes;
    parent.whole.height = std::max(parent.whole.height, item.height + 1);
  }

  SourceText source_;
  YamlDocument document_;
  std::vector<OpenCollection> open_;
  std::unordered_map<YAML::anchor_t, Measured> anchors_;
  int64_t shift_ = 0;  // from yaml-cpp's positions to the source's
  size_t read_ = 0;    // the end of the last thing read
  size_t aliased_bytes_ = 0;
};

}  // namespace

YamlDocument read_yaml(const Sources& sources, int source) {
  const SourceText text{source, sources.text(source)};
  check_text(text);
  return Builder(text).read();
}

}  // namespace spmdrun::syntax
