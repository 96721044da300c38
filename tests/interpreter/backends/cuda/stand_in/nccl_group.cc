#include "tests/interpreter/backends/cuda/stand_in/nccl_group.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "ops/ir/arithmetic.h"

namespace spmdrun::stand_in {
namespace {

using Calls = std::vector<NcclCall>;

size_t block_bytes(const NcclCall& call) { return call.count * byte_size(call.dtype); }

// As NCCL does, it rounds after every addition, and its max and min drop a NaN.
template <class T>
void fold(const NcclCall& call, std::byte* into, size_t count) {
  for (int64_t i = 0; i < static_cast<int64_t>(count); ++i) {
    const T a = load_element<T>(call.dtype, into, i);
    const T b = load_element<T>(call.dtype, call.send, i);
    const bool picks = call.op != ReduceOp::kSum;
    if (picks && std::isnan(b)) continue;
    store_element(call.dtype, into, i, picks && std::isnan(a) ? b : apply(formula_of(call.op), a, b));
  }
}

std::vector<std::byte> whole_result(const Calls& calls) {
  const NcclCall& first = calls.front();
  const size_t block = block_bytes(first);
  std::vector<std::byte> whole;
  const auto append = [&](const void* from, size_t bytes) {
    whole.insert(whole.end(), static_cast<const std::byte*>(from), static_cast<const std::byte*>(from) + bytes);
  };
  if (first.kind == NcclCall::kBroadcast) {
    append(calls[first.other].send, block);
  } else if (first.kind == NcclCall::kAllGather) {
    for (const NcclCall& call : calls) append(call.send, block);
  } else {
    const size_t blocks = first.kind == NcclCall::kReduceScatter ? calls.size() : 1;
    // Each collective starts its ring at another rank.
    append(calls[first.number % calls.size()].send, block * blocks);
    for (size_t i = 1; i < calls.size(); ++i) {
      const NcclCall& call = calls[(first.number + i) % calls.size()];
      (is_float(first.dtype) ? fold<double> : fold<int64_t>)(call, whole.data(), first.count * blocks);
    }
  }
  return whole;
}

void run_collective(const Calls& calls) {
  const std::vector<std::byte> whole = whole_result(calls);
  for (size_t rank = 0; rank < calls.size(); ++rank) {
    const NcclCall& call = calls[rank];
    if (call.kind == NcclCall::kReduceScatter) {
      std::memcpy(call.receive, whole.data() + rank * block_bytes(call), block_bytes(call));
    } else if (call.kind != NcclCall::kReduce || static_cast<int>(rank) == call.other) {
      std::memcpy(call.receive, whole.data(), whole.size());
    }
  }
}

}  // namespace

void require_buffers(const NcclCall& call, int rank, int ranks) {
  require(call.count > 0, "an empty NCCL call");
  require(call.other >= 0 && call.other < ranks, "a root or peer outside the communicator");
  const bool sends = call.kind != NcclCall::kReceive && (call.kind != NcclCall::kBroadcast || rank == call.other);
  const bool receives = call.kind != NcclCall::kSend && (call.kind != NcclCall::kReduce || rank == call.other);
  const size_t block = block_bytes(call);
  const size_t send_bytes = call.kind == NcclCall::kReduceScatter ? block * ranks : block;
  const size_t receive_bytes = call.kind == NcclCall::kAllGather ? block * ranks : block;
  if (sends) require_device_range(call.stream->gpu, call.send, send_bytes, byte_size(call.dtype));
  if (receives) require_device_range(call.stream->gpu, call.receive, receive_bytes, byte_size(call.dtype));
  if (!sends || !receives || !overlap(call.send, send_bytes, call.receive, receive_bytes)) return;
  const auto* send = static_cast<const std::byte*>(call.send) + (send_bytes > block ? rank * block : 0);
  const auto* receive = static_cast<const std::byte*>(call.receive) + (receive_bytes > block ? rank * block : 0);
  require(send == receive, "buffers that overlap, but not as NCCL's in-place form");
}

std::shared_ptr<Work> match_collective(const Calls& calls) {
  auto work = std::make_shared<Work>(Work{.run = [calls] { run_collective(calls); }});
  const NcclCall& first = calls.front();
  for (const NcclCall& call : calls) {
    require(call.kind == first.kind && call.op == first.op && call.other == first.other,
            "ranks that disagree about a collective or its root");
    require(call.count == first.count && call.dtype == first.dtype, "unequal counts or types");
    work->streams.push_back(call.stream);
  }
  return work;
}

std::shared_ptr<Work> match_transfer(const NcclCall& send, const NcclCall& receive) {
  require(send.count == receive.count && send.dtype == receive.dtype, "unequal counts or types");
  auto work =
      std::make_shared<Work>(Work{{send.stream}, [=] { std::memcpy(receive.receive, send.send, block_bytes(send)); }});
  if (receive.stream != send.stream) work->streams.push_back(receive.stream);
  return work;
}

std::vector<std::shared_ptr<Work>> match_calls(const std::vector<Calls>& by_rank) {
  const int ranks = static_cast<int>(by_rank.size());
  std::vector<Calls> collectives;
  std::map<std::pair<int, int>, std::pair<Calls, Calls>> transfers;
  for (int rank = 0; rank < ranks; ++rank) {
    size_t next = 0;
    for (const NcclCall& call : by_rank[rank]) {
      require_buffers(call, rank, ranks);
      if (call.kind == NcclCall::kSend) {
        transfers[{rank, call.other}].first.push_back(call);
      } else if (call.kind == NcclCall::kReceive) {
        transfers[{call.other, rank}].second.push_back(call);
      } else {
        if (next == collectives.size()) collectives.emplace_back();
        collectives[next++].push_back(call);
      }
    }
  }

  std::vector<std::shared_ptr<Work>> matched;
  for (const Calls& calls : collectives) {
    require(calls.size() == by_rank.size(), "a collective that some rank did not call");
    matched.push_back(match_collective(calls));
  }
  for (const auto& entry : transfers) {
    const auto& [sends, receives] = entry.second;
    require(sends.size() == receives.size(), "an unmatched send or receive");
    for (size_t i = 0; i < sends.size(); ++i) matched.push_back(match_transfer(sends[i], receives[i]));
  }
  // A group's calls run at once, so none may rely on coming after another.
  std::reverse(matched.begin(), matched.end());
  return matched;
}

}  // namespace spmdrun::stand_in
