#include "interpreter/runtime/posted_exchange.h"

#include <algorithm>
#include <optional>

namespace spmdrun {
namespace {

constexpr int kNobody = -1;

std::optional<Transfer> remove_transfer(std::vector<Transfer>& transfers, int peer) {
  const auto found =
      std::find_if(transfers.begin(), transfers.end(), [&](const Transfer& t) { return t.peer == peer; });
  if (found == transfers.end()) return std::nullopt;
  const Transfer transfer = *found;
  transfers.erase(found);
  return transfer;
}

// With no `from`, it writes zeros.
ElementwiseKernel copy_kernel(DType dtype, const std::byte* from, std::byte* to, int64_t count) {
  ElementwiseKernel kernel;
  kernel.arithmetic = arithmetic_type(dtype);
  kernel.ndim = 1;
  kernel.shape[0] = count;
  kernel.operands[0] = {from, dtype, {from == nullptr ? 0 : 1}};
  kernel.out = to;
  kernel.out_dtype = dtype;
  kernel.out_strides[0] = 1;
  return kernel;
}

}  // namespace

void PostedExchange::find_peers(const Poster& poster, const step::Post& step) {
  sends_ = step.sends;
  receives_ = step.receives;
  if (step.source == nullptr) return;
  if (!receives_.empty()) receives_[0].peer = static_cast<int>(step.source->at(poster.rank));
  if (sends_.empty()) return;
  sends_.clear();
  for (const int reader : step.readers.at(poster.rank)) sends_.push_back({reader, 0, step.sends[0].count});
}

void PostedExchange::serve_self(const Poster& poster) {
  const int self = poster.mesh.index_in_group(poster.rank, exchange_.axes);
  const int64_t size = byte_size(exchange_.dtype);
  const std::optional<Transfer> from = remove_transfer(sends_, self);
  const std::optional<Transfer> to = remove_transfer(receives_, from ? self : kNobody);
  if (!to) return;
  const std::byte* source = from ? exchange_.send + from->offset * size : nullptr;
  poster.device.launch(copy_kernel(exchange_.dtype, source, exchange_.receive + to->offset * size, to->count),
                       poster.instruction);
}

void PostedExchange::post(const Poster& poster, const step::Post& step, uint64_t sequence, const std::byte* send,
                          std::byte* receive) {
  exchange_ = step.exchange;
  exchange_.sequence = sequence;
  exchange_.step = poster.step;
  exchange_.send = send;
  exchange_.receive = receive;
  exchange_.counts = step.counts;
  if (exchange_.kind == Exchange::kSendReceive) {
    find_peers(poster, step);
    serve_self(poster);
    if (sends_.empty() && receives_.empty()) return;
    exchange_.sends = sends_;
    exchange_.receives = receives_;
  }
  poster.transport.post(poster.rank, exchange_);
  is_pending_ = true;
}

bool PostedExchange::poll(Transport& transport, int rank) {
  is_pending_ = is_pending_ && !transport.poll(rank, exchange_);
  return !is_pending_;
}

}  // namespace spmdrun
