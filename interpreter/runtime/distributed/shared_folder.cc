#include "interpreter/runtime/distributed/shared_folder.h"

#include <dirent.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>

#include "support/diagnostic.h"

namespace spmdrun::distributed {
namespace {

using File = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

[[noreturn]] void fail_to(const char* verb, const std::string& path, int error) {
  fail(ErrorCode::kSystemError, {},
       fmt::format("cannot {} {} for the rendezvous: {}", verb, path, std::strerror(error)),
       "put --rendezvous on a shared file system that has room for the outputs");
}

}  // namespace

void SharedFolder::make() const {
  if (mkdir(path_.c_str(), S_IRWXU) != 0) fail_to("make", path_, errno);
}

void SharedFolder::write(const std::string& name, std::string_view bytes) const {
  std::string draft = path_of(".draft-XXXXXX");
  const int descriptor = mkstemp(draft.data());
  if (descriptor < 0) fail_to("write", path_of(name), errno);
  for (ssize_t written = 0; !bytes.empty() && (written = ::write(descriptor, bytes.data(), bytes.size())) > 0;) {
    bytes.remove_prefix(written);
  }
  if (close(descriptor) == 0 && bytes.empty() && std::rename(draft.c_str(), path_of(name).c_str()) == 0) return;
  const int error = errno;
  unlink(draft.c_str());
  fail_to("write", path_of(name), error);
}

// NFS remembers that a file was missing until its folder is opened again.
void SharedFolder::refresh() {
  if (Deadline::clock::now() < next_refresh_) return;
  next_refresh_ = deadline_after(Seconds(0.01));
  if (DIR* folder = opendir(path_.c_str())) closedir(folder);
}

std::optional<std::string> SharedFolder::read(const std::string& name, size_t max_bytes) {
  refresh();
  const File file(std::fopen(path_of(name).c_str(), "rbe"), std::fclose);
  if (!file && (errno == ENOENT || errno == ESTALE)) return std::nullopt;
  struct stat status = {};
  if (!file || fstat(fileno(file.get()), &status) != 0) fail_to("read", path_of(name), errno);
  std::string bytes(std::min<size_t>(status.st_size, max_bytes), '\0');
  if (std::fread(bytes.data(), 1, bytes.size(), file.get()) != bytes.size()) fail_to("read", path_of(name), errno);
  return bytes;
}

bool SharedFolder::has(const std::string& name) {
  refresh();
  return access(path_of(name).c_str(), F_OK) == 0;
}

std::vector<std::string> SharedFolder::names() const {
  std::vector<std::string> names;
  const std::unique_ptr<DIR, int (*)(DIR*)> folder(opendir(path_.c_str()), closedir);
  while (const dirent* entry = folder ? readdir(folder.get()) : nullptr) names.emplace_back(entry->d_name);
  return names;
}

void SharedFolder::remove(const std::string& name) const { unlink(path_of(name).c_str()); }

void SharedFolder::remove_all() const {
  // Another process may still be adding a file.
  for (int attempt = 0; attempt < 3; ++attempt) {
    for (const std::string& name : names()) remove(name);
    if (rmdir(path_.c_str()) == 0 || errno == ENOENT) return;
  }
}

}  // namespace spmdrun::distributed
