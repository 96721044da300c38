#include <deque>
#include <map>

#include "interpreter/backends/mpi/mpi_backend.h"
#include "support/poll.h"

namespace spmdrun::mpi {
namespace {

class MpiChannel : public Channel {
 public:
  explicit MpiChannel(Library& library) : library_(library) {}

  void send(int to, const std::string& packet) override {
    in_flight(to);  // frees the packets that have left
    Outgoing& outgoing = links_[to].outgoing.emplace_back(Outgoing{packet});
    const auto* data = reinterpret_cast<const std::byte*>(outgoing.packet.data());
    outgoing.request = library_.start(library_.world(), {LibraryCall::kSend, data, nullptr, std::ssize(packet), to});
  }

  size_t in_flight(int to) override {
    std::deque<Outgoing>& outgoing = links_[to].outgoing;
    while (!outgoing.empty() && (!outgoing.front().request || library_.is_done(*outgoing.front().request))) {
      outgoing.pop_front();
    }
    return outgoing.size();
  }

  // Each peer has a buffer of its own, so one that stops half-way through a packet holds up no other.
  std::optional<std::string> receive(int from) override {
    Link& link = links_[from];
    if (!link.buffer) link.buffer = std::make_unique_for_overwrite<std::byte[]>(kMaxPacketBytes);
    if (!link.incoming) {
      link.incoming =
          library_.start(library_.world(), {LibraryCall::kReceive, nullptr, link.buffer.get(), kMaxPacketBytes, from});
    }
    int bytes = 0;
    if (!library_.is_done(*link.incoming, &bytes)) return std::nullopt;
    link.incoming.reset();
    return std::string(reinterpret_cast<const char*>(link.buffer.get()), bytes);
  }

  // MPI_Finalize waits for every process, so a job that has lost one goes without.
  void close(Closing closing) override {
    if (closing == kAlone) return;
    for (const auto& entry : links_) {
      const std::optional<Request>& incoming = entry.second.incoming;
      poll_until(Deadline::max(), [&] { return in_flight(entry.first) == 0; });
      if (!incoming) continue;
      library_.cancel(*incoming);
      poll_until(Deadline::max(), [&] { return library_.is_done(*incoming); });
    }
    library_.finalize();
  }

 private:
  struct Outgoing {
    std::string packet;
    std::optional<Request> request;
  };
  struct Link {
    std::deque<Outgoing> outgoing;
    std::unique_ptr<std::byte[]> buffer;
    std::optional<Request> incoming;
  };

  Library& library_;
  std::map<int, Link> links_;
};

}  // namespace

std::unique_ptr<Channel> open_channel(Library& library) { return std::make_unique<MpiChannel>(library); }

}  // namespace spmdrun::mpi
