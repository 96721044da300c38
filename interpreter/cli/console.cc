#include "interpreter/cli/console.h"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <csignal>
#include <cstdlib>

#include "interpreter/api/spmdrun.h"
#include "interpreter/report/explain/explanations.h"
#include "interpreter/report/log_commands.h"
#include "support/output_file.h"

namespace spmdrun {
namespace {

constexpr std::chrono::milliseconds kQuietTime{2000};
constexpr std::chrono::milliseconds kRedrawTime{200};
constexpr int kDefaultWidth = 80;
constexpr int kLeastWidth = 20;
constexpr int kGreatestWidth = 100'000;
constexpr int kBarWidth = 20;
constexpr std::string_view kEraseLine = "\r\x1b[K";

std::atomic<bool> progress_is_drawn = false;

void erase_progress() {
  if (progress_is_drawn.exchange(false)) write_all(STDERR_FILENO, kEraseLine);
}

void end_at_once(int signal_number) {
  abandon_unfinished_file();
  erase_progress();
  end_script_processes();
  std::signal(signal_number, SIG_DFL);
  std::raise(signal_number);
}

bool is_terminal(int descriptor) {
  const char* kind = std::getenv("TERM");
  return isatty(descriptor) != 0 && (kind == nullptr || std::string_view(kind) != "dumb");
}

// COLUMNS if it is a sensible number, else the terminal's width, else the default.
int width_of(int descriptor) {
  const char* variable = std::getenv("COLUMNS");
  const std::string_view columns = variable == nullptr ? "" : variable;
  int width = 0;
  const char* end = columns.data() + columns.size();
  if (std::from_chars(columns.data(), end, width).ptr == end && width >= kLeastWidth && width <= kGreatestWidth)
    return width;
  winsize size = {};
  if (ioctl(descriptor, TIOCGWINSZ, &size) != 0 || size.ws_col == 0) return kDefaultWidth;
  return std::max<int>(size.ws_col, kLeastWidth);
}

}  // namespace

void install_signal_handlers() {
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  for (const int signal_number : {SIGINT, SIGTERM, SIGHUP}) {
    // A signal that nohup or the shell has ignored stays ignored.
    if (std::signal(signal_number, end_at_once) == SIG_IGN) std::signal(signal_number, SIG_IGN);
  }
}

TextStyle Console::style(Stream stream) {
  TextStyle style;
  const char* no_colour = std::getenv("NO_COLOR");
  style.colour = is_terminal(stream) && (no_colour == nullptr || *no_colour == '\0');
  style.width = width_of(stream);
  style.has_example = [](ErrorCode code) { return !explanation_of(code).wrong.empty(); };
  return style;
}

void Console::write(Stream stream, std::string_view text) { write_verbatim(stream, text_for_logs(text)); }

void Console::write_verbatim(Stream stream, std::string_view text) {
  const std::lock_guard lock(mutex_);
  erase_progress();
  const int error = write_all(stream, text);
  if (stream == kOut && error != 0 && error != EPIPE) output_error_ = error;
}

void Console::progress(const char* phase, double done) {
  const std::lock_guard lock(mutex_);
  if (phase_ == nullptr && !ended_ && is_terminal(kError))
    drawer_ = std::jthread([this] { draw_progress_until_ended(); });
  phase_ = phase;
  done_ = done > 0 ? std::min(done, 1.0) : 0;
}

void Console::end_progress() {
  const std::lock_guard lock(mutex_);
  ended_ = true;
  erase_progress();
  ended_changed_.notify_all();
}

void Console::draw_progress_until_ended() {
  const auto start = std::chrono::steady_clock::now();
  std::unique_lock lock(mutex_);
  for (auto pause = kQuietTime; !ended_changed_.wait_for(lock, pause, [this] { return ended_; }); pause = kRedrawTime) {
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    const std::string bar(static_cast<size_t>(done_ * kBarWidth), '#');
    progress_is_drawn = true;
    const std::string line =
        fmt::format("[{:<{}}] {:3.0f}% {}, {:.0f} s", bar, kBarWidth, 100 * done_, phase_, elapsed.count());
    // A line that the terminal wraps could not be erased.
    write_all(kError, std::string(kEraseLine) + clipped(line, width_of(kError) - 1));
  }
}

}  // namespace spmdrun
