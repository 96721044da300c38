#include <doctest/doctest.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>

#include "interpreter/api/free_memory.h"
#include "support/diagnostic.h"
#include "support/output_file.h"
#include "tests/common/scratch.h"

namespace spmdrun::testing {
namespace {

using Names = std::vector<std::string>;

TEST_CASE("a file is replaced whole, keeping its mode and the link to it") {
  const Scratch scratch;
  REQUIRE(chmod(scratch.write("real", "a long old text").c_str(), 0600) == 0);
  REQUIRE(symlink("real", scratch.path("link").c_str()) == 0);
  write_whole(scratch.path("link"), "new");
  CHECK(scratch.read("real") == "new");
  struct stat file = {};
  REQUIRE(lstat(scratch.path("real").c_str(), &file) == 0);
  CHECK((file.st_mode & 0777) == 0600);
  CHECK(scratch.names() == Names{"link", "real"});
}

TEST_CASE("a write that runs out of room leaves the old file, and nothing else") {
  const Scratch scratch;
  const std::string path = scratch.write("report", "old");
  rlimit usual = {};
  REQUIRE(getrlimit(RLIMIT_FSIZE, &usual) == 0);
  const rlimit small = {1 << 16, usual.rlim_max};
  std::signal(SIGXFSZ, SIG_IGN);
  REQUIRE(setrlimit(RLIMIT_FSIZE, &small) == 0);
  CHECK_THROWS_AS(write_whole(path, std::string(1 << 17, 'x')), Failure);
  REQUIRE(setrlimit(RLIMIT_FSIZE, &usual) == 0);
  CHECK(scratch.read("report") == "old");
  CHECK(scratch.names() == Names{"report"});
}

TEST_CASE("a path is tried without leaving a trace") {
  const Scratch scratch;
  const std::string file = scratch.write("file", "kept");
  require_writable(file, "--json");
  require_writable(scratch.path("new"), "--json");
  for (const std::string& path : {scratch.folder(), scratch.path("no/folder"), file + "/below", scratch.path("new/"),
                                  scratch.path(std::string(300, 'n'))}) {
    CAPTURE(path);
    CHECK_THROWS_AS(require_writable(path, "--json"), Refusal);
  }
  CHECK(scratch.read("file") == "kept");
  CHECK(scratch.names() == Names{"file"});
}

TEST_CASE("two names of one file are recognised") {
  const Scratch scratch;
  REQUIRE(link(scratch.write("a", "").c_str(), scratch.path("b").c_str()) == 0);
  CHECK(is_same_file(scratch.path("a"), scratch.path("b")));
  CHECK(is_same_file(scratch.path("new"), scratch.path("./new")));
  CHECK_FALSE(is_same_file(scratch.path("a"), scratch.write("c", "")));
  CHECK_FALSE(is_same_file(scratch.path("new"), scratch.path("newer")));
}

TEST_CASE("free memory is the least that the machine and any cgroup above the process allow") {
  const Scratch root;
  root.write("proc/meminfo", "MemTotal: 9000 kB\nMemFree: 1 kB\nMemAvailable:    8000 kB\n");
  CHECK(free_memory(root.folder()).bytes == 8000 * 1024);

  SUBCASE("version 2, with the limit on a parent") {
    root.write("proc/self/cgroup", "0::/job/step\n");
    root.write("sys/fs/cgroup/job/step/memory.max", "max\n");
    root.write("sys/fs/cgroup/job/memory.max", "5000\n");
    root.write("sys/fs/cgroup/job/memory.current", "3000\n");
    root.write("sys/fs/cgroup/job/memory.stat", "anon 7\ninactive_file 400\nactive_file 100\n");
    CHECK(free_memory(root.folder()).bytes == 2500);
    CHECK(free_memory(root.folder()).limit.find("cgroup") != std::string::npos);
  }
  SUBCASE("version 1, in a container that sees its own group at the top") {
    root.write("proc/self/cgroup", "5:cpu,cpuacct:/other\n4:memory:/docker/abc\n");
    root.write("sys/fs/cgroup/memory/memory.limit_in_bytes", "4096\n");
    root.write("sys/fs/cgroup/memory/memory.usage_in_bytes", "96\n");
    CHECK(free_memory(root.folder()).bytes == 4000);
  }
}

}  // namespace
}  // namespace spmdrun::testing
