#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "interpreter/runtime/backend.h"

namespace spmdrun {

// Passes everything on to another back end, and counts what goes by.
class WatchedBackend : public Backend, private Transport {
 public:
  WatchedBackend(Backend& inner, const Mesh& mesh);

  // What must cross between ranks for the exchanges that were posted.
  int64_t bytes_posted() const { return bytes_posted_; }
  int64_t posts() const { return posts_; }
  // Of the transport's contract.
  int64_t breaches() const { return breaches_; }
  std::vector<int64_t> bytes_allocated() const;

  // Called before the back end is, on the thread that steps the rank.
  std::function<void(int rank, const Kernel& kernel, int instruction)> on_launch;
  // A rank's exchange stays unfinished while this returns false.
  std::function<bool(int rank)> may_finish;

  std::string name() const override { return inner_.name(); }
  std::string description() const override { return inner_.description(); }
  int workers() const override { return inner_.workers(); }
  bool uses_host_memory() const override { return inner_.uses_host_memory(); }
  std::optional<int> only_rank() const override { return inner_.only_rank(); }
  void prepare(std::span<const AxisSet> groups, int64_t largest_reduction, Deadline deadline) override;
  bool poll_exchanges() override { return inner_.poll_exchanges(); }
  Device& device(int rank) override { return devices_[rank]; }
  Transport& transport() override { return *this; }

 private:
  struct WatchedDevice : Device {
    WatchedDevice(WatchedBackend& owner, int rank) : owner(owner), inner(owner.inner_.device(rank)), rank(rank) {}

    std::byte* allocate(size_t bytes) override {
      allocated += static_cast<int64_t>(bytes);
      return inner.allocate(bytes);
    }
    void release(std::byte* memory) noexcept override { inner.release(memory); }
    void upload(std::byte* to, const std::byte* host, size_t bytes, Deadline deadline) override {
      inner.upload(to, host, bytes, deadline);
    }
    void download(std::byte* host, const std::byte* from, size_t bytes, Deadline deadline) override {
      inner.download(host, from, bytes, deadline);
    }
    void prepare(const FusedKernel& kernel, int64_t executions) override { inner.prepare(kernel, executions); }
    void launch(const Kernel& kernel, int instruction) override {
      if (owner.on_launch) owner.on_launch(rank, kernel, instruction);
      inner.launch(kernel, instruction);
    }
    std::optional<FaultAt> synchronize(Deadline deadline) override { return inner.synchronize(deadline); }
    void flush() override { inner.flush(); }
    void stamp(int slot) override { inner.stamp(slot); }
    double stamped_seconds(int slot) override { return inner.stamped_seconds(slot); }

    WatchedBackend& owner;
    Device& inner;
    int rank;
    int64_t allocated = 0;
    uint64_t next_sequence = 0;
  };

  void post(int rank, const Exchange& exchange) override;
  bool poll(int rank, const Exchange& exchange) override;

  Backend& inner_;
  Mesh mesh_;
  std::deque<WatchedDevice> devices_;
  std::vector<AxisSet> groups_;
  int64_t largest_reduction_ = 0;
  std::atomic<int64_t> bytes_posted_ = 0;
  std::atomic<int64_t> posts_ = 0;
  std::atomic<int64_t> breaches_ = 0;
};

// The elements in a member's two buffers.
struct BufferLengths {
  int64_t send = 0;
  int64_t receive = 0;
};
BufferLengths buffer_lengths(const Exchange& exchange, int member);

}  // namespace spmdrun
