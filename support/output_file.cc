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
#include <filesystem>
#include <functional>
#include <tuple>

#include "support/diagnostic.h"

namespace spmdrun {
namespace {

namespace fs = std::filesystem;

constexpr int kMaxLinks = 40;
constexpr int kMaxDraftNames = 100;

// Static, so that a signal handler on any thread may read it.
std::array<char, PATH_MAX> draft_path;
std::atomic<bool> draft_exists = false;

// Writing through a link changes what it points to, and keeps the link.
fs::path target_of(fs::path path) {
  std::error_code ignored;
  for (int i = 0; i < kMaxLinks && fs::is_symlink(path, ignored); ++i) {
    path = path.parent_path() / fs::read_symlink(path, ignored);
  }
  return path;
}

// The standard stream that goes to this file, as with /dev/stdout, or -1. Replacing the file would cut the stream off.
int stream_to(const struct stat& file) {
  for (const int descriptor : {STDOUT_FILENO, STDERR_FILENO}) {
    struct stat stream = {};
    if (fstat(descriptor, &stream) == 0 && stream.st_dev == file.st_dev && stream.st_ino == file.st_ino)
      return descriptor;
  }
  return -1;
}

// Calls `use` with a new file beside `target`, and removes that file unless `use` has renamed it. Gives errno, or 0.
int with_draft(const fs::path& target, const std::function<int(int descriptor)>& use) {
  for (int i = 0; i < kMaxDraftNames; ++i) {
    const fs::path path = target.parent_path() / fmt::format(".spmdrun-{}-{}", getpid(), i);
    std::snprintf(draft_path.data(), draft_path.size(), "%s", path.c_str());
    draft_exists = true;
    const int descriptor = open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    draft_exists = descriptor >= 0;
    if (descriptor < 0 && errno == EEXIST) continue;
    if (descriptor < 0) return errno;
    const int error = use(descriptor);
    close(descriptor);
    abandon_unfinished_file();
    return error;
  }
  return EEXIST;
}

int replace_file(const fs::path& target, std::string_view bytes) {
  return with_draft(target, [&](int descriptor) {
    struct stat old = {};
    if (stat(target.c_str(), &old) == 0) {
      // Only root may give a file away, and anyone else's draft is rightly their own.
      std::ignore = fchown(descriptor, old.st_uid, old.st_gid);
      fchmod(descriptor, old.st_mode & 0777);
    }
    if (const int error = write_all(descriptor, bytes); error != 0) return error;
    if (fsync(descriptor) != 0 || rename(draft_path.data(), target.c_str()) != 0) return errno;
    draft_exists = false;
    return 0;
  });
}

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
  return with_draft(target_of(path), [](int /*descriptor*/) { return 0; });
}

}  // namespace

bool is_same_file(const std::string& a, const std::string& b) {
  std::error_code ignored;
  if (fs::exists(a, ignored) && fs::exists(b, ignored))
    return fs::is_regular_file(a, ignored) && fs::equivalent(a, b, ignored);
  return fs::path(a).filename() == fs::path(b).filename() &&
         fs::equivalent(fs::path(a).replace_filename("."), fs::path(b).replace_filename("."), ignored);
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
    error = replace_file(target_of(path), bytes);
  }
  if (error == 0) return;
  fail(ErrorCode::kUnwritableFile, {}, fmt::format("could not write {}: {}", path, std::strerror(error)),
       "free some disk space, or write somewhere else");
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
