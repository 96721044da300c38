#include "interpreter/script/session.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <cstring>
#include <fstream>

#include "interpreter/script/python_package.h"
#include "support/diagnostic.h"
#include "support/output_file.h"

namespace spmdrun::script {
namespace {

// The package comes first on the path, so that a script's marks are those of this recorder. The working directory,
// which -c puts there, is not on a script's path.
constexpr const char* kBootstrap =
    "import sys\n"
    "if sys.version_info < (3, 10): sys.exit('spmdrun needs Python 3.10 or later')\n"
    "sys.path = [sys.argv[1]] + [entry for entry in sys.path if entry]\n"
    "from spmdrun.torch._recorder.supervisor import main\n"
    "main()";
// Each rank takes one core and no GPU, and sets iterate in one order in all processes.
constexpr std::array<std::string_view, 7> kEnvironment = {
    "CUDA_VISIBLE_DEVICES=", "OMP_NUM_THREADS=1", "MKL_NUM_THREADS=1",    "OPENBLAS_NUM_THREADS=1",
    "TORCHDYNAMO_DISABLE=1", "PYTHONHASHSEED=0",  "GLOO_SOCKET_IFNAME=lo"};

std::atomic<pid_t> open_supervisor = 0;
std::atomic<int> open_requests = -1;

[[noreturn]] void fail_system_call(std::string_view what) {
  fail(ErrorCode::kSystemError, {}, fmt::format("could not {}: {}", what, std::strerror(errno)));
}

std::vector<char*> pointers_to(std::vector<std::string>& words) {
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  return pointers;
}

std::vector<std::string> python_environment() {
  std::vector<std::string> variables(kEnvironment.begin(), kEnvironment.end());
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const auto is_set = [&](std::string_view own) {
      return std::string_view(*entry).starts_with(own.substr(0, own.find('=') + 1));
    };
    if (std::ranges::none_of(kEnvironment, is_set)) variables.emplace_back(*entry);
  }
  return variables;
}

}  // namespace

std::string source_of(const std::string& script) {
  std::string source = script;
  if (script.ends_with(".spmdrun-function")) std::getline(std::ifstream(script), source);
  return source;
}

Session::Session(Launch launch) : launch_(std::move(launch)) {
  std::string name = std::filesystem::absolute(std::filesystem::temp_directory_path()) / "spmdrun-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) fail_system_call("make a temporary folder");
  folder_ = name;
  try {
    for (const PythonFile& file : python_package()) {
      std::filesystem::create_directories((folder_ / file.path).parent_path());
      std::ofstream copy(folder_ / file.path);
      if (!(copy << file.text << std::flush)) fail_system_call("write to " + name);
    }
    spawn();
  } catch (...) {
    clean_up();
    throw;
  }
}

void Session::spawn() {
  // Unlike a pipe, a socket can be written to without SIGPIPE.
  std::array<int, 2> ends = {};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) fail_system_call("connect to Python");
  requests_ = ends[0];
  log_ = open((folder_ / "log").c_str(), O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, ends[1], STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&files, log_, STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&files, log_, STDERR_FILENO);
  // In a session of its own, the supervisor does not get the terminal's Ctrl-C, and so lives to clean up.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
  std::vector<std::string> words = {launch_.python, "-u",    "-c",
                                    kBootstrap,     folder_, std::to_string(launch_.scripts.size() + 1)};
  for (const std::string& script : launch_.scripts) words.insert(words.end(), {script, source_of(script)});
  words.insert(words.end(), {launch_.reference, source_of(launch_.reference)});
  words.insert(words.end(), launch_.arguments.begin(), launch_.arguments.end());
  std::vector<std::string> variables = python_environment();
  const int error = posix_spawnp(&supervisor_, launch_.python.c_str(), &files, &attributes, pointers_to(words).data(),
                                 pointers_to(variables).data());
  posix_spawn_file_actions_destroy(&files);
  posix_spawnattr_destroy(&attributes);
  close(ends[1]);
  if (error != 0) {
    supervisor_ = 0;
    fail(ErrorCode::kBackendUnavailable, {},
         fmt::format("could not start {}: {}", launch_.python, std::strerror(error)),
         "give --python the path of a Python that has PyTorch");
  }
  open_requests = requests_;
  open_supervisor = supervisor_;
}

Session::~Session() { clean_up(); }

void Session::clean_up() {
  open_requests = -1;
  close(requests_);
  while (supervisor_ != 0 && waitpid(supervisor_, nullptr, 0) < 0 && errno == EINTR) {
  }
  open_supervisor = 0;
  close(log_);
  std::error_code ignored;
  std::filesystem::remove_all(folder_, ignored);
}

std::vector<ProcessRecording> Session::start(size_t script, Side side, int ranks) {
  if (side == kRanks) {
    std::error_code ignored;  // the last run's processes may still be writing
    std::filesystem::remove_all(folder_ / std::to_string(runs_), ignored);
    std::filesystem::create_directory(folder_ / std::to_string(++runs_), ignored);
  }
  const int processes = side == kRanks ? ranks : 1;
  const std::string request =
      fmt::format("{} {} {} {} {} {} {} {}\n", runs_, script, ranks, side == kRanks ? 0 : 1, launch_.steps,
                  kFurtherSteps, kMaxRecordedBytes / processes, kMaxRecordedEvents);
  // If Python has ended, require_alive() says why.
  send(requests_, request.data(), request.size(), MSG_NOSIGNAL);
  std::vector<ProcessRecording> recordings;
  recordings.reserve(processes);
  for (int rank = 0; rank < processes; ++rank) {
    recordings.emplace_back(folder_ / std::to_string(runs_) /
                            fmt::format("{}.{}", side == kRanks ? "ranks" : "reference", rank));
  }
  return recordings;
}

void Session::require_alive() {
  if (supervisor_ != 0 && waitpid(supervisor_, nullptr, WNOHANG) == 0) return;
  open_supervisor = supervisor_ = 0;
  throw Failure(Diagnostic{.code = ErrorCode::kBackendUnavailable,
                           .message = fmt::format("{} could not run PyTorch", launch_.python),
                           .help = "give --python the path of a Python that has PyTorch with torch.distributed",
                           .traceback = tail_of(fmt::format("/proc/self/fd/{}", log_))});
}

void end_open_session() {
  if (const int requests = open_requests.exchange(-1); requests >= 0) shutdown(requests, SHUT_RDWR);
  if (const pid_t supervisor = open_supervisor.exchange(0); supervisor != 0) waitpid(supervisor, nullptr, 0);
}

}  // namespace spmdrun::script
