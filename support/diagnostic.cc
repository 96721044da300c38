#include "support/diagnostic.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <numeric>
#include <set>
#include <utility>

namespace spmdrun {
namespace {

std::string folded(std::string_view name) {
  std::string result;
  for (const char c : name) {
    if (c != '_' && c != '-') result += static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  }
  return result;
}

// The restricted Damerau-Levenshtein distance, in which swapping two neighbours is one edit.
size_t distance(const std::string& a, const std::string& b) {
  std::vector<size_t> older(b.size() + 1);
  std::vector<size_t> old(b.size() + 1);
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (size_t i = 1; i <= a.size(); ++i) {
    older.swap(old);
    old.swap(row);
    row[0] = i;
    for (size_t j = 1; j <= b.size(); ++j) {
      row[j] = std::min({old[j] + 1, row[j - 1] + 1, old[j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) row[j] = std::min(row[j], older[j - 2] + 1);
    }
  }
  return row.back();
}

std::string digits_of(std::string name) {
  std::erase_if(name, [](char c) { return c < '0' || c > '9'; });
  std::ranges::sort(name);
  return name;
}

// Whether the keys touch on a QWERTY keyboard, or both are vowels.
bool are_confused(char a, char b) {
  constexpr std::string_view kKeys = "qwertyuiopasdfghjkl zxcvbnm";
  constexpr std::string_view kVowels = "aeiou";
  constexpr int kRow = 10;
  if (kVowels.find(a) != std::string_view::npos && kVowels.find(b) != std::string_view::npos) return true;
  const auto [first, second] = std::minmax({kKeys.find(a), kKeys.find(b)});
  if (second == std::string_view::npos) return false;
  const size_t apart = second - first;
  return (apart == 1 && second % kRow != 0) || apart == kRow || (apart == kRow - 1 && first % kRow != 0);
}

// Short names lie close together, and one letter or digit is often all their meaning: `sin` and `asin`, `dp` and `tp`,
// `log` and `log2`. So the shorter a name is, the fewer kinds of edit count as a slip of the hand.
bool is_misspelling(const std::string& written, const std::string& name, size_t edits) {
  if (edits == 0) return true;
  if (digits_of(written) != digits_of(name)) return false;
  const size_t length = std::max(written.size(), name.size());
  if (edits > 1) return edits == 2 && length >= 8 && written[0] == name[0];
  if (length >= 6 || std::ranges::is_permutation(written, name)) return true;
  if (length < 3 || written[0] != name[0]) return false;
  if (written.size() != name.size()) return true;
  const auto [a, b] = std::ranges::mismatch(written, name);
  return are_confused(*a, *b);
}

}  // namespace

std::string apply_edits(std::string_view text, std::vector<Edit> edits) {
  std::ranges::stable_sort(edits, {}, &Edit::span);
  std::string edited;
  size_t done = 0;
  for (const Edit& edit : edits) {
    edited.append(text.substr(done, edit.span.begin - done)).append(edit.text);
    done = edit.span.end;
  }
  return edited.append(text.substr(done));
}

Diagnostic on_rank(int rank, Diagnostic diagnostic) {
  diagnostic.message.insert(0, "on rank " + std::to_string(rank) + ", ");
  diagnostic.rank = rank;
  return diagnostic;
}

void refuse(ErrorCode code, Span span, std::string message, std::string help) {
  throw Refusal(Diagnostic{code, std::move(message), span, std::move(help)});
}

void refuse_with_fix(ErrorCode code, Span span, std::string message, std::string help, std::string replacement) {
  throw Refusal(Diagnostic{code, std::move(message), span, std::move(help), "", {}, {{span, std::move(replacement)}}});
}

void fail(ErrorCode code, Span span, std::string message, std::string help) {
  throw Failure(Diagnostic{code, std::move(message), span, std::move(help)});
}

std::string nearest_name(std::string_view name, const std::vector<std::string>& candidates) {
  constexpr size_t kLongestCompared = 64;
  if (name.size() > kLongestCompared) return "";
  const std::string wanted = folded(name);
  std::set<std::string> nearest;
  size_t fewest = kLongestCompared;
  for (const std::string& candidate : candidates) {
    if (candidate.size() > kLongestCompared) continue;
    const std::string known = folded(candidate);
    const size_t edits = distance(wanted, known);
    if (edits > fewest || !is_misspelling(wanted, known, edits)) continue;
    if (std::exchange(fewest, edits) > edits) nearest.clear();
    nearest.insert(candidate);
  }
  // To choose among several would be a guess.
  return nearest.size() == 1 ? *nearest.begin() : "";
}

std::vector<std::string> closest_names(std::string_view name, const std::vector<std::string>& candidates,
                                       size_t count) {
  constexpr size_t kLongestCompared = 128;
  const std::string wanted = folded(name.substr(0, kLongestCompared));
  std::vector<std::pair<size_t, size_t>> ranked;  // a distance and a candidate
  ranked.reserve(candidates.size());
  for (size_t i = 0; i < candidates.size(); ++i)
    ranked.emplace_back(distance(wanted, folded(std::string_view(candidates[i]).substr(0, kLongestCompared))), i);
  std::ranges::sort(ranked);
  std::vector<std::string> closest(std::min(count, ranked.size()));
  for (size_t i = 0; i < closest.size(); ++i) closest[i] = candidates[ranked[i].second];
  return closest;
}

std::string join_words(const std::vector<std::string>& words, std::string_view last) {
  if (words.size() <= 1) return words.empty() ? "" : words.front();
  return fmt::format("{} {} {}", fmt::join(words.begin(), words.end() - 1, ", "), last, words.back());
}

}  // namespace spmdrun
