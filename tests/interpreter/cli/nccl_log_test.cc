// Where the real NCCL's log goes. It needs no GPU.
#include "interpreter/cli/nccl_log.h"

#include <doctest/doctest.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <string>

#include "interpreter/backends/cuda/nvidia_library.h"
#include "tests/common/scratch.h"

namespace spmdrun {
namespace {

using testing::Scratch;

constexpr const char* kWarning = "NCCL WARN";

// NCCL reads its settings once, so each warning needs a process of its own. Closes `error`.
void make_nccl_warn(int error, const std::string& log_file = "") {
  const Scratch scratch;
  const std::string output = scratch.write("output", "");
  std::fflush(nullptr);
  const pid_t child = fork();
  if (child == 0) {
    dup2(open(output.c_str(), O_WRONLY), STDOUT_FILENO);
    dup2(error, STDERR_FILENO);
    setenv("NCCL_DEBUG", "VERSION", 1);
    if (!log_file.empty()) setenv("NCCL_DEBUG_FILE", log_file.c_str(), 1);
    send_nccl_log_to_standard_error();
    const cuda::NvidiaLibrary nccl("libnccl.so.2", "SPMDRUN_NCCL", "");
    nccl.find<int(void*, int*)>("ncclCommCount")(nullptr, nullptr);
    std::exit(0);
  }
  close(error);
  int status = -1;
  REQUIRE(waitpid(child, &status, 0) == child);
  CHECK(status == 0);
  CHECK(scratch.read("output").empty());
}

TEST_CASE("the log is added to a file on standard error, which keeps what it had") {
  const Scratch scratch;
  make_nccl_warn(open(scratch.write("error", "earlier\n").c_str(), O_WRONLY | O_APPEND));
  CHECK(scratch.read("error").starts_with("earlier\n"));
  CHECK(scratch.read("error").find(kWarning) != std::string::npos);
}

TEST_CASE("the log reaches a pipe or a socket on standard error") {
  std::array<int, 2> ends{};
  SUBCASE("pipe") { REQUIRE(pipe(ends.data()) == 0); }
  SUBCASE("socket") { REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) == 0); }
  make_nccl_warn(ends[1]);
  std::string text(4096, '\0');
  CHECK(read(ends[0], text.data(), text.size()) > 0);
  CHECK(text.find(kWarning) != std::string::npos);
  close(ends[0]);
}

TEST_CASE("a log file that the user names is used") {
  const Scratch scratch;
  make_nccl_warn(open(scratch.write("error", "").c_str(), O_WRONLY), scratch.path("log"));
  CHECK(scratch.read("error").empty());
  CHECK(scratch.read("log").find(kWarning) != std::string::npos);
}

}  // namespace
}  // namespace spmdrun
