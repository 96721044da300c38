#include "tests/interpreter/cli/process.h"

#include <pty.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <csignal>
#include <stdexcept>
#include <utility>

namespace spmdrun::testing {
namespace {

// Bazel starts a test in the folder that has the executable.
std::string script(const Scratch& scratch, const std::string& command) {
  return "set -o pipefail; export PATH=$PWD:$PATH TERM=xterm; unset NO_COLOR GITHUB_ACTIONS; cd '" + scratch.folder() +
         "'; " + command;
}

[[noreturn]] void become_shell(const std::string& script) {
  std::signal(SIGINT, SIG_DFL);
  std::signal(SIGPIPE, SIG_DFL);
  execl("/bin/bash", "bash", "-c", script.c_str(), nullptr);
  _exit(127);
}

int status_of(pid_t process) {
  int status = 0;
  if (process < 0 || waitpid(process, &status, 0) != process) throw std::runtime_error("cannot start bash");
  return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

}  // namespace

Ended shell(const Scratch& scratch, const std::string& command) {
  const Scratch streams;
  const std::string text =
      script(scratch, "exec </dev/null >'" + streams.path("out") + "' 2>'" + streams.path("error") + "'; " + command);
  const pid_t process = fork();
  if (process == 0) become_shell(text);
  const int status = status_of(process);
  return {status, streams.read("out"), streams.read("error")};
}

OnTerminal::OnTerminal(const Scratch& scratch, const std::string& command) {
  const std::string text = script(scratch, command);
  process_ = forkpty(&terminal_, nullptr, nullptr, nullptr);
  if (process_ == 0) become_shell(text);
  if (process_ < 0) throw std::runtime_error("cannot open a terminal");
}

OnTerminal::~OnTerminal() {
  if (process_ > 0) {
    kill(process_, SIGKILL);
    waitpid(process_, nullptr, 0);
  }
  close(terminal_);
}

bool OnTerminal::read_more() {
  std::array<char, PIPE_BUF> buffer = {};
  const ssize_t size = read(terminal_, buffer.data(), buffer.size());
  if (size > 0) screen_.append(buffer.data(), size);
  return size > 0;
}

bool OnTerminal::wait_for(const std::string& text) {
  while (screen_.find(text) == std::string::npos) {
    if (!read_more()) return false;
  }
  return true;
}

void OnTerminal::press_control_c() const {
  if (write(terminal_, "\x03", 1) != 1) throw std::runtime_error("cannot type on the terminal");
}

Ended OnTerminal::finish() {
  while (read_more()) {
  }
  return {status_of(std::exchange(process_, -1)), screen_};
}

}  // namespace spmdrun::testing
