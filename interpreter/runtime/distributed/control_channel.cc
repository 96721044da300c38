#include "interpreter/runtime/distributed/control_channel.h"

#include <algorithm>
#include <utility>

#include "interpreter/runtime/distributed/serialization.h"

namespace spmdrun::distributed {
namespace {

// A packet is the message's kind, these flags, and then a part of its body.
constexpr char kFirstPart = 1;
constexpr char kLastPart = 2;
constexpr size_t kHeaderBytes = 2;

constexpr size_t kMaxPacketsInFlight = 4;
constexpr Seconds kBetweenRounds(0.025);
// A longer pause between rounds means that this process was suspended.
constexpr Seconds kSuspension(1);
constexpr Seconds kMaxBetweenHeartbeats(5);
constexpr int kHeartbeatsPerSilence = 10;

std::string packet_of(Message::Kind kind, int flags, std::string_view part) {
  return std::string{static_cast<char>(kind), static_cast<char>(flags)}.append(part);
}

}  // namespace

ControlChannel::ControlChannel(std::unique_ptr<Channel> channel, int rank, int size, Heartbeats heartbeats,
                               Watchdog& watchdog, Clock& clock)
    : channel_(std::move(channel)),
      heartbeats_(std::move(heartbeats)),
      watchdog_(watchdog),
      clock_(clock),
      inboxes_(rank == 0 ? size : 1, {.last_heard = clock.now(), .due = clock.after(heartbeats_.max_silence)}) {
  for (int peer = rank == 0 ? 1 : 0; peer < std::ssize(inboxes_); ++peer) peers_.push_back(peer);
  if (!peers_.empty()) timer_ = clock.repeat(kBetweenRounds, [this] { return run_heartbeat_round(); });
}

void ControlChannel::send(int to, Message::Kind kind, std::string_view body,
                          const std::function<void()>& while_waiting) {
  for (int flags = kFirstPart;; flags = 0) {
    const std::string_view part = body.substr(0, Channel::kMaxPacketBytes - kHeaderBytes);
    body.remove_prefix(part.size());
    const std::string packet = packet_of(kind, flags | (body.empty() ? kLastPart : 0), part);
    {
      const std::lock_guard lock(mutex_);
      channel_->send(to, packet);
    }
    if (body.empty()) return;
    if (!while_waiting) continue;
    clock_.wait_until(Deadline::max(), [&] {
      while_waiting();
      const std::lock_guard lock(mutex_);
      return channel_->in_flight(to) < kMaxPacketsInFlight;
    });
  }
}

void ControlChannel::send_progress(int to, Message::Kind kind) {
  channel_->send(to, packet_of(kind, kFirstPart | kLastPart, encode(heartbeats_.own_progress())));
}

void ControlChannel::accept_packet(int from, std::string_view packet) {
  if (packet.size() < kHeaderBytes || static_cast<uint8_t>(packet[0]) > Message::kPing) {
    throw std::runtime_error("its header is not spmdrun's");
  }
  const auto kind = static_cast<Message::Kind>(packet[0]);
  const char flags = packet[1];
  packet.remove_prefix(kHeaderBytes);

  Inbox& inbox = inboxes_[from];
  inbox.last_heard = clock_.now();
  inbox.due = clock_.after(heartbeats_.max_silence);
  if (kind == Message::kHeartbeat || kind == Message::kPing) {
    inbox.progress = decode<Progress>(std::string(packet));
    if (kind == Message::kPing && answers_pings_) send_progress(from, Message::kHeartbeat);
    return;
  }
  if ((flags & kFirstPart) != 0) inbox.partial_body.clear();  // the sender may have been interrupted
  inbox.partial_body += packet;
  if ((flags & kLastPart) == 0) return;
  inbox.messages.push_back({kind, std::exchange(inbox.partial_body, {})});
  if (kind != Message::kData) ++notices_;
  if (kind == Message::kExit) inbox.due = Deadline::max();
}

void ControlChannel::receive_packets(int from) {
  for (size_t packets = 0; packets < 4 * kMaxPacketsInFlight; ++packets) {
    const std::optional<std::string> packet = channel_->receive(from);
    if (!packet) return;
    accept_packet(from, *packet);
  }
}

std::optional<Message> ControlChannel::take(int from, std::optional<Message::Kind> only) {
  const std::lock_guard lock(mutex_);
  std::deque<Message>& messages = inboxes_[from].messages;
  if (messages.empty()) receive_packets(from);
  if (messages.empty() || (only && messages.front().kind != only)) return std::nullopt;
  if (messages.front().kind == Message::kExit) return messages.front();
  Message message = std::move(messages.front());
  messages.pop_front();
  if (message.kind != Message::kData) --notices_;
  return message;
}

std::optional<Message> ControlChannel::peek_notice(int from) {
  const std::lock_guard lock(mutex_);
  for (const Message& message : inboxes_[from].messages) {
    if (message.kind != Message::kData) return message;
  }
  return std::nullopt;
}

Progress ControlChannel::progress_of(int peer) {
  const std::lock_guard lock(mutex_);
  return inboxes_[peer].progress;
}

void ControlChannel::ping_all(Seconds time) {
  const std::lock_guard lock(mutex_);
  for (const int peer : peers_) {
    receive_packets(peer);
    inboxes_[peer].due = std::min(inboxes_[peer].due, clock_.after(time));
    send_progress(peer, Message::kPing);
  }
}

bool ControlChannel::run_heartbeat_round() try {
  const Seconds max_silence = heartbeats_.max_silence;
  watchdog_.feed(max_silence);
  const bool was_suspended = clock_.now() - last_round_ >= kSuspension;
  const bool sends_heartbeats = clock_.now() >= next_heartbeat_;
  if (sends_heartbeats) {
    next_heartbeat_ = clock_.after(std::min(max_silence / kHeartbeatsPerSilence, kMaxBetweenHeartbeats));
  }

  std::vector<Silence> silences;
  bool is_any_lost = false;
  for (const int peer : peers_) {
    const std::lock_guard lock(mutex_);
    Inbox& inbox = inboxes_[peer];
    if (was_suspended) inbox.due = std::max(inbox.due, clock_.after(kSuspension));  // the peer may be waking too
    receive_packets(peer);
    if (sends_heartbeats && channel_->in_flight(peer) < kMaxPacketsInFlight) send_progress(peer, Message::kHeartbeat);
    const Deadline now = clock_.now();
    // Ranks that were lost together are due within a few heartbeats of one another, and are named together.
    const bool is_nearly_due = now - inbox.last_heard > max_silence / 2;
    if (now > inbox.due || is_nearly_due) silences.push_back({peer, now - inbox.last_heard, inbox.progress});
    is_any_lost = is_any_lost || now > inbox.due;
  }
  if (is_any_lost && !watchdog_.has_alarm()) watchdog_.raise(heartbeats_.describe_loss(silences));
  last_round_ = clock_.now();
  return true;
} catch (const Failure& failure) {
  watchdog_.raise(failure.diagnostics.front());
  return false;
} catch (const std::bad_alloc&) {
  watchdog_.raise(
      {ErrorCode::kOutOfMemory, "the host has no memory for what another rank sent", {}, "use smaller outputs"});
  return false;
} catch (const std::exception& error) {
  watchdog_.raise({ErrorCode::kLostRank, std::string("a message from another rank is damaged: ") + error.what()});
  return false;
}

void ControlChannel::stop_heartbeats() {
  answers_pings_ = false;
  timer_.reset();
  watchdog_.feed(Seconds::max());
}

void ControlChannel::close(Channel::Closing closing, Seconds time) {
  if (!channel_) return;
  if (closing == Channel::kAlone) {
    clock_.wait_until(clock_.after(time), [&] {
      return std::ranges::all_of(peers_, [&](int peer) { return channel_->in_flight(peer) == 0; });
    });
  }
  channel_->close(closing);
}

}  // namespace spmdrun::distributed
