// Standard output and standard error, progress, and signals.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <string_view>
#include <thread>

#include "interpreter/report/plain_text.h"

namespace spmdrun {

// Ctrl-C and its like then end the process at once, leaving no half-written file, and a closed pipe does not end it.
void install_signal_handlers();

// Any thread may call it.
class Console {
 public:
  enum Stream : uint8_t { kOut = 1, kError = 2 };

  ~Console() { end_progress(); }

  // Its width is COLUMNS if that is from 20 to 100,000, else the terminal's, else 80.
  static TextStyle style(Stream stream);
  // Whole lines for people, which cannot start a command in a CI log.
  void write(Stream stream, std::string_view text);
  // For annotations and file formats, which have escapes of their own.
  void write_verbatim(Stream stream, std::string_view text);
  // The errno of a write to standard output that failed, or 0. A reader that has left, such as `head`, is no failure.
  int output_error() const { return output_error_; }

  // Keeps a line on a terminal up to date, from two seconds after the first call. `phase` must outlive the console.
  void progress(const char* phase, double done);
  void end_progress();

 private:
  void draw_progress_until_ended();

  std::mutex mutex_;
  std::condition_variable ended_changed_;
  const char* phase_ = nullptr;
  double done_ = 0;
  bool ended_ = false;
  std::atomic<int> output_error_ = 0;
  std::jthread drawer_;  // last, so that it is joined before the rest is destroyed
};

}  // namespace spmdrun
