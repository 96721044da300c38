#include "interpreter/backends/cuda/process_transport.h"

#include <algorithm>
#include <numeric>
#include <vector>

namespace spmdrun::cuda {
namespace {

// The position of this process's GPU in a communicator's list of GPUs.
constexpr int kOwn = 0;

// The NCCL calls that make up one member's part in an exchange.
class Calls {
 public:
  Calls(Communicator& nccl, int member, const Exchange& exchange)
      : nccl_(nccl),
        member_(member),
        exchange_(exchange),
        how_{exchange.dtype, exchange.op},
        starts_(exchange.counts.size() + 1) {
    std::partial_sum(exchange.counts.begin(), exchange.counts.end(), starts_.begin() + 1);
  }

  bool is_empty() const {
    if (exchange_.kind == Exchange::kAllGather || exchange_.kind == Exchange::kReduceScatter)
      return starts_.back() == 0;
    return exchange_.kind != Exchange::kSendReceive && exchange_.count == 0;
  }

  void make() const {
    const bool is_root = member_ == exchange_.root;
    switch (exchange_.kind) {
      case Exchange::kBroadcast:
        return nccl_.broadcast(kOwn, is_root ? exchange_.send : exchange_.receive, exchange_.receive,
                               bytes(exchange_.count), exchange_.root);
      case Exchange::kReduce:
        return reduce(0, exchange_.count, exchange_.root);
      case Exchange::kAllReduce:
        return nccl_.all_reduce(kOwn, exchange_.send, exchange_.receive, exchange_.count, how_);
      case Exchange::kAllGather:
        return all_gather();
      case Exchange::kReduceScatter:
        return reduce_scatter();
      case Exchange::kSendReceive:
        return transfer();
    }
  }

 private:
  size_t bytes(int64_t count) const { return static_cast<size_t>(count) * byte_size(exchange_.dtype); }
  int members() const { return static_cast<int>(exchange_.counts.size()); }
  bool blocks_are_even() const {
    return std::all_of(exchange_.counts.begin(), exchange_.counts.end(),
                       [&](int64_t count) { return count == exchange_.counts[0]; });
  }

  void reduce(int64_t first, int64_t count, int root) const {
    nccl_.reduce(kOwn, exchange_.send + bytes(first), member_ == root ? exchange_.receive : nullptr, count, how_, root);
  }

  void all_gather() const {
    if (blocks_are_even()) return nccl_.all_gather(kOwn, exchange_.send, exchange_.receive, bytes(exchange_.counts[0]));
    for (int root = 0; root < members(); ++root) {
      if (exchange_.counts[root] == 0) continue;
      std::byte* block = exchange_.receive + bytes(starts_[root]);
      nccl_.broadcast(kOwn, member_ == root ? exchange_.send : block, block, bytes(exchange_.counts[root]), root);
    }
  }

  void reduce_scatter() const {
    if (blocks_are_even())
      return nccl_.reduce_scatter(kOwn, exchange_.send, exchange_.receive, exchange_.counts[0], how_);
    for (int root = 0; root < members(); ++root) {
      if (exchange_.counts[root] > 0) reduce(starts_[root], exchange_.counts[root], root);
    }
  }

  void transfer() const {
    for (const Transfer& to : exchange_.sends) {
      nccl_.send_to(kOwn, exchange_.send + bytes(to.offset), bytes(to.count), to.peer);
    }
    for (const Transfer& from : exchange_.receives) {
      nccl_.receive_from(kOwn, exchange_.receive + bytes(from.offset), bytes(from.count), from.peer);
    }
  }

  Communicator& nccl_;
  int member_;
  const Exchange& exchange_;
  Reduction how_;
  std::vector<int64_t> starts_;  // of each member's block, and the end of the last
};

}  // namespace

void ProcessTransport::prepare(std::span<const AxisSet> groups) {
  trips_.clear();
  gpu_.stream.wait_for_gpu();
  for (const AxisSet axes : groups) by_axes_[axes] = &pool_.join(gpu_, mesh_, axes);
}

void ProcessTransport::post(int rank, const Exchange& exchange) {
  Communicator& nccl = *by_axes_.at(exchange.axes);
  const Calls calls(nccl, mesh_.index_in_group(rank, exchange.axes), exchange);
  if (calls.is_empty()) return;
  CommStream& comm_stream = gpu_.comm_stream;
  const auto trip = comm_stream.begin(comm_stream.mark_kernels(), {rank, exchange.sequence, exchange.step, &nccl});
  nccl.together(exchange.step, [&] { calls.make(); });
  comm_stream.end(trip);
  trips_[&exchange] = trip;
}

bool ProcessTransport::poll(int /*rank*/, const Exchange& exchange) {
  if (const auto posted = trips_.extract(&exchange)) gpu_.comm_stream.join(posted.mapped());
  return true;
}

}  // namespace spmdrun::cuda
