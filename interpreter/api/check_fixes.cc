// A refused program often has several errors, and the compiler stops looking at a value once it has refused it. So the
// edited program need not compile. Each of its errors is one of three kinds:
//   - it was there before, at the same place;
//   - it is new, and points at the edit. The fix then passes only if that error's own fix does, as when a value has to
//     be reduced along one axis and gathered along another;
//   - it is new, and elsewhere. The old error had hidden it, and a note tells of it.
#include "interpreter/api/check_fixes.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <set>
#include <utility>

#include "interpreter/frontend/syntax/text.h"
#include "support/poll.h"

namespace spmdrun {
namespace {

// A step may need a fix for each axis of each operand. The first few are tried however long they take.
constexpr size_t kMaxFixesInARow = 32;
constexpr size_t kUntimedFixesInARow = 3;

// Where a byte of the program is after the edits. One that is replaced goes to the start of its replacement.
uint32_t offset_after(const std::vector<Edit>& edits, uint32_t offset) {
  int64_t moved = offset;
  for (const auto& [span, text] : edits) {
    if (span.begin >= offset && span.end > offset) continue;
    moved += span.end <= offset ? std::ssize(text) - (span.end - span.begin) : -int64_t{offset - span.begin};
  }
  return static_cast<uint32_t>(moved);
}

bool fixes_the_program(const Diagnostic& error) {
  return !error.fix.empty() && std::ranges::all_of(error.fix, [](const Edit& edit) { return edit.span.source == 0; });
}

// The program before and after the fix of one of its errors.
class FixTrial {
 public:
  FixTrial(const Compiled& before, const Diagnostic& fixed, const Compiled& after)
      : before_(before), fixed_(fixed), after_(after) {}

  // The first of the errors that the edit may have caused, or null.
  const Diagnostic* own_error() const {
    return first_new([&](const Diagnostic& error) {
      // Reading the text comes before all else, so its errors hide the others, and the others say nothing about it.
      if (before_.mesh.has_value() != after_.mesh.has_value()) return before_.mesh.has_value();
      return is_again(fixed_, error) || points_at_edit(error);
    });
  }

  const Diagnostic* any_new_error() const {
    return first_new([](const Diagnostic&) { return true; });
  }

 private:
  const Diagnostic* first_new(const std::function<bool(const Diagnostic&)>& counts) const {
    if (!after_.error) return nullptr;
    for (const Diagnostic& error : after_.error->diagnostics) {
      const auto is_other = [&](const Diagnostic& old) { return &old != &fixed_ && is_again(old, error); };
      if (std::ranges::none_of(before_.error.value().diagnostics, is_other) && counts(error)) return &error;
    }
    return nullptr;
  }

  bool is_again(const Diagnostic& old, const Diagnostic& error) const {
    const uint32_t begin = old.span.source == 0 ? offset_after(fixed_.fix, old.span.begin) : old.span.begin;
    return old.code == error.code && old.span.source == error.span.source && begin == error.span.begin;
  }

  bool overlaps_edit(Span span) const {
    return span.source == 0 && std::ranges::any_of(fixed_.fix, [&](const Edit& edit) {
             const size_t end = offset_after(fixed_.fix, edit.span.end);
             return span.begin < end && end - edit.text.size() < span.end;
           });
  }

  // The edit is only the name of a function, and such an error stands at one of its arguments.
  bool does_not_suit_new_callee(const Diagnostic& error) const {
    return fixed_.code == ErrorCode::kUnknownFunction && error.code == ErrorCode::kBadArgument &&
           error.span.source == 0 && after_.sources.line_number(error.span) == before_.sources.line_number(fixed_.span);
  }

  bool points_at_edit(const Diagnostic& error) const {
    // A loop or a call that holds the error itself would hold every edit near it too.
    const auto leads_to_edit = [&](const Label& cause) {
      return !cause.span.contains(error.span) && overlaps_edit(cause.span);
    };
    return overlaps_edit(error.span) || does_not_suit_new_callee(error) ||
           std::ranges::any_of(error.causes, leads_to_edit);
  }

  const Compiled& before_;
  const Diagnostic& fixed_;
  const Compiled& after_;
};

// Through a fault of the machine, which says nothing about a fix.
bool has_failed(const Compiled& compiled) { return compiled.error && compiled.error->verdict != Verdict::kRefused; }

Compiled compile_with_fix(const Compiled& compiled, const Diagnostic& error, const CompileText& compile) {
  return compile(apply_edits(compiled.sources.text(0), error.fix));
}

// Whether the fix of `error`, and those of the errors that it brings, end in an edit that brings none. There is no
// answer if time runs out.
std::optional<bool> fixes_come_to_an_end(Compiled compiled, const Diagnostic* error, const CompileText& compile,
                                         Deadline deadline) {
  std::set<size_t> seen;  // hashes of the texts, since one fix may undo another
  while (error != nullptr) {
    if (!fixes_the_program(*error)) return false;
    const bool is_new = seen.insert(std::hash<std::string>()(compiled.sources.text(0))).second;
    if (!is_new || seen.size() == kMaxFixesInARow) return false;
    if (seen.size() > kUntimedFixesInARow && Deadline::clock::now() >= deadline) return std::nullopt;
    Compiled edited = compile_with_fix(compiled, *error, compile);
    if (has_failed(edited)) return std::nullopt;
    error = FixTrial(compiled, *error, edited).own_error();
    compiled = std::move(edited);  // which keeps its errors where they are in memory
  }
  return true;
}

// Reducing p in all_reduce(relu(p)) leaves the outer call nothing to sum. This gives one edit that makes both changes.
std::optional<Edit> with_collective_dropped(const Diagnostic& error, const Diagnostic& next) {
  if (next.code != ErrorCode::kSumsReplicas || error.fix.size() != 1 || next.fix.size() != 1) return std::nullopt;
  const Edit& inner = error.fix[0];
  Edit outer = next.fix[0];
  const Span written = {0, inner.span.begin, static_cast<uint32_t>(inner.span.begin + inner.text.size())};
  if (!outer.span.contains(written) || outer.span == written) return std::nullopt;
  outer.span.end = outer.span.end - written.end + inner.span.end;
  return outer;
}

void check_fix(const Compiled& compiled, Diagnostic& error, const CompileText& compile, Deadline deadline) {
  Compiled edited = compile_with_fix(compiled, error, compile);
  if (has_failed(edited)) return;
  const FixTrial trial(compiled, error, edited);
  const Diagnostic* own = trial.own_error();
  const Diagnostic* next = own != nullptr ? own : trial.any_new_error();
  const std::string message = next != nullptr ? next->message : "";
  if (own != nullptr && own->code == ErrorCode::kNotAllowed) {
    error.help = fmt::format(
        "the usual fix needs a step that is not allowed here, so check whether an earlier step gave a value the wrong "
        "placement, or write this step in another way; {}",
        own->help);
    error.fix.clear();
    return;
  }
  if (const std::optional<Edit> both = own != nullptr ? with_collective_dropped(error, *own) : std::nullopt) {
    error.fix = {*both};
    return check_fix(compiled, error, compile, deadline);
  }
  const std::optional<bool> passes = fixes_come_to_an_end(std::move(edited), own, compile, deadline);
  if (!passes) return;
  if (*passes) {
    error.fix_check = FixCheck::kCompiles;
    if (next != nullptr) error.causes.push_back({{}, "after the fix, the program has another error: " + message});
    return;
  }
  error.causes.push_back({{},
                          fmt::format("after the edit `{}`, the program is still refused: {}",
                                      syntax::excerpt(error.fix[0].text), message)});
  error.help.insert(0, "this edit does not compile as written, so treat it only as a hint: ");
  error.fix.clear();
}

}  // namespace

void check_fixes(Compiled& compiled, const CompileText& compile, double seconds) {
  if (!compiled.error) return;
  const Deadline deadline = deadline_after(Seconds(seconds));
  for (Diagnostic& error : compiled.error->diagnostics) {
    if (!fixes_the_program(error)) continue;
    check_fix(compiled, error, compile, deadline);
    if (Deadline::clock::now() >= deadline) return;
  }
}

}  // namespace spmdrun
