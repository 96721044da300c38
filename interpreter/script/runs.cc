#include "interpreter/script/runs.h"

#include <fmt/core.h>
#include <sysexits.h>

#include <csignal>
#include <cstring>

#include "interpreter/report/plain_text.h"
#include "interpreter/script/session.h"

namespace spmdrun::script {
namespace {

constexpr const char* kShrink =
    "check a smaller model on less data: fewer layers, a narrower width and shorter sequences show the same mistakes. "
    "Arguments after -- go to the script";

Diagnostic early_use(const ProcessRecording& process, const Ending& ending, SourceMap& sources) {
  const Call& call = process.calls.at(ending.call);
  Diagnostic error{.code = ErrorCode::kMissingWait,
                   .message = fmt::format("a tensor of this {} is used before the call has been waited for", call.name),
                   .span = sources.span(process, call.site),
                   .help = call.is_message()
                               ? "keep the handle that this call returns, and call its wait() before that use"
                               : "keep the handle that this call returns and call its wait() before that use, or "
                                 "leave out async_op=True",
                   .why = "this call may still be reading and writing its tensors"};
  error.causes.push_back({sources.span(process, ending.site), "the tensor is used here"});
  return error;
}

[[noreturn]] void throw_ending(const ProcessRecording& process, const Ending& ending, int rank, SourceMap& sources) {
  const Span span = sources.span(process, ending.site);
  switch (ending.kind) {
    case Ending::kEarlyUse:
      throw Refusal(early_use(process, ending, sources));
    case Ending::kTooManyBytes:
      refuse(
          ErrorCode::kTooBig, span,
          fmt::format("the script's tensors take more than the {} that a recording may have, in f64 and over all ranks",
                      bytes_text(static_cast<double>(kMaxRecordedBytes))),
          kShrink);
    case Ending::kTooManyEvents:
      refuse(ErrorCode::kTooBig, span,
             fmt::format("the script takes more than the {} operations that a rank's recording may have",
                         kMaxRecordedEvents),
             kShrink);
    case Ending::kOutOfMemory:
      fail(ErrorCode::kOutOfMemory, span, fmt::format("rank {} ran out of memory", rank), kShrink);
    case Ending::kDied:
      if (ending.status == EX_IOERR) {
        fail(ErrorCode::kUnwritableFile, {}, "the recording could not be written to the temporary folder",
             "free some space there, or set TMPDIR to another folder");
      }
      if (ending.status < 0) {
        throw Failure(Diagnostic{
            .code = ErrorCode::kLostRank,
            .message = fmt::format("rank {} was ended by a signal: {}", rank, strsignal(-ending.status)),
            .help = ending.status == -SIGKILL ? std::string("if the machine ran out of memory, ") + kShrink : "",
            .traceback = process.last_output()});
      }
      throw Refusal(Diagnostic{
          .code = ErrorCode::kScriptError,
          .message =
              fmt::format("the process of rank {} exited with status {} before the script ended", rank, ending.status),
          .traceback = process.last_output()});
    default:
      break;
  }
  const bool exited = ending.kind == Ending::kExited;
  throw Refusal(Diagnostic{.code = ErrorCode::kScriptError,
                           .message = fmt::format("on rank {}, the script raised {}", rank, ending.message),
                           .span = span,
                           .help = exited ? "if the script needs arguments, give them after --" : "",
                           .traceback = exited ? process.last_output() : ending.traceback});
}

[[noreturn]] void fail_in_time(const std::vector<ProcessRecording>& processes, const CallReplay& replay,
                               SourceMap& sources, Seconds timeout) {
  Diagnostic error{ErrorCode::kTimeout, fmt::format("the script did not end within {:g} s", timeout.count())};
  error.help = "check a smaller model, or raise --timeout";
  for (int rank = 0; rank < std::ssize(processes); ++rank) {
    const ProcessRecording& process = processes[rank];
    if (replay.has_ended(rank) || process.call_events.empty()) continue;
    error.causes.push_back({sources.span(process, process.call_events.back().site),
                            fmt::format(fmt::runtime(replay.is_blocked(rank) ? "rank {} waits for its peers here"
                                                                             : "rank {} made its last call here"),
                                        rank)});
  }
  throw Failure(std::move(error));
}

}  // namespace

std::vector<Match> follow(std::vector<ProcessRecording>& processes, SourceMap& sources, Seconds timeout,
                          const std::function<void()>& require_alive) {
  // After an error the other ranks get a moment, so that the report does not depend on which was quickest.
  constexpr Seconds kGrace(2);
  constexpr Seconds kMaxImport(600);  // this is not the script's time
  CallReplay replay(processes, sources);
  const auto first_error = [&]() -> std::optional<int> {
    for (int rank = 0; rank < std::ssize(processes); ++rank) {
      const Ending ending = processes[rank].ending.value_or(Ending());
      if (ending.is_error() && (replay.has_ended(rank) || ending.status == -SIGKILL)) return rank;
    }
    return std::nullopt;
  };
  const auto have_all_settled = [&] {
    require_alive();
    for (ProcessRecording& process : processes) process.read_more();
    replay.advance();
    bool all = true;
    for (int rank = 0; rank < std::ssize(processes); ++rank) all &= replay.is_blocked(rank) || replay.has_ended(rank);
    return all;
  };
  const Backoff backoff{.max_sleep = std::chrono::milliseconds(20)};
  const auto has_started = [&] { return have_all_settled() || first_error() || !processes[0].torch_version.empty(); };
  if (!poll_until(deadline_after(kMaxImport), has_started, backoff))
    fail(ErrorCode::kTimeout, {}, fmt::format("Python did not import PyTorch within {:g} s", kMaxImport.count()));
  if (!poll_until(
          deadline_after(timeout), [&] { return have_all_settled() || first_error(); }, backoff))
    fail_in_time(processes, replay, sources, timeout);
  poll_until(deadline_after(kGrace), have_all_settled, backoff);
  if (const std::optional<int> rank = first_error())
    throw_ending(processes[*rank], processes[*rank].ending.value_or(Ending()), *rank, sources);
  replay.require_no_hang();
  for (int rank = 0; rank < std::ssize(processes); ++rank) {
    ProcessRecording& process = processes[rank];
    if (!process.ending) process.ask_to_stop();
    if (!poll_until(
            deadline_after(timeout), [&] { return have_all_settled() && process.ending; }, backoff))
      fail_in_time(processes, replay, sources, timeout);
    if (const Ending ending = process.ending.value_or(Ending()); ending.is_error())
      throw_ending(process, ending, rank, sources);
  }
  return replay.matches();
}

}  // namespace spmdrun::script
