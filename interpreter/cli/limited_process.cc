#include "interpreter/cli/limited_process.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <fstream>
#include <system_error>
#include <utility>

#include "support/output_file.h"

namespace spmdrun {
namespace {

// An exception must not unwind into the copy of the parent's stack.
[[noreturn]] void work_in_child(const std::function<std::string()>& work, pid_t parent, int output) noexcept {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  _exit(getppid() == parent && write_all(output, work()) == 0 ? 0 : 1);
}

}  // namespace

LimitedProcess::LimitedProcess(const std::function<std::string()>& work, ProcessLimits limits) : limits_(limits) {
  // A caller that ignores this signal would pass that on, and then no child could be waited for.
  std::signal(SIGCHLD, SIG_DFL);
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) throw std::system_error(errno, std::generic_category(), "pipe");
  const pid_t parent = getpid();
  child_ = fork();
  const int error = errno;
  if (child_ == 0) work_in_child(work, parent, ends[1]);
  close(ends[1]);
  if (child_ < 0) {
    close(ends[0]);
    throw std::system_error(error, std::generic_category(), "fork");
  }
  pipe_ = ends[0];
  fcntl(pipe_, F_SETFL, O_NONBLOCK);
}

LimitedProcess::~LimitedProcess() {
  close(pipe_);
  if (child_ < 0) return;
  kill(child_, SIGKILL);
  waitpid(child_, nullptr, 0);
}

// A limit on the address space would not do: threads and BLAS reserve far more than they use.
double LimitedProcess::resident_bytes() const {
  double mapped_pages = 0;
  double resident_pages = 0;
  std::ifstream("/proc/" + std::to_string(child_) + "/statm") >> mapped_pages >> resident_pages;
  return resident_pages * static_cast<double>(sysconf(_SC_PAGESIZE));
}

void LimitedProcess::read_output() {
  std::array<char, 65536> block{};
  for (ssize_t count = 0; (count = read(pipe_, block.data(), block.size())) > 0;)
    result_.output.append(block.data(), count);
}

std::optional<ProcessResult> LimitedProcess::poll() {
  rusage usage = {};
  const bool has_ended = wait4(child_, &result_.status, WNOHANG, &usage) == child_;
  read_output();
  result_.taken = Deadline::clock::now() - start_;
  if (!has_ended) {
    if (result_.ending != ProcessResult::kFinished) return std::nullopt;
    if (result_.taken > limits_.time) result_.ending = ProcessResult::kOutOfTime;
    if (resident_bytes() > limits_.resident_bytes) result_.ending = ProcessResult::kOutOfMemory;
    if (result_.ending != ProcessResult::kFinished) kill(child_, SIGKILL);
    return std::nullopt;
  }
  child_ = -1;
  if (result_.ending == ProcessResult::kFinished && result_.status != 0) result_.ending = ProcessResult::kCrashed;
  // A peak between two polls counts too, so that the result does not depend on when they fall.
  if (static_cast<double>(usage.ru_maxrss) * 1024 > limits_.resident_bytes)
    result_.ending = ProcessResult::kOutOfMemory;
  return std::move(result_);
}

}  // namespace spmdrun
