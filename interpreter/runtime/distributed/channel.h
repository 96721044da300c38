#pragma once

#include <cstddef>
#include <optional>
#include <string>

namespace spmdrun {

// Carries packets, in order, between rank 0 and each other process. It is apart from the ranks' exchanges, so it works
// while those are stuck. One thread at a time calls it. No call waits for a peer, and its errors are a Failure.
class Channel {
 public:
  static constexpr size_t kMaxPacketBytes = size_t{1} << 20;
  enum Closing { kAlone, kWithAllPeers };

  virtual ~Channel() = default;

  virtual void send(int to, const std::string& packet) = 0;
  // How many packets are still on their way there.
  virtual size_t in_flight(int to) = 0;
  virtual std::optional<std::string> receive(int from) = 0;
  // The last call. It may wait for the peers only if they are all closing.
  virtual void close(Closing closing) = 0;
};

}  // namespace spmdrun
