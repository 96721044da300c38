#include "interpreter/backends/mpi/mpi_channel.h"

#include <cstring>
#include <deque>
#include <map>
#include <utility>

#include "interpreter/runtime/distributed/waiting.h"

namespace spmdrun::mpi {
namespace {

// A packet starts with its length, since the families disagree about where a status has that.
using Length = uint32_t;
constexpr size_t kBufferBytes = sizeof(Length) + Channel::kLargestPacket;

class MpiChannel : public Channel {
 public:
  explicit MpiChannel(Library& library) : library_(library), world_(library.world()) {}

  void send(int to, const std::string& packet) override {
    backlog(to);
    const auto length = static_cast<Length>(packet.size());
    Outgoing& outgoing = links_[to].outgoing.emplace_back();
    outgoing.bytes.append(reinterpret_cast<const char*>(&length), sizeof length).append(packet);
    outgoing.request = library_.send(world_, outgoing.bytes.data(), static_cast<int>(outgoing.bytes.size()), to);
  }

  size_t backlog(int to) override {
    std::deque<Outgoing>& outgoing = links_[to].outgoing;
    while (!outgoing.empty() && (!outgoing.front().request || library_.is_done(*outgoing.front().request))) {
      outgoing.pop_front();
    }
    return outgoing.size();
  }

  // Each peer has a buffer of its own, so one that stops half-way through a packet holds up no other.
  std::optional<std::string> receive(int from) override {
    Link& link = links_[from];
    if (!link.buffer) link.buffer = std::make_unique_for_overwrite<char[]>(kBufferBytes);
    if (!link.incoming) link.incoming = library_.receive(world_, link.buffer.get(), kBufferBytes, from);
    if (!library_.is_done(*link.incoming)) return std::nullopt;
    link.incoming.reset();
    Length length = 0;
    std::memcpy(&length, link.buffer.get(), sizeof length);
    return std::string(link.buffer.get() + sizeof length, std::min<size_t>(length, kLargestPacket));
  }

  // MPI_Finalize waits for every process, so a job that has lost one goes without.
  void close(bool all_are_closing) override {
    if (!all_are_closing) return;
    for (const auto& entry : links_) {
      const std::optional<Request>& incoming = entry.second.incoming;
      cluster::wait_until(cluster::Clock::time_point::max(), [&] { return backlog(entry.first) == 0; });
      if (!incoming) continue;
      library_.cancel(*incoming);
      cluster::wait_until(cluster::Clock::time_point::max(), [&] { return library_.is_done(*incoming); });
    }
    library_.finalize();
  }

 private:
  struct Outgoing {
    std::string bytes;
    std::optional<Request> request;
  };
  struct Link {
    std::deque<Outgoing> outgoing;
    std::unique_ptr<char[]> buffer;
    std::optional<Request> incoming;
  };

  Library& library_;
  Communicator world_;
  std::map<int, Link> links_;
};

}  // namespace

std::unique_ptr<Channel> open_channel(Library& library) { return std::make_unique<MpiChannel>(library); }

}  // namespace spmdrun::mpi
