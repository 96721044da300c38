#include "support/diagnostic.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <numeric>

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
  std::string best;
  size_t best_distance = (wanted.size() + 1) / 3 + 1;
  for (const std::string& candidate : candidates) {
    if (candidate.size() > kLongestCompared) continue;
    const size_t edits = distance(wanted, folded(candidate));
    if (edits < best_distance) {
      best = candidate;
      best_distance = edits;
    }
  }
  return best;
}

std::string join_words(const std::vector<std::string>& words, std::string_view last) {
  if (words.size() <= 1) return words.empty() ? "" : words.front();
  return fmt::format("{} {} {}", fmt::join(words.begin(), words.end() - 1, ", "), last, words.back());
}

}  // namespace spmdrun
