#include "interpreter/backends/cuda/gpu_transport.h"

#include <algorithm>

#include "support/diagnostic.h"

namespace spmdrun::cuda {
namespace {

std::vector<Gpu*> gpus_of(std::span<const Site> sites) {
  std::vector<Gpu*> gpus;
  for (const Site& site : sites) gpus.push_back(site.gpu);
  return gpus;
}

// Both halves of a transfer, by index in the group.
struct Move {
  int from = 0;
  int to = 0;
  const std::byte* send = nullptr;
  std::byte* receive = nullptr;
  int64_t bytes = 0;
};

const Transfer& transfer_with(int peer, std::span<const Transfer> transfers, int64_t count) {
  const auto found =
      std::find_if(transfers.begin(), transfers.end(), [&](const Transfer& transfer) { return transfer.peer == peer; });
  if (found == transfers.end() || found->count != count) {
    fail(ErrorCode::kInternalError, {}, "two ranks disagree about what one sends the other");
  }
  return *found;
}

Move move_of(int from, const Exchange& sender, const Transfer& sent, const Exchange& receiver, const Transfer& got) {
  const int64_t size = byte_size(sender.dtype);
  return {from, sent.peer, sender.send + sent.offset * size, receiver.receive + got.offset * size, sent.count * size};
}

}  // namespace

GpuTransport::~GpuTransport() {
  for (int gpu = 0; gpu < gpus_.count(); ++gpu) {
    gpus_.all[gpu]->memory.release(staging_[gpu].data());
    gpus_.all[gpu]->memory.release(tables_[gpu]);
  }
}

std::vector<Site> GpuTransport::sites_of(int rank, AxisSet axes) const {
  std::vector<Site> sites;
  int index = 0;
  for (const int member : mesh_.group(rank, axes)) {
    Gpu* gpu = &gpus_.of(member);
    const int position = gpus_.position_of(member);
    if (sites.empty() || sites.back().gpu != gpu)
      sites.push_back({gpu, index, index, staging_[position], tables_[position]});
    sites.back().end = ++index;
  }
  return sites;
}

Communicator* GpuTransport::communicator_of(std::span<const Site> sites) {
  return sites.size() == 1 ? nullptr : &pool_.communicator_among(gpus_of(sites));
}

void GpuTransport::reserve_staging(size_t bytes) {
  for (int gpu = 0; gpu < gpus_.count(); ++gpu) {
    if (staging_[gpu].size() >= bytes) continue;
    Memory& memory = gpus_.all[gpu]->memory;
    memory.release(std::exchange(staging_[gpu], {}).data());
    staging_[gpu] = {memory.allocate(bytes), bytes};
  }
}

void GpuTransport::prepare(std::span<const AxisSet> groups, int64_t largest_reduction) {
  posted_.clear();
  arrivals_.clear();
  for (Gpu* gpu : gpus_.all) gpu->stream.wait_for_gpu();
  for (int gpu = 0; mesh_.ranks() > CombineBody::kFew && gpu < gpus_.count(); ++gpu) {
    if (tables_[gpu] == nullptr) tables_[gpu] = gpus_.all[gpu]->memory.allocate(mesh_.ranks() * sizeof(void*));
  }

  bool needs_staging = false;
  for (const AxisSet axes : groups) {
    for (int rank = 0; rank < mesh_.ranks(); ++rank) {
      if (mesh_.index_in_group(rank, axes) != 0) continue;
      const std::vector<Site> sites = sites_of(rank, axes);
      if (sites.size() == 1) continue;
      pool_.connect(gpus_of(sites));
      needs_staging = needs_staging || static_cast<int>(sites.size()) < mesh_.group_size(axes);
    }
  }
  if (needs_staging) reserve_staging(static_cast<size_t>(largest_reduction));
}

void GpuTransport::note_posted(int rank, const Exchange& exchange, size_t unqueued) {
  posted_[key_of(rank, exchange)] = {&exchange, unqueued,
                                     gpus_.count() > 1 ? gpus_.of(rank).comm_stream.mark_kernels() : 0};
}

void GpuTransport::queue_between_gpus(std::span<const int> ranks, const Exchange& exchange, Communicator& nccl,
                                      const std::function<void()>& queue) {
  std::vector<uint64_t> marks(gpus_.count());
  CommStream::WorkList works(gpus_.count());
  for (const int rank : ranks) {
    uint64_t& latest = marks[gpus_.position_of(rank)];
    latest = std::max(latest, posted_.at(key_of(rank, exchange)).kernels);
  }
  for (const int rank : ranks) {
    const int gpu = gpus_.position_of(rank);
    if (works[gpu] != nullptr) continue;
    works[gpu] = gpus_.of(rank).comm_stream.begin(marks[gpu], {rank, exchange.sequence, exchange.step, &nccl});
  }
  queue();
  for (int gpu = 0; gpu < gpus_.count(); ++gpu) {
    if (works[gpu] != nullptr) gpus_.all[gpu]->comm_stream.end(works[gpu]);
  }
  for (const int rank : ranks) {
    Posted& posted = posted_.at(key_of(rank, exchange));
    const auto& work = works[gpus_.position_of(rank)];
    if (posted.works.empty() || posted.works.back() != work) posted.works.push_back(work);
  }
}

void GpuTransport::post(int rank, const Exchange& exchange) {
  if (exchange.kind == Exchange::kSendReceive) {
    post_transfers(rank, exchange);
  } else {
    post_collective(rank, exchange);
  }
}

void GpuTransport::post_collective(int rank, const Exchange& exchange) {
  note_posted(rank, exchange, 1);
  const Key collective = key_of(mesh_.member(rank, exchange.axes, 0), exchange);
  if (++arrivals_[collective] < mesh_.group_size(exchange.axes)) return;
  arrivals_.erase(collective);

  const std::vector<int> ranks = mesh_.group(rank, exchange.axes);
  std::vector<const Exchange*> members;
  members.reserve(ranks.size());
  for (const int member : ranks) members.push_back(posted_.at(key_of(member, exchange)).exchange);
  const std::vector<Site> sites = sites_of(rank, exchange.axes);
  Communicator* nccl = communicator_of(sites);
  const auto queue = [&] { queue_collective(members, sites, nccl); };
  nccl == nullptr ? queue() : queue_between_gpus(ranks, exchange, *nccl, queue);
  for (const int member : ranks) --posted_.at(key_of(member, exchange)).unqueued;
}

void GpuTransport::post_transfers(int rank, const Exchange& exchange) {
  note_posted(rank, exchange, exchange.sends.size() + exchange.receives.size());
  const int own = mesh_.index_in_group(rank, exchange.axes);
  const auto posted_by = [&](int index) {
    const auto found = posted_.find(key_of(mesh_.member(rank, exchange.axes, index), exchange));
    return found == posted_.end() ? nullptr : &found->second;
  };

  std::vector<Move> moves;
  for (const Transfer& sent : exchange.sends) {
    if (const Posted* peer = posted_by(sent.peer)) {
      const Exchange& other = *peer->exchange;
      moves.push_back(move_of(own, exchange, sent, other, transfer_with(own, other.receives, sent.count)));
    }
  }
  for (const Transfer& got : exchange.receives) {
    if (const Posted* peer = posted_by(got.peer)) {
      const Exchange& other = *peer->exchange;
      moves.push_back(move_of(got.peer, other, transfer_with(own, other.sends, got.count), exchange, got));
    }
  }

  const auto gpu_of = [&](int index) { return &gpus_.of(mesh_.member(rank, exchange.axes, index)); };
  const auto is_local = [&](const Move& move) { return gpu_of(move.from) == gpu_of(move.to); };
  std::vector<int> remote_ranks;
  for (const Move& move : moves) {
    if (is_local(move)) continue;
    for (const int index : {move.from, move.to}) remote_ranks.push_back(mesh_.member(rank, exchange.axes, index));
  }
  if (!remote_ranks.empty()) {
    const std::vector<Site> sites = sites_of(rank, exchange.axes);
    Communicator& nccl = *communicator_of(sites);
    Communicator::Calls calls(sites.size());
    for (const Move& move : moves) {
      if (is_local(move)) continue;
      const int from = site_of(sites, move.from);
      const int to = site_of(sites, move.to);
      calls[from].push_back({LibraryCall::kSend, move.send, nullptr, move.bytes, to});
      calls[to].push_back({LibraryCall::kReceive, nullptr, move.receive, move.bytes, from});
    }
    queue_between_gpus(remote_ranks, exchange, nccl, [&] { nccl.queue_calls(exchange.step, calls); });
  }
  for (const Move& move : moves) {
    if (is_local(move)) gpus_.of(rank).stream.copy(move.receive, move.send, move.bytes);
    for (const int index : {move.from, move.to}) --posted_by(index)->unqueued;
  }
}

bool GpuTransport::poll(int rank, const Exchange& exchange) {
  const auto entry = posted_.find(key_of(rank, exchange));
  if (entry == posted_.end()) return true;
  const Posted& posted = entry->second;
  if (posted.unqueued > 0) return false;
  for (const auto& work : posted.works) gpus_.of(rank).comm_stream.join(work);
  posted_.erase(entry);
  return true;
}

}  // namespace spmdrun::cuda
