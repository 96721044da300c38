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
struct Copy {
  int from = 0;
  int to = 0;
  const std::byte* send = nullptr;
  std::byte* receive = nullptr;
  int64_t bytes = 0;
};

Copy match_transfer(int from, const Exchange& sender, int to, const Exchange& receiver) {
  const auto sent = std::find_if(sender.sends.begin(), sender.sends.end(), [&](Transfer it) { return it.peer == to; });
  const auto got =
      std::find_if(receiver.receives.begin(), receiver.receives.end(), [&](Transfer it) { return it.peer == from; });
  if (sent == sender.sends.end() || got == receiver.receives.end() || sent->count != got->count) {
    fail(ErrorCode::kInternalError, {}, "two ranks disagree about what one sends the other");
  }
  const int64_t size = byte_size(sender.dtype);
  return {from, to, sender.send + sent->offset * size, receiver.receive + got->offset * size, sent->count * size};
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

// Null if there is one site.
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

  std::vector<Copy> copies;
  for (const Transfer& to : exchange.sends) {
    if (const Posted* peer = posted_by(to.peer))
      copies.push_back(match_transfer(own, exchange, to.peer, *peer->exchange));
  }
  for (const Transfer& from : exchange.receives) {
    const Posted* peer = posted_by(from.peer);
    if (peer != nullptr) copies.push_back(match_transfer(from.peer, *peer->exchange, own, exchange));
  }

  const auto gpu_of = [&](int index) { return &gpus_.of(mesh_.member(rank, exchange.axes, index)); };
  const auto is_local = [&](const Copy& copy) { return gpu_of(copy.from) == gpu_of(copy.to); };
  std::vector<int> remote_ranks;
  for (const Copy& copy : copies) {
    if (is_local(copy)) continue;
    for (const int index : {copy.from, copy.to}) remote_ranks.push_back(mesh_.member(rank, exchange.axes, index));
  }
  if (!remote_ranks.empty()) {
    const std::vector<Site> sites = sites_of(rank, exchange.axes);
    Communicator& nccl = *communicator_of(sites);
    Communicator::Calls calls(sites.size());
    for (const Copy& copy : copies) {
      if (is_local(copy)) continue;
      const int from = site_of(sites, copy.from);
      const int to = site_of(sites, copy.to);
      calls[from].push_back({LibraryCall::kSend, copy.send, nullptr, copy.bytes, to});
      calls[to].push_back({LibraryCall::kReceive, nullptr, copy.receive, copy.bytes, from});
    }
    queue_between_gpus(remote_ranks, exchange, nccl, [&] { nccl.queue_calls(exchange.step, calls); });
  }
  for (const Copy& copy : copies) {
    if (is_local(copy)) gpus_.of(rank).stream.copy(copy.receive, copy.send, copy.bytes);
    for (const int index : {copy.from, copy.to}) --posted_by(index)->unqueued;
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
