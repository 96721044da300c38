#include <doctest/doctest.h>

#include <cmath>
#include <numeric>
#include <optional>
#include <thread>
#include <vector>

#include "ops/ir/arithmetic.h"
#include "tests/interpreter/runtime/sketch.h"
#include "tests/interpreter/runtime/transport_suite.h"
#include "tests/interpreter/runtime/watched_backend.h"

namespace spmdrun {
namespace {

constexpr int64_t kLong = 70'001;  // several of any transport's slices, and a part of one

Deadline soon() { return std::chrono::steady_clock::now() + std::chrono::minutes(1); }

// Small enough for a sum over 7 members to be exact in every type. A maximum or a minimum of floats also gets negative
// numbers, infinities, and from each member in turn a NaN, which must win.
double sent_value(const Exchange& exchange, int member, int64_t index) {
  const int64_t mixed = index * index / 3 + index * (member + 1) + int64_t{5} * member;
  const bool is_coarse = exchange.dtype == DType::kBool || (is_float8(exchange.dtype) && exchange.op == ReduceOp::kSum);
  const auto value = static_cast<double>(mixed % (is_coarse ? 2 : 17));
  if (!is_float(exchange.dtype) || exchange.op == ReduceOp::kSum) return value;
  if (index % 9 == member) return member % 2 == 0 ? NAN : -NAN;
  return as_stored<double>(exchange.dtype, value == 0 ? -INFINITY : value == 16 ? INFINITY : (value - 11) / 4);
}

// So that a NaN equals a NaN.
std::vector<std::optional<double>> comparable(const std::vector<double>& values) {
  std::vector<std::optional<double>> numbers;
  for (const double value : values) numbers.push_back(std::isnan(value) ? std::nullopt : std::optional(value));
  return numbers;
}

double reduced_value(const Exchange& exchange, int members, int64_t index) {
  double total = sent_value(exchange, 0, index);
  for (int member = 1; member < members; ++member) {
    total = apply(formula_of(exchange.op), total, sent_value(exchange, member, index));
  }
  return total;
}

std::vector<double> expected(const std::vector<Exchange>& all, int member) {
  const Exchange& own = all[member];
  const auto members = static_cast<int>(all.size());
  std::vector<double> values;
  const auto append = [&](int64_t first, int64_t count, int sender) {
    for (int64_t i = first; i < first + count; ++i) {
      values.push_back(sender < 0 ? reduced_value(own, members, i) : sent_value(own, sender, i));
    }
  };
  if (own.kind == Exchange::kAllGather) {
    for (int sender = 0; sender < members; ++sender) append(0, own.counts[sender], sender);
  } else if (own.kind == Exchange::kReduceScatter) {
    append(std::accumulate(own.counts.begin(), own.counts.begin() + member, int64_t{0}), own.counts[member], -1);
  } else if (own.kind != Exchange::kSendReceive) {
    append(0, buffer_lengths(own, member).receive, own.kind == Exchange::kBroadcast ? own.root : -1);
  }
  for (const Transfer& receive : own.receives) {
    for (const Transfer& send : all[receive.peer].sends) {
      if (send.peer == member) append(send.offset, send.count, receive.peer);
    }
  }
  return values;
}

class Group {
 public:
  Group(const OpenBackend& open, int ranks) : ranks_(ranks), backend_(open(mesh_of({ranks}))) {
    for (int rank = ranks - 1; rank >= 0; --rank) {
      if (backend_->only_rank().value_or(rank) == rank) own_ranks_.push_back(rank);
    }
  }

  void check(const Exchange& exchange) { check({std::vector<Exchange>(ranks_, exchange)}); }

  // Each rank posts its part in all the exchanges, and then polls only the last that is unfinished.
  void check(std::vector<std::vector<Exchange>> exchanges) {
    const AxisSet world = 1;
    backend_->prepare({&world, 1}, kLong * ranks_ * 8, soon());
    for (size_t i = 0; i < exchanges.size(); ++i) {
      for (const int rank : own_ranks_) fill_in(exchanges[i][rank], rank, i);
    }
    std::vector<std::vector<const Exchange*>> unfinished(ranks_);
    for (const int rank : own_ranks_) {
      for (const std::vector<Exchange>& all : exchanges) {
        const Exchange& own = all[rank];
        if (own.kind == Exchange::kSendReceive && own.sends.empty() && own.receives.empty()) continue;
        backend_->transport().post(rank, own);
        unfinished[rank].push_back(&own);
      }
    }
    poll_in_turn(unfinished);
    for (const std::vector<Exchange>& all : exchanges) {
      for (const int rank : own_ranks_) check_received(all, rank);
    }
    for (const auto& [rank, memory] : std::exchange(allocated_, {})) backend_->device(rank).release(memory);
  }

 private:
  std::byte* upload(int rank, const HostTensor& tensor) {
    std::byte* memory = allocated_.emplace_back(rank, backend_->device(rank).allocate(tensor.bytes.size())).second;
    backend_->device(rank).upload(memory, tensor.bytes.data(), tensor.bytes.size(), soon());
    return memory;
  }

  // Each buffer has a spare element, which must stay zero.
  void fill_in(Exchange& exchange, int rank, uint64_t sequence) {
    const BufferLengths lengths = buffer_lengths(exchange, rank);
    HostTensor sent = HostTensor::zeros(exchange.dtype, {lengths.send + 1});
    for (int64_t i = 0; i <= lengths.send; ++i) {
      store_element(exchange.dtype, sent.bytes.data(), i, sent_value(exchange, rank, i));
    }
    exchange.axes = 1;
    exchange.sequence = sequence;
    exchange.send = upload(rank, sent);
    exchange.receive = upload(rank, HostTensor::zeros(exchange.dtype, {lengths.receive + 1}));
  }

  void poll_in_turn(std::vector<std::vector<const Exchange*>>& unfinished) {
    const Deadline deadline = soon();
    for (bool is_waiting = true; std::exchange(is_waiting, false);) {
      REQUIRE(std::chrono::steady_clock::now() < deadline);
      for (int rank = 0; rank < ranks_; ++rank) {
        if (unfinished[rank].empty()) continue;
        if (backend_->transport().poll(rank, *unfinished[rank].back())) unfinished[rank].pop_back();
        is_waiting = true;
      }
      if (backend_->only_rank()) std::this_thread::sleep_for(std::chrono::microseconds(1));
    }
  }

  void check_received(const std::vector<Exchange>& all, int rank) {
    const Exchange& own = all[rank];
    INFO("kind ", int{own.kind}, ", ", name_of(own.dtype), ", root ", own.root, ", rank ", rank, " of ", ranks_);
    HostTensor got = HostTensor::zeros(own.dtype, {buffer_lengths(own, rank).receive + 1});
    backend_->device(rank).download(got.bytes.data(), own.receive, got.bytes.size(), soon());
    CHECK_FALSE(backend_->device(rank).synchronize(soon()).has_value());
    std::vector<double> want = expected(all, rank);
    want.push_back(0);
    CHECK(comparable(elements_of(got)) == comparable(want));
  }

  int ranks_;
  std::unique_ptr<Backend> backend_;
  std::vector<int> own_ranks_;  // of this process, last first
  std::vector<std::pair<int, std::byte*>> allocated_;
};

Exchange exchange_of(Exchange::Kind kind, DType dtype, int64_t count, int root = 0, ReduceOp op = ReduceOp::kSum) {
  return {.kind = kind, .root = root, .dtype = dtype, .op = op, .count = count};
}

void check_blocks(Group& group, const std::vector<int64_t>& counts, DType dtype, ReduceOp op) {
  for (const Exchange::Kind kind : {Exchange::kAllGather, Exchange::kReduceScatter}) {
    Exchange exchange = exchange_of(kind, dtype, 0, 0, op);
    exchange.counts = counts;
    group.check(exchange);
  }
}

// `count` says how many elements each member sends to each other.
void check_transfers(Group& group, int ranks, const std::function<int64_t(int from, int to)>& count) {
  std::vector<std::vector<Transfer>> sends(ranks);
  std::vector<std::vector<Transfer>> receives(ranks);
  const auto append = [](std::vector<Transfer>& list, int peer, int64_t length) {
    list.push_back({peer, list.empty() ? 0 : list.back().offset + list.back().count, length});
  };
  for (int from = 0; from < ranks; ++from) {
    for (int to = 0; to < ranks; ++to) {
      if (from == to || count(from, to) == 0) continue;
      append(sends[from], to, count(from, to));
      append(receives[to], from, count(from, to));
    }
  }
  std::vector<Exchange> all(ranks, exchange_of(Exchange::kSendReceive, DType::kF16, 0));
  for (int rank = 0; rank < ranks; ++rank) {
    all[rank].sends = sends[rank];
    all[rank].receives = receives[rank];
  }
  group.check({all, std::vector<Exchange>(ranks, exchange_of(Exchange::kAllReduce, DType::kI32, 3)), all});
}

}  // namespace

void check_exchanges(const OpenBackend& open, int ranks) {
  Group group(open, ranks);
  std::vector<int64_t> uneven(ranks);
  for (int rank = 0; rank < ranks; ++rank) uneven[rank] = (rank + 2) % 3 * 5;
  for (int type = 0; type < kDTypeCount; ++type) {
    const auto dtype = static_cast<DType>(type);
    for (const ReduceOp op : {ReduceOp::kSum, ReduceOp::kMax, ReduceOp::kMin}) {
      if (dtype == DType::kBool && op == ReduceOp::kSum) continue;
      group.check(exchange_of(Exchange::kAllReduce, dtype, 37, 0, op));
      check_blocks(group, uneven, dtype, op);
      if (!is_float(dtype)) continue;
      group.check(exchange_of(Exchange::kReduce, dtype, 37, ranks - 1, op));
      check_blocks(group, std::vector<int64_t>(ranks, 11), dtype, op);
    }
  }
  for (int root = 0; root < ranks; ++root) {
    for (const int64_t count : {int64_t{1}, root == ranks / 2 ? kLong : 37}) {
      group.check(exchange_of(Exchange::kBroadcast, DType::kF32, count, root));
      group.check(exchange_of(Exchange::kReduce, DType::kBF16, count, root));
    }
    std::vector<int64_t> only_one(ranks);
    only_one[root] = 3;
    check_blocks(group, only_one, DType::kF64, ReduceOp::kSum);
    check_transfers(group, ranks, [=](int from, int to) { return from == root ? to % 3 : 0; });
    check_transfers(group, ranks, [=](int from, int to) { return to == root ? from % 3 : 0; });
  }
  group.check(exchange_of(Exchange::kAllReduce, DType::kF32, kLong));
  check_blocks(group, std::vector<int64_t>(ranks, kLong / 3), DType::kF32, ReduceOp::kSum);
  check_transfers(group, ranks, [](int from, int to) { return (from + 2 * to) % 4; });
  check_transfers(group, ranks, [=](int from, int to) { return to == (from + 1) % ranks ? kLong : 0; });
}

}  // namespace spmdrun
