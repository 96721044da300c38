#include "support/output_file.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstring>

#include "support/diagnostic.h"

namespace spmdrun {
namespace {

constexpr int kMaxLinks = 40;
constexpr int kMaxDraftNames = 100;

// Static, so that a signal handler on any thread may read it.
std::array<char, PATH_MAX> draft_path;
std::atomic<bool> draft_exists = false;

// With its slash, or empty.
std::string folder_of(const std::string& path) { return path.substr(0, path.rfind('/') + 1); }

// Writing through a link changes what it points to, and keeps the link.
std::string target_of(std::string path) {
  std::array<char, PATH_MAX> link = {};
  for (int i = 0; i < kMaxLinks; ++i) {
    const ssize_t size = readlink(path.c_str(), link.data(), link.size());
    if (size <= 0) break;
    path = link[0] == '/' ? "" : folder_of(path);
    path.append(link.data(), size);
  }
  return path;
}

bool same_inode(const struct stat& a, const struct stat& b) { return a.st_dev == b.st_dev && a.st_ino == b.st_ino; }

// The standard stream that goes to this file, as with /dev/stdout, or -1. Replacing the file would cut the stream off.
int stream_to(const struct stat& file) {
  for (const int descriptor : {STDOUT_FILENO, STDERR_FILENO}) {
    struct stat stream = {};
    if (fstat(descriptor, &stream) == 0 && same_inode(stream, file)) return descriptor;
  }
  return -1;
}

// A new file beside `target`, which is removed unless it takes the target's place. Errors are errno.
class Draft {
 public:
  explicit Draft(const std::string& target) : target_(target) {
    for (int i = 0; i < kMaxDraftNames && error_ == EEXIST; ++i) {
      const std::string path = fmt::format("{}.spmdrun-{}-{}", folder_of(target), getpid(), i);
      std::snprintf(draft_path.data(), draft_path.size(), "%s", path.c_str());
      draft_exists = true;
      descriptor_ = open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
      error_ = descriptor_ < 0 ? errno : 0;
      draft_exists = error_ == 0;
    }
  }
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft() {
    if (descriptor_ >= 0) close(descriptor_);
    abandon_unfinished_file();
  }

  int error() const { return error_; }

  int replace_target(std::string_view bytes) const {
    if (error_ != 0) return error_;
    struct stat old = {};
    if (stat(target_.c_str(), &old) == 0) fchmod(descriptor_, old.st_mode & 0777);
    if (const int error = write_all(descriptor_, bytes); error != 0) return error;
    if (fsync(descriptor_) != 0 || rename(draft_path.data(), target_.c_str()) != 0) return errno;
    draft_exists = false;
    return 0;
  }

 private:
  std::string target_;
  int descriptor_ = -1;
  int error_ = EEXIST;
};

int write_in_place(const std::string& path, std::string_view bytes) {
  const int descriptor = open(path.c_str(), O_WRONLY | O_CLOEXEC);
  if (descriptor < 0) return errno;
  const int error = write_all(descriptor, bytes);
  close(descriptor);
  return error;
}

int obstacle_to_writing(const std::string& path) {
  struct stat file = {};
  if (stat(path.c_str(), &file) == 0) {
    if (S_ISDIR(file.st_mode)) return EISDIR;
    if (stream_to(file) >= 0) return 0;
    if (access(path.c_str(), W_OK) != 0) return errno;
    if (!S_ISREG(file.st_mode)) return 0;
  } else if (errno != ENOENT) {
    return errno;
  }
  return Draft(target_of(path)).error();
}

}  // namespace

bool is_same_file(const std::string& a, const std::string& b) {
  struct stat first = {};
  struct stat second = {};
  if (stat(a.c_str(), &first) == 0 && stat(b.c_str(), &second) == 0) {
    return S_ISREG(first.st_mode) && same_inode(first, second);
  }
  return a.substr(folder_of(a).size()) == b.substr(folder_of(b).size()) &&
         stat((folder_of(a) + ".").c_str(), &first) == 0 && stat((folder_of(b) + ".").c_str(), &second) == 0 &&
         same_inode(first, second);
}

void require_writable(const std::string& path, std::string_view option) {
  const int error = obstacle_to_writing(path);
  if (error == 0) return;
  refuse(ErrorCode::kUnwritableFile, {},
         fmt::format("{} cannot write {}: {}", option, path,
                     error == ENOENT ? "its folder does not exist" : std::strerror(error)),
         error == ENOENT ? "make the folder first" : "give the name of a file that you may write");
}

void write_whole(const std::string& path, std::string_view bytes) {
  struct stat file = {};
  const bool exists = stat(path.c_str(), &file) == 0;
  int error = 0;
  if (exists && stream_to(file) >= 0) {
    error = write_all(stream_to(file), bytes);
  } else if (exists && !S_ISREG(file.st_mode)) {
    error = write_in_place(path, bytes);
  } else {
    error = Draft(target_of(path)).replace_target(bytes);
  }
  if (error == 0) return;
  fail(ErrorCode::kUnwritableFile, {}, fmt::format("could not write {}: {}", path, std::strerror(error)),
       "make room, or write somewhere else");
}

int write_all(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(descriptor, bytes.data(), bytes.size());
    if (written >= 0) {
      bytes.remove_prefix(written);
    } else if (errno == EAGAIN) {
      pollfd until_writable = {descriptor, POLLOUT, 0};
      poll(&until_writable, 1, -1);
    } else if (errno != EINTR) {
      return errno;
    }
  }
  return 0;
}

void abandon_unfinished_file() {
  if (draft_exists) unlink(draft_path.data());
  draft_exists = false;
}

}  // namespace spmdrun
