#include "interpreter/report/diff.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "interpreter/report/plain_text.h"

namespace spmdrun {
namespace {

constexpr int kMaxChangedLines = 1000;  // the search for the shortest diff keeps the square of this many numbers
constexpr size_t kMaxShownLines = 24;
constexpr int kContextLines = 3;

// Each has its "\n", which only the last may lack.
using Lines = std::vector<std::string_view>;

Lines split_lines(std::string_view text) {
  Lines lines;
  while (!text.empty()) {
    lines.push_back(text.substr(0, std::min(text.find('\n'), text.size() - 1) + 1));
    text.remove_prefix(lines.back().size());
  }
  return lines;
}

// The lines [old_begin, old_end) become [new_begin, new_end). They count from 0.
struct Change {
  int old_begin = 0;
  int old_end = 0;
  int new_begin = 0;
  int new_end = 0;
};

// Myers, "An O(ND) Difference Algorithm and Its Variations". furthest[d][d + k] is the last old line that d removals
// and additions can reach on the diagonal k, where k is the old line less the new.
std::vector<Change> changes_between(const Lines& before, const Lines& after) {
  const auto old_size = static_cast<int>(before.size());
  const auto new_size = static_cast<int>(after.size());
  std::vector<std::vector<int>> furthest;
  const auto reach = [&](int d, int k) { return furthest[d][d + k]; };
  const auto adds = [&](int d, int k) { return k == -d || (k != d && reach(d - 1, k - 1) < reach(d - 1, k + 1)); };
  int d = 0;
  int k = old_size - new_size;
  for (;; ++d) {
    if (d > kMaxChangedLines) return {{0, old_size, 0, new_size}};
    furthest.emplace_back(2 * d + 1);
    for (int each = -d; each <= d; each += 2) {
      int x = d == 0 ? 0 : (adds(d, each) ? reach(d - 1, each + 1) : reach(d - 1, each - 1) + 1);
      while (x < old_size && x - each < new_size && before[x] == after[x - each]) ++x;
      furthest[d][d + each] = x;
    }
    if (k >= -d && k <= d && (d + k) % 2 == 0 && reach(d, k) >= old_size) break;
  }
  std::vector<Change> changes;
  for (; d > 0; --d) {
    const int added = adds(d, k) ? 1 : 0;
    k += 2 * added - 1;
    const int x = reach(d - 1, k);
    Change change = {x, x + 1 - added, x - k, x - k + added};
    if (!changes.empty() && changes.back().old_begin == change.old_end) {
      change.old_end = changes.back().old_end;
      change.new_end = changes.back().new_end;
      changes.pop_back();
    }
    changes.push_back(change);
  }
  std::ranges::reverse(changes);
  return changes;
}

// Of a long line, the part where it first differs from `other`.
std::string shown_line(std::string_view line, std::string_view other = {}) {
  if (line.ends_with('\n')) line.remove_suffix(1);
  const size_t differs = character_start(line, std::ranges::mismatch(line, other).in1 - line.begin());
  return excerpt_around(line, differs, differs).text;
}

// As git writes it: in C's quotes if it has to be, and ended by a tab if it has a space.
std::string name_in_patch(std::string_view side, std::string_view path) {
  std::string name(side);
  const bool needs_quotes = visible(path) != path || path.find_first_of("\"\\") != std::string_view::npos;
  if (!needs_quotes) return name.append(path).append(path.find(' ') == std::string_view::npos ? "" : "\t");
  for (const char c : path) {
    const bool is_plain = c >= ' ' && c <= '~' && c != '"' && c != '\\';
    name += is_plain ? std::string(1, c) : fmt::format("\\{:03o}", static_cast<unsigned char>(c));
  }
  return fmt::format("\"{}\"", name);
}

// An empty range is named by the line before it.
std::string hunk_range(int begin, int end) { return fmt::format("{},{}", begin + (end > begin ? 1 : 0), end - begin); }

}  // namespace

std::vector<DiffLine> fix_diff(const Diagnostic& diagnostic, const Sources& sources) {
  const auto is_elsewhere = [](const Edit& edit) { return edit.span.source != 0; };
  if (diagnostic.fix.empty() || std::ranges::any_of(diagnostic.fix, is_elsewhere)) return {};
  // Both end their last line, so that a step added after it does not seem to change it.
  const auto ended = [](std::string text) { return text.ends_with('\n') ? std::move(text) : text + "\n"; };
  const std::string original = ended(sources.text(0));
  const std::string edited = ended(apply_edits(sources.text(0), diagnostic.fix));
  const Lines before = split_lines(original);
  const Lines after = split_lines(edited);

  std::vector<DiffLine> lines;
  int shown_until = 0;
  for (const auto& [old_begin, old_end, new_begin, new_end] : changes_between(before, after)) {
    int kept = old_begin == old_end ? std::max(0, old_begin - 1) : old_begin;
    if (!lines.empty() && kept > shown_until + 1) {
      lines.push_back({DiffLine::kGap});
    } else if (!lines.empty()) {
      kept = shown_until;
    }
    for (; kept < old_begin; ++kept) lines.push_back({DiffLine::kKept, kept + 1, shown_line(before[kept])});
    for (int i = old_begin, j = new_begin; i < old_end; ++i, ++j) {
      lines.push_back({DiffLine::kRemoved, i + 1, shown_line(before[i], j < new_end ? after[j] : "")});
    }
    for (int i = old_begin, j = new_begin; j < new_end; ++i, ++j) {
      lines.push_back({DiffLine::kAdded, j + 1, shown_line(after[j], i < old_end ? before[i] : "")});
    }
    shown_until = old_end;
  }
  if (lines.size() > kMaxShownLines) {
    lines.resize(kMaxShownLines);
    lines.back() = {DiffLine::kGap};
  }
  return lines;
}

std::string_view fix_heading(FixCheck check) {
  if (check == FixCheck::kVerifies) return "fix";
  return check == FixCheck::kCompiles ? "fix (checked by compiling: it removes this error, but was not run)"
                                      : "possible edit (not checked)";
}

std::string unified_diff(std::string_view path, std::string_view before, std::string_view after) {
  const Lines old_lines = split_lines(before);
  const Lines new_lines = split_lines(after);
  const std::vector<Change> changes = changes_between(old_lines, new_lines);
  if (changes.empty()) return "";

  std::string patch = fmt::format("--- {}\n+++ {}\n", name_in_patch("a/", path), name_in_patch("b/", path));
  const auto add = [&](char sign, const Lines& lines, int begin, int end) {
    for (int i = begin; i < end; ++i) {
      (patch += sign).append(lines[i]).append(lines[i].ends_with('\n') ? "" : "\n\\ No newline at end of file\n");
    }
  };
  for (size_t first = 0; first < changes.size();) {
    size_t last = first;
    while (last + 1 < changes.size() && changes[last + 1].old_begin - changes[last].old_end <= 2 * kContextLines)
      ++last;
    const int lead = std::min(kContextLines, changes[first].old_begin);
    const int tail = std::min(kContextLines, static_cast<int>(old_lines.size()) - changes[last].old_end);
    int done = changes[first].old_begin - lead;
    patch += fmt::format("@@ -{} +{} @@\n", hunk_range(done, changes[last].old_end + tail),
                         hunk_range(changes[first].new_begin - lead, changes[last].new_end + tail));
    for (; first <= last; ++first) {
      const Change& change = changes[first];
      add(DiffLine::kKept, old_lines, done, change.old_begin);
      add(DiffLine::kRemoved, old_lines, change.old_begin, change.old_end);
      add(DiffLine::kAdded, new_lines, change.new_begin, change.new_end);
      done = change.old_end;
    }
    add(DiffLine::kKept, old_lines, done, done + tail);
  }
  return patch;
}

}  // namespace spmdrun
