#include "interpreter/runtime/distributed/rendezvous.h"

#include <dirent.h>
#include <fmt/core.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <map>
#include <utility>
#include <vector>

#include "support/diagnostic.h"
#include "support/output_file.h"

namespace spmdrun::distributed {
namespace {

constexpr std::string_view kHeading = "spmdrun rendezvous\n";
constexpr size_t kNonceLength = 12;
constexpr size_t kMaxRanksNamed = 8;
constexpr const char* kSharedFileHelp =
    "every process needs the same --rendezvous FILE, on a file system that all hosts share";
constexpr const char* kOwnFileHelp =
    "give each job a file of its own. If this is one job, its nodes were started as separate jobs: give every torchrun "
    "the same --nnodes and --rdzv-endpoint";

std::string random_nonce() {
  uint64_t bits = 0;
  if (getrandom(&bits, sizeof bits, 0) < 0) fail(ErrorCode::kSystemError, {}, "the system gave no random number");
  return fmt::format("{:016x}", bits).substr(16 - kNonceLength);
}

// Small files in a folder that other hosts use too. Each appears whole. Errors are thrown as a Failure.
class SharedFolder {
 public:
  explicit SharedFolder(std::string path) : path_(std::move(path)) {}

  void make() const {
    if (mkdir(path_.c_str(), S_IRWXU) != 0) fail_to("make", path_, errno);
  }

  void write(const std::string& name, std::string_view bytes) const {
    std::string draft = path_of(".draft-XXXXXX");
    const int descriptor = mkstemp(draft.data());
    if (descriptor < 0) fail_to("write", path_of(name), errno);
    int error = write_all(descriptor, bytes);
    if (close(descriptor) != 0 || (error == 0 && std::rename(draft.c_str(), path_of(name).c_str()) != 0)) error = errno;
    if (error == 0) return;
    unlink(draft.c_str());
    fail_to("write", path_of(name), error);
  }

  // Its start, or nothing if there is no such file.
  std::optional<std::string> read(const std::string& name, size_t max_bytes) {
    refresh();
    const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path_of(name).c_str(), "rbe"), std::fclose);
    if (!file && (errno == ENOENT || errno == ESTALE)) return std::nullopt;
    struct stat status = {};
    if (!file || fstat(fileno(file.get()), &status) != 0) fail_to("read", path_of(name), errno);
    std::string bytes(std::min<size_t>(status.st_size, max_bytes), '\0');
    if (std::fread(bytes.data(), 1, bytes.size(), file.get()) != bytes.size()) fail_to("read", path_of(name), errno);
    return bytes;
  }

  bool has(const std::string& name) {
    refresh();
    return access(path_of(name).c_str(), F_OK) == 0;
  }

  std::vector<std::string> names() const {
    std::vector<std::string> names;
    const std::unique_ptr<DIR, int (*)(DIR*)> folder(opendir(path_.c_str()), closedir);
    while (const dirent* entry = folder ? readdir(folder.get()) : nullptr) names.emplace_back(entry->d_name);
    return names;
  }

  void remove(const std::string& name) const { unlink(path_of(name).c_str()); }

  // The folder too.
  void remove_all() const {
    // Another process may still be adding a file.
    for (int attempt = 0; attempt < 3; ++attempt) {
      for (const std::string& name : names()) remove(name);
      if (rmdir(path_.c_str()) == 0 || errno == ENOENT) return;
    }
  }

 private:
  [[noreturn]] static void fail_to(const char* verb, const std::string& path, int error) {
    fail(ErrorCode::kSystemError, {},
         fmt::format("cannot {} {} for the rendezvous: {}", verb, path, std::strerror(error)),
         "put --rendezvous on a shared file system that has space for the outputs");
  }

  std::string path_of(const std::string& name) const { return std::filesystem::path(path_) / name; }

  // NFS remembers that a file was missing until its folder is opened again.
  void refresh() {
    if (Deadline::clock::now() < next_refresh_) return;
    next_refresh_ = deadline_after(Seconds(0.01));
    if (DIR* folder = opendir(path_.c_str())) closedir(folder);
  }

  std::string path_;
  Deadline next_refresh_;
};

// Each packet is a file, which its reader removes.
class FileChannel : public Channel {
 public:
  FileChannel(SharedFolder folder, int rank) : folder_(std::move(folder)), rank_(rank) {}
  ~FileChannel() override {
    if (rank_ == 0) folder_.remove_all();
  }

  void send(int to, const std::string& packet) override { folder_.write(name(rank_, to, links_[to].sent++), packet); }

  size_t in_flight(int to) override {
    Link& link = links_[to];
    while (link.taken < link.sent && !folder_.has(name(rank_, to, link.taken))) ++link.taken;
    return link.sent - link.taken;
  }

  std::optional<std::string> receive(int from) override {
    const std::string next = name(from, rank_, links_[from].received);
    std::optional<std::string> packet = folder_.read(next, kMaxPacketBytes);
    if (!packet) return packet;
    folder_.remove(next);
    ++links_[from].received;
    return packet;
  }

  // The others wait for rank 0 to clear up, since a launcher may kill it as soon as one of them exits.
  void close(Closing /*closing*/) override {
    if (rank_ == 0) return folder_.remove_all();
    poll_until(deadline_after(Seconds(1)), [&] { return !folder_.has("."); });
  }

 private:
  struct Link {
    uint64_t sent = 0;
    uint64_t taken = 0;
    uint64_t received = 0;
  };

  static std::string name(int from, int to, uint64_t number) { return fmt::format("{}-{}-{}", from, to, number); }

  SharedFolder folder_;
  int rank_;
  std::map<int, Link> links_;
};

class Rendezvous {
 public:
  Rendezvous(const std::string& file, const Launcher& launcher, Deadline deadline)
      : path_(file), launcher_(launcher), deadline_(deadline) {}

  std::unique_ptr<Channel> accept() {
    read_leaders_nonce();
    SharedFolder folder = folder_of(nonce_);
    auto channel = std::make_unique<FileChannel>(folder, 0);
    try {
      folder.make();
      parent_.write(file_, std::string(kHeading) + nonce_ + "\n");
    } catch (Failure& failure) {
      refuse(ErrorCode::kUnwritableFile, {}, failure.diagnostics.front().message, kSharedFileHelp);
    }
    try {
      poll_until(deadline_, [&] { return have_all_joined(folder); });
    } catch (const Refusal&) {
      remove_own_file();
      throw;
    }
    remove_own_file();
    require_all_joined();
    for (const auto& [rank, nonce] : joined_) folder.write("welcome-" + nonce, "");
    return channel;
  }

  std::unique_ptr<Channel> connect() {
    std::string greeted;
    std::optional<SharedFolder> folder;
    const bool is_accepted = poll_until(deadline_, [&] {
      if (folder && folder->has("welcome-" + nonce_)) return true;
      const std::string leaders = read_leaders_nonce();
      if (leaders.empty() || leaders == greeted) return false;
      folder = folder_of(leaders);
      try {
        folder->write(fmt::format("hello-{}-{}-{}", launcher_.rank, launcher_.size, nonce_), "");
        greeted = leaders;
      } catch (const Failure&) {
        // A dead job's folder, or one that this host does not see yet.
      }
      return false;
    });
    if (is_accepted) return std::make_unique<FileChannel>(*folder, launcher_.rank);
    fail(ErrorCode::kLostRank, {}, fmt::format("rank 0 had not answered at {} when the time ran out", path_),
         kSharedFileHelp);
  }

 private:
  SharedFolder folder_of(const std::string& nonce) const { return SharedFolder(path_ + "." + nonce); }

  // The nonce of the rank 0 that wrote the file last, or "".
  std::string read_leaders_nonce() {
    struct stat status = {};
    const bool is_special = file_.empty() || (stat(path_.c_str(), &status) == 0 && !S_ISREG(status.st_mode));
    const std::string text = is_special ? "" : parent_.read(file_, kHeading.size() + kNonceLength).value_or("");
    if (is_special || (!text.empty() && !text.starts_with(kHeading))) {
      refuse(ErrorCode::kUnwritableFile, {},
             fmt::format("--rendezvous would replace {}, which is not a rendezvous file", path_),
             "name a file that does not exist yet");
    }
    const std::string nonce = text.empty() ? "" : text.substr(kHeading.size());
    return nonce.find_first_not_of("0123456789abcdef") == std::string::npos ? nonce : "";
  }

  void remove_own_file() {
    if (read_leaders_nonce() == nonce_) parent_.remove(file_);
  }

  bool have_all_joined(const SharedFolder& folder) {
    for (const std::string& name : folder.names()) {
      int rank = 0;
      int size = 0;
      if (std::sscanf(name.c_str(), "hello-%9d-%9d-", &rank, &size) != 2) continue;
      const std::string nonce = name.substr(name.rfind('-') + 1);
      if (size != launcher_.size || rank < 1 || rank >= size) {
        refuse(ErrorCode::kWrongLaunch, {},
               fmt::format("{}, but rank {} of {} connected to {}", launcher_.account(), rank, size, path_),
               kOwnFileHelp);
      }
      if (joined_.try_emplace(rank, nonce).first->second != nonce) refuse_second_process(rank);
    }
    if (std::ssize(joined_) == launcher_.size - 1) return true;
    if (read_leaders_nonce() != nonce_) refuse_second_process(0);
    return false;
  }

  [[noreturn]] void refuse_second_process(int rank) const {
    refuse(ErrorCode::kWrongLaunch, {},
           fmt::format("two processes connected to {} as rank {} of {}", path_, rank, launcher_.size), kOwnFileHelp);
  }

  void require_all_joined() const {
    std::vector<std::string> missing;
    for (int rank = 1; rank < launcher_.size; ++rank) {
      if (!joined_.contains(rank)) missing.push_back(std::to_string(rank));
    }
    if (missing.empty()) return;
    if (const size_t count = missing.size(); count > kMaxRanksNamed + 1) {
      missing.resize(kMaxRanksNamed);
      missing.push_back(fmt::format("{} more", count - kMaxRanksNamed));
    }
    fail(ErrorCode::kLostRank, {},
         fmt::format("rank{} {} of {} had not connected to {} when the time ran out", missing.size() == 1 ? "" : "s",
                     join_words(missing, "and"), launcher_.size, path_),
         kSharedFileHelp);
  }

  const std::string& path_;
  std::string file_ = std::filesystem::path(path_).filename();
  SharedFolder parent_{file_ == path_ ? "." : std::filesystem::path(path_).remove_filename().string()};
  const Launcher& launcher_;
  Deadline deadline_;
  std::string nonce_ = random_nonce();
  std::map<int, std::string> joined_;  // on rank 0: the others' nonces, by rank
};

}  // namespace

std::unique_ptr<Channel> open_rendezvous(const std::string& file, const Launcher& launcher, Deadline deadline) {
  Rendezvous rendezvous(file, launcher, deadline);
  return launcher.rank == 0 ? rendezvous.accept() : rendezvous.connect();
}

}  // namespace spmdrun::distributed
