#include "interpreter/runtime/distributed/control_channel.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "interpreter/runtime/distributed/wire.h"

namespace spmdrun::cluster {
namespace {

// A packet is a tag, a kind, and then its part of the body.
constexpr char kBeat = 'b';
constexpr char kPing = 'r';
constexpr char kWhole = 'w';
constexpr char kFirst = 'f';
constexpr char kMiddle = 'm';
constexpr char kLast = 'l';
constexpr size_t kHeaderBytes = 2;

constexpr size_t kLongestBacklog = 4;
constexpr std::chrono::milliseconds kBetweenRounds(25);
constexpr std::chrono::seconds kSuspension(1);
constexpr Seconds kMaxBetweenBeats(5);
constexpr int kBeatsInASilence = 10;

}  // namespace

ControlChannel::ControlChannel(std::unique_ptr<Channel> channel, int rank, int size, Seconds longest_silence,
                               Watchdog& watchdog, Explain explain)
    : channel_(std::move(channel)),
      longest_silence_(longest_silence),
      watchdog_(watchdog),
      explain_(std::move(explain)),
      boxes_(rank == 0 ? size : 1) {
  for (int peer = rank == 0 ? 1 : 0; peer < static_cast<int>(boxes_.size()); ++peer) peers_.push_back(peer);
  for (Box& box : boxes_) {
    box.heard = Clock::now();
    box.due = after(longest_silence);
  }
  if (!peers_.empty()) thread_ = std::thread([this] { keep_in_touch(); });
}

void ControlChannel::send(int to, Message::Kind kind, std::string_view body,
                          const std::function<void()>& while_waiting) {
  for (bool is_first = true;; is_first = false) {
    const std::string_view part = body.substr(0, Channel::kLargestPacket - kHeaderBytes);
    body.remove_prefix(part.size());
    std::string packet = {body.empty() ? (is_first ? kWhole : kLast) : (is_first ? kFirst : kMiddle), kind};
    packet += part;
    {
      const std::lock_guard lock(mutex_);
      channel_->send(to, packet);
    }
    if (body.empty()) return;
    wait_until(Clock::time_point::max(), [&] {
      if (!while_waiting) return true;
      while_waiting();
      const std::lock_guard lock(mutex_);
      return channel_->backlog(to) < kLongestBacklog;
    });
  }
}

void ControlChannel::send_beat(int to, char tag) {
  channel_->send(to, std::string{tag, Message::kData} + wire::encode(own_progress()));
}

void ControlChannel::file(int from, const std::string& packet) {
  Box& box = boxes_[from];
  box.heard = Clock::now();
  box.due = after(longest_silence_);
  const char tag = packet.at(0);
  const auto kind = static_cast<Message::Kind>(packet.at(1));
  const std::string_view part = std::string_view(packet).substr(kHeaderBytes);
  if (tag == kBeat || tag == kPing) {
    box.progress = wire::decode<Progress>(part);
    if (tag == kPing && !is_silent_) send_beat(from, kBeat);
    return;
  }
  if (tag == kWhole || tag == kFirst) box.unfinished.clear();  // its sender may have been interrupted
  box.unfinished += part;
  if (tag == kFirst || tag == kMiddle) return;
  box.letters.push_back({kind, std::exchange(box.unfinished, {})});
  if (kind != Message::kData) ++news_;
  if (kind == Message::kExit) box.due = Clock::time_point::max();
}

void ControlChannel::collect(int from) {
  for (size_t packets = 0; packets < 4 * kLongestBacklog; ++packets) {
    const std::optional<std::string> packet = channel_->receive(from);
    if (!packet) return;
    file(from, *packet);
  }
}

std::optional<Message> ControlChannel::take(int from) {
  const std::lock_guard lock(mutex_);
  std::deque<Message>& letters = boxes_[from].letters;
  if (letters.empty()) collect(from);
  if (letters.empty()) return std::nullopt;
  if (letters.front().kind == Message::kExit) return letters.front();
  Message received = std::move(letters.front());
  letters.pop_front();
  if (received.kind != Message::kData) --news_;
  return received;
}

std::optional<std::string> ControlChannel::take_data(int from) {
  const std::lock_guard lock(mutex_);
  std::deque<Message>& letters = boxes_[from].letters;
  if (letters.empty()) collect(from);
  if (letters.empty() || letters.front().kind != Message::kData) return std::nullopt;
  std::string data = std::move(letters.front().body);
  letters.pop_front();
  return data;
}

std::optional<Message> ControlChannel::news_from(int from) {
  const std::lock_guard lock(mutex_);
  for (const Message& received : boxes_[from].letters) {
    if (received.kind != Message::kData) return received;
  }
  return std::nullopt;
}

void ControlChannel::publish(const Progress& own) {
  const std::lock_guard lock(own_mutex_);
  own_ = own;
}

Progress ControlChannel::own_progress() {
  const std::lock_guard lock(own_mutex_);
  return own_;
}

Progress ControlChannel::progress_of(int peer) {
  const std::lock_guard lock(mutex_);
  return boxes_[peer].progress;
}

void ControlChannel::ping_all(Seconds time) {
  const std::lock_guard lock(mutex_);
  for (const int peer : peers_) {
    collect(peer);
    boxes_[peer].due = std::min(boxes_[peer].due, after(time));
    send_beat(peer, kPing);
  }
}

void ControlChannel::make_round(bool beats) {
  std::vector<Silence> silences;
  bool is_one_due = false;
  for (const int peer : peers_) {
    const std::lock_guard lock(mutex_);
    collect(peer);
    if (beats && channel_->backlog(peer) < kLongestBacklog) send_beat(peer, kBeat);
    const Box& box = boxes_[peer];
    const Clock::time_point now = Clock::now();
    // Ranks that were lost together are due within a few heartbeats of one another.
    const bool is_nearly_due = now - box.heard > longest_silence_ / 2;
    if (now > box.due || is_nearly_due) silences.push_back({peer, now - box.heard, box.progress});
    is_one_due = is_one_due || now > box.due;
  }
  if (is_one_due && !watchdog_.has_alarm()) watchdog_.raise(explain_(silences));
}

void ControlChannel::keep_in_touch() try {
  const Seconds between_beats = std::min(longest_silence_ / kBeatsInASilence, kMaxBetweenBeats);
  Clock::time_point next_beat;
  while (true) {
    watchdog_.feed(longest_silence_);
    const bool beats = Clock::now() >= next_beat;
    if (beats) next_beat = after(between_beats);
    make_round(beats);

    std::unique_lock lock(mutex_);
    const Clock::time_point asleep = Clock::now();
    if (silenced_.wait_for(lock, kBetweenRounds, [this] { return is_silent_; })) break;
    if (Clock::now() - asleep < kSuspension) continue;
    for (Box& box : boxes_) box.due = std::max(box.due, after(kSuspension));  // the others may be waking too
  }
  watchdog_.feed(Seconds(std::numeric_limits<double>::infinity()));
} catch (const Failure& failure) {
  watchdog_.raise(failure.diagnostics.front());
} catch (const std::bad_alloc&) {
  watchdog_.raise(
      {ErrorCode::kOutOfMemory, "the host has no memory for what another rank sent", {}, "use smaller outputs"});
} catch (const std::exception& error) {
  watchdog_.raise({ErrorCode::kLostRank, std::string("a message from another rank is damaged: ") + error.what()});
}

void ControlChannel::fall_silent() {
  {
    const std::lock_guard lock(mutex_);
    is_silent_ = true;
  }
  silenced_.notify_all();
  if (thread_.joinable()) thread_.join();
}

void ControlChannel::close(bool all_are_closing, Seconds time) {
  fall_silent();
  if (!channel_) return;
  if (!all_are_closing) {
    wait_until(after(time), [&] {
      return std::all_of(peers_.begin(), peers_.end(), [&](int peer) { return channel_->backlog(peer) == 0; });
    });
  }
  channel_->close(all_are_closing);
}

}  // namespace spmdrun::cluster
