#include "interpreter/runtime/distributed/rendezvous.h"

#include <fmt/core.h>
#include <sys/random.h>
#include <sys/stat.h>

#include <cstdio>
#include <map>
#include <utility>
#include <vector>

#include "interpreter/runtime/distributed/shared_folder.h"
#include "support/diagnostic.h"

namespace spmdrun::cluster {
namespace {

constexpr std::string_view kHeading = "spmdrun rendezvous\n";
constexpr size_t kWordLength = 12;
constexpr size_t kMaxRanksNamed = 8;
constexpr const char* kShareIt =
    "every process needs the same --rendezvous FILE, on a file system that all hosts share";
constexpr const char* kOwnFile =
    "give each job a file of its own. If this is one job, its nodes were started as worlds of their own: give every "
    "torchrun the same --nnodes and --rdzv-endpoint";

std::string random_word() {
  uint64_t bits = Clock::now().time_since_epoch().count();
  if (getrandom(&bits, sizeof bits, 0) < 0) fail(ErrorCode::kSystemError, {}, "the system gave no random number");
  return fmt::format("{:016x}", bits).substr(16 - kWordLength);
}

// Each packet is a file, which its reader removes.
class FileChannel : public Channel {
 public:
  FileChannel(SharedFolder folder, int rank) : folder_(std::move(folder)), rank_(rank) {}
  FileChannel(const FileChannel&) = delete;
  FileChannel& operator=(const FileChannel&) = delete;
  ~FileChannel() override {
    if (rank_ == 0) folder_.remove_all();
  }

  void send(int to, const std::string& packet) override { folder_.write(name(rank_, to, links_[to].sent++), packet); }

  size_t backlog(int to) override {
    Link& link = links_[to];
    while (link.taken < link.sent && !folder_.has(name(rank_, to, link.taken))) ++link.taken;
    return link.sent - link.taken;
  }

  std::optional<std::string> receive(int from) override {
    const std::string next = name(from, rank_, links_[from].received);
    std::optional<std::string> packet = folder_.read(next, kLargestPacket);
    if (!packet) return packet;
    folder_.remove(next);
    ++links_[from].received;
    return packet;
  }

  // The others wait for rank 0 to clear up, since a launcher may kill it as soon as one of them exits.
  void close(bool /*all_are_closing*/) override {
    if (rank_ == 0) return folder_.remove_all();
    wait_until(after(Seconds(1)), [&] { return !folder_.has("."); });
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
  Rendezvous(const std::string& file, const Launcher& launcher, Clock::time_point deadline)
      : path_(file),
        slash_(file.rfind('/')),
        place_(slash_ == std::string::npos ? "." : file.substr(0, slash_ + 1)),
        file_(file.substr(slash_ + 1)),
        launcher_(launcher),
        deadline_(deadline) {}

  std::unique_ptr<Channel> host() {
    read_invitation();
    SharedFolder folder = folder_of(word_);
    auto channel = std::make_unique<FileChannel>(folder, 0);
    try {
      folder.make();
      place_.write(file_, std::string(kHeading) + word_ + "\n");
    } catch (Failure& failure) {
      refuse(ErrorCode::kUnwritableFile, {}, failure.diagnostics.front().message, kShareIt);
    }
    std::map<int, std::string> guests;
    try {
      wait_until(deadline_, [&] { return count_guests(folder, guests) == launcher_.size - 1; });
    } catch (const Refusal&) {
      withdraw_invitation();
      throw;
    }
    withdraw_invitation();
    require_all(guests);
    for (const auto& [rank, word] : guests) folder.write("welcome-" + word, "");
    return channel;
  }

  std::unique_ptr<Channel> visit() {
    std::string visited;
    std::optional<SharedFolder> folder;
    const bool is_welcome = wait_until(deadline_, [&] {
      if (folder && folder->has("welcome-" + word_)) return true;
      const std::string invitation = read_invitation();
      if (invitation.empty() || invitation == visited) return false;
      folder = folder_of(invitation);
      try {
        folder->write(fmt::format("hello-{}-{}-{}", launcher_.rank, launcher_.size, word_), "");
        visited = invitation;
      } catch (const Failure&) {
        // A dead job's folder, or one that this host does not see yet.
      }
      return false;
    });
    if (!is_welcome)
      fail(ErrorCode::kLostRank, {}, fmt::format("rank 0 had not answered at {} when the time ran out", path_),
           kShareIt);
    return std::make_unique<FileChannel>(*folder, launcher_.rank);
  }

 private:
  SharedFolder folder_of(const std::string& word) const { return SharedFolder(path_ + "." + word); }

  // The word of the rank 0 that wrote the file last, or "".
  std::string read_invitation() {
    struct stat status = {};
    const bool is_odd = file_.empty() || (stat(path_.c_str(), &status) == 0 && !S_ISREG(status.st_mode));
    const std::string text = is_odd ? "" : place_.read(file_, kHeading.size() + kWordLength).value_or("");
    if (is_odd || (!text.empty() && !text.starts_with(kHeading))) {
      refuse(ErrorCode::kUnwritableFile, {},
             fmt::format("--rendezvous would replace {}, which is not a rendezvous file", path_),
             "name a file that does not exist yet");
    }
    const std::string word = text.empty() ? "" : text.substr(kHeading.size());
    return word.find_first_not_of("0123456789abcdef") == std::string::npos ? word : "";
  }

  void withdraw_invitation() {
    if (read_invitation() == word_) place_.remove(file_);
  }

  int count_guests(const SharedFolder& folder, std::map<int, std::string>& guests) {
    for (const std::string& name : folder.names()) {
      int rank = 0;
      int size = 0;
      if (std::sscanf(name.c_str(), "hello-%9d-%9d-", &rank, &size) != 2) continue;
      const std::string word = name.substr(name.rfind('-') + 1);
      if (size != launcher_.size || rank < 1 || rank >= size) {
        refuse(ErrorCode::kWrongLaunch, {},
               fmt::format("{}, but rank {} of {} came to {}", launcher_.account(), rank, size, path_), kOwnFile);
      }
      if (guests.try_emplace(rank, word).first->second != word) {
        refuse(ErrorCode::kWrongLaunch, {}, fmt::format("two processes came to {} as rank {} of {}", path_, rank, size),
               kOwnFile);
      }
    }
    const int count = static_cast<int>(guests.size());
    if (count < launcher_.size - 1 && read_invitation() != word_) {
      refuse(ErrorCode::kWrongLaunch, {},
             fmt::format("two processes came to {} as rank 0 of {}", path_, launcher_.size), kOwnFile);
    }
    return count;
  }

  void require_all(const std::map<int, std::string>& guests) const {
    std::vector<std::string> missing;
    for (int rank = 1; rank < launcher_.size; ++rank) {
      if (!guests.contains(rank)) missing.push_back(std::to_string(rank));
    }
    if (missing.empty()) return;
    if (const size_t count = missing.size(); count > kMaxRanksNamed + 1) {
      missing.resize(kMaxRanksNamed);
      missing.push_back(fmt::format("{} more", count - kMaxRanksNamed));
    }
    fail(ErrorCode::kLostRank, {},
         fmt::format("rank{} {} of {} had not come to {} when the time ran out", missing.size() == 1 ? "" : "s",
                     join_words(missing, "and"), launcher_.size, path_),
         kShareIt);
  }

  const std::string& path_;
  size_t slash_;
  SharedFolder place_;
  std::string file_;
  const Launcher& launcher_;
  Clock::time_point deadline_;
  std::string word_ = random_word();
};

}  // namespace

std::unique_ptr<Channel> meet_at(const std::string& file, const Launcher& launcher, Clock::time_point deadline) {
  Rendezvous rendezvous(file, launcher, deadline);
  return launcher.rank == 0 ? rendezvous.host() : rendezvous.visit();
}

}  // namespace spmdrun::cluster
