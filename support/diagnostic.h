#pragma once

#include <exception>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "support/error_code.h"
#include "support/source.h"

namespace spmdrun {

struct Label {
  enum Kind : uint8_t {
    kNote,
    kCallStack,  // a call or an iteration that the error itself is inside
    kViaCall,    // a call that an operand came through
  };
  Span span;
  std::string text;
  Kind kind = kNote;
};

// Replacing `span` by `text` carries out a remedy.
struct Edit {
  Span span;
  std::string text;
};

// `text` with the edits made. Their spans are in `text` and do not overlap. Insertions at one place keep their order.
std::string apply_edits(std::string_view text, std::vector<Edit> edits);

// What has been shown about the program that a fix gives.
enum class FixCheck : uint8_t {
  kNone,
  kCompiles,  // the error is gone when it is compiled
  kVerifies,  // it is verified, as docs/verification.md describes
};

// A rank that cannot get past a call.
struct StuckRank {
  int rank = 0;
  std::string call;  // "send", or "all_reduce over tp"
  Span span;
};

struct Diagnostic {
  enum Severity { kError, kWarning };

  ErrorCode code = ErrorCode::kInternalError;
  std::string message;  // what is wrong, in the user's words
  Span span;
  std::string help;           // the remedy
  std::string why;            // shown under the span
  std::vector<Label> causes;  // other places that led here
  std::vector<Edit> fix;      // the remedy, where it is mechanical
  Severity severity = kError;
  int rank = -1;  // the one rank that it happened on: see on_rank()
  FixCheck fix_check = FixCheck::kNone;
  // Of a mismatch: how the values on the way to it relate to one device's, in the order of execution.
  std::vector<Label> trail;
  // Of a hang: ranks that each wait for the next, and the last for the first. Of a long cycle, only the first ranks.
  std::vector<StuckRank> cycle;
  int cycle_length = 0;
  std::string traceback;  // of a script: Python's own lines, or the last that the script printed
};

// Says where it happened: the message then starts with "on rank 2, ".
Diagnostic on_rank(int rank, Diagnostic diagnostic);

class DiagnosedError : public std::exception {
 public:
  explicit DiagnosedError(Diagnostic diagnostic) { diagnostics.push_back(std::move(diagnostic)); }
  explicit DiagnosedError(std::vector<Diagnostic> several) : diagnostics(std::move(several)) {}
  const char* what() const noexcept override { return diagnostics.front().message.c_str(); }

  std::vector<Diagnostic> diagnostics;
};

// The program, its files or the command line are wrong: exit 2.
class Refusal : public DiagnosedError {
  using DiagnosedError::DiagnosedError;
};

// The system failed during the run: exit 3.
class Failure : public DiagnosedError {
  using DiagnosedError::DiagnosedError;
};

[[noreturn]] void refuse(ErrorCode code, Span span, std::string message, std::string help = "");
// The fix replaces `span` by `replacement`.
[[noreturn]] void refuse_with_fix(ErrorCode code, Span span, std::string message, std::string help,
                                  std::string replacement);
[[noreturn]] void fail(ErrorCode code, Span span, std::string message, std::string help = "");

// The candidate that `name` is most likely a misspelling of, or "" if none is near.
std::string nearest_name(std::string_view name, const std::vector<std::string>& candidates);
// The `count` candidates that the fewest edits make of `name`, however many that takes. The closest is first.
std::vector<std::string> closest_names(std::string_view name, const std::vector<std::string>& candidates, size_t count);
// "a, b or c", with `last` as "or".
std::string join_words(const std::vector<std::string>& words, std::string_view last);

}  // namespace spmdrun
