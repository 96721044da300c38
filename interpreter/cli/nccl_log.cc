#include "interpreter/cli/nccl_log.h"

#include <fcntl.h>
#include <poll.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <string>
#include <thread>

namespace spmdrun {
namespace {

std::array<int, 2> relay_pipe{};
std::mutex relay_mutex;

void empty_relay() {
  const std::lock_guard lock(relay_mutex);
  std::array<char, 4096> text{};
  for (ssize_t size = 0; (size = read(relay_pipe[0], text.data(), text.size())) > 0;) {
    std::fwrite(text.data(), 1, static_cast<size_t>(size), stderr);
  }
}

// Returns the path of a pipe whose contents go on to standard error.
std::string start_relay() {
  if (pipe2(relay_pipe.data(), O_CLOEXEC | O_NONBLOCK) != 0) return "/dev/null";
  std::thread([] {
    for (pollfd waiting{relay_pipe[0], POLLIN, 0};; poll(&waiting, 1, -1)) empty_relay();
  }).detach();
  std::atexit(empty_relay);
  return "/dev/fd/" + std::to_string(relay_pipe[1]);
}

// NCCL opens its log anew for writing, which would empty a file, and fails on a socket.
bool can_reopen_standard_error() {
  struct stat status {};
  return fstat(STDERR_FILENO, &status) == 0 && (S_ISFIFO(status.st_mode) || S_ISCHR(status.st_mode));
}

}  // namespace

void send_nccl_log_to_standard_error() {
  const char* level = std::getenv("NCCL_DEBUG");
  if (level == nullptr) return;
  // At this level NCCL ignores its log file.
  if (strcasecmp(level, "VERSION") == 0) setenv("NCCL_DEBUG", "WARN", 1);
  if (std::getenv("NCCL_DEBUG_FILE") != nullptr) return;
  setenv("NCCL_DEBUG_FILE", can_reopen_standard_error() ? "/dev/stderr" : start_relay().c_str(), 1);
}

}  // namespace spmdrun
