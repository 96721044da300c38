#include "interpreter/backends/cuda/gpu_transport.h"

#include <algorithm>
#include <numeric>

#include "support/diagnostic.h"

namespace spmdrun::cuda {
namespace {

std::vector<Gpu*> gpus_of(std::span<const Site> sites) {
  std::vector<Gpu*> gpus;
  for (const Site& site : sites) gpus.push_back(site.gpu);
  return gpus;
}

int site_of(std::span<const Site> sites, int member) {
  return static_cast<int>(std::ranges::upper_bound(sites, member, {}, &Site::end) - sites.begin());
}

// Queues one collective hierarchically, given every member's part in it: each site first combines or gathers its own
// members' data, NCCL moves it between sites, and each site then copies the result to its members. If there is one
// site, `nccl` is null and the work goes among the kernels; otherwise all of it goes on the CommStreams.
class Collective {
 public:
  Collective(std::span<const Exchange* const> members, std::span<const Site> sites, Communicator* nccl)
      : members_(members), sites_(sites), nccl_(nccl), common_(*members.front()), starts_(common_.counts.size() + 1) {
    std::partial_sum(common_.counts.begin(), common_.counts.end(), starts_.begin() + 1);
  }

  void queue() {
    count_ = is_in_blocks() ? starts_.back() : common_.count;
    if (count_ == 0) return;
    switch (common_.kind) {
      case Exchange::kBroadcast:
        return broadcast();
      case Exchange::kReduce:
        return reduce();
      case Exchange::kAllReduce:
        return all_reduce();
      case Exchange::kAllGather:
        return all_gather();
      default:
        return nccl_ == nullptr ? reduce_scatter_locally() : reduce_scatter();
    }
  }

 private:
  bool is_in_blocks() const { return common_.kind == Exchange::kAllGather || common_.kind == Exchange::kReduceScatter; }
  size_t bytes(int64_t count) const { return static_cast<size_t>(count) * byte_size(common_.dtype); }
  int site_count() const { return static_cast<int>(sites_.size()); }
  Stream& stream_of(const Site& site) const {
    return nccl_ == nullptr ? site.gpu->stream : site.gpu->comm_stream.stream();
  }

  // The buffer in which a site's copy of a replicated result arrives.
  std::byte* result_buffer(int site) const { return members_[sites_[site].first]->receive; }

  // Where the blocks of a site's members start, in bytes. They are contiguous.
  size_t block_offset(int site) const { return bytes(starts_[sites_[site].first]); }

  // The same collective with a member for each site. `buffers` gives a site's `send` and `receive`.
  template <class Buffers>
  void run_between_sites(Buffers buffers) const {
    if (nccl_ == nullptr) return;
    std::vector<int64_t> counts;
    for (const Site& site : sites_) counts.push_back(is_in_blocks() ? starts_[site.end] - starts_[site.first] : 0);
    std::vector<Exchange> parts(sites_.size(), common_);
    for (int site = 0; site < site_count(); ++site) {
      parts[site].root = site_of(sites_, common_.root);
      parts[site].counts = counts;
      std::tie(parts[site].send, parts[site].receive) = buffers(site);
    }
    nccl_->queue(parts);
  }

  void copy_to_members() const {
    for (int site = 0; site < site_count(); ++site) {
      for (int member = sites_[site].first + 1; member < sites_[site].end; ++member) {
        stream_of(sites_[site]).copy(members_[member]->receive, result_buffer(site), bytes(count_));
      }
    }
  }

  CombineBody combiner(const Site& site) const {
    CombineBody body{.op = common_.op, .dtype = common_.dtype, .source_count = site.end - site.first};
    std::vector<const void*> sources;
    for (int member = site.first; member < site.end; ++member) sources.push_back(members_[member]->send);
    if (body.source_count <= CombineBody::kFew) {
      std::copy(sources.begin(), sources.end(), body.few);
      return body;
    }
    Stream& stream = stream_of(site);
    stream.transfer(site.table, sources.data(), sources.size() * sizeof(void*), cudaMemcpyHostToDevice,
                    stream.deadline());
    body.many = reinterpret_cast<const void* const*>(site.table);
    return body;
  }

  // Two buffers are an elementwise step, which has wide loads.
  void combine(const Site& site, const CombineBody& body, int64_t count) const {
    if (body.source_count != 2) return stream_of(site).launch({count, body});
    const DType dtype = body.dtype;
    const ElementwiseOperand a = {static_cast<const std::byte*>(body.few[0]) + bytes(body.offset), dtype, {1}};
    const ElementwiseOperand b = {static_cast<const std::byte*>(body.few[1]) + bytes(body.offset), dtype, {1}};
    const ElementwiseKernel both{formula_of(body.op), arithmetic_type(dtype), 1, {count}, {a, b}, body.out, dtype, {1}};
    stream_of(site).launch(launch_of(both, {}, site.gpu->features.wide_loads));
  }

  // Each site's partial result. If that has to be computed, it goes in place(site), or else in the staging buffer.
  template <class Place>
  std::vector<const std::byte*> combine_sites(Place place) const {
    std::vector<const std::byte*> partials;
    for (int index = 0; index < site_count(); ++index) {
      const Site& site = sites_[index];
      if (nccl_ != nullptr && site.is_single()) {
        partials.push_back(members_[site.first]->send);
        continue;
      }
      std::byte* out = place(index);
      if (out == nullptr) {
        if (site.staging.size() < bytes(count_))
          fail(ErrorCode::kInternalError, {}, "a reduction is larger than was planned");
        out = site.staging.data();
      }
      CombineBody body = combiner(site);
      body.out = out;
      combine(site, body, count_);
      partials.push_back(out);
    }
    return partials;
  }

  void broadcast() const {
    const std::byte* source = members_[common_.root]->send;
    if (nccl_ == nullptr) stream_of(sites_[0]).copy(result_buffer(0), source, bytes(count_));
    run_between_sites([&](int site) { return std::pair(source, result_buffer(site)); });
    copy_to_members();
  }

  void reduce() const {
    const int root = site_of(sites_, common_.root);
    const auto result = [&](int site) { return site == root ? members_[common_.root]->receive : nullptr; };
    const auto partials = combine_sites(result);
    run_between_sites([&](int site) { return std::pair(partials[site], result(site)); });
  }

  void all_reduce() const {
    const auto partials = combine_sites([&](int site) { return result_buffer(site); });
    run_between_sites([&](int site) { return std::pair(partials[site], result_buffer(site)); });
    copy_to_members();
  }

  void all_gather() const {
    for (int site = 0; site < site_count(); ++site) {
      for (int member = sites_[site].first; member < sites_[site].end; ++member) {
        stream_of(sites_[site])
            .copy(result_buffer(site) + bytes(starts_[member]), members_[member]->send, bytes(common_.counts[member]));
      }
    }
    run_between_sites(
        [&](int site) { return std::pair(result_buffer(site) + block_offset(site), result_buffer(site)); });
    copy_to_members();
  }

  void reduce_scatter_locally() const {
    CombineBody body = combiner(sites_[0]);
    for (int member = 0; member < sites_[0].end; ++member) {
      body.offset = starts_[member];
      body.out = members_[member]->receive;
      if (common_.counts[member] > 0) combine(sites_[0], body, common_.counts[member]);
    }
  }

  void reduce_scatter() const {
    const auto partials = combine_sites([](int /*site*/) -> std::byte* { return nullptr; });
    const auto result = [&](int site) {
      return sites_[site].is_single() ? result_buffer(site) : sites_[site].staging.data() + block_offset(site);
    };
    run_between_sites([&](int site) { return std::pair(partials[site], result(site)); });
    for (const Site& site : sites_) {
      for (int member = site.first; !site.is_single() && member < site.end; ++member) {
        stream_of(site).copy(members_[member]->receive, site.staging.data() + bytes(starts_[member]),
                             bytes(common_.counts[member]));
      }
    }
  }

  std::span<const Exchange* const> members_;
  std::span<const Site> sites_;
  Communicator* nccl_;
  const Exchange& common_;       // for all but its buffers
  std::vector<int64_t> starts_;  // of each member's block, and the end of the last
  int64_t count_ = 0;            // of the whole buffer
};

// Both halves of a transfer, by index in the group.
struct Copy {
  int from = 0;
  int to = 0;
  const std::byte* send = nullptr;
  std::byte* receive = nullptr;
  int64_t bytes = 0;
};

Copy match_transfer(int from, const Exchange& sender, int to, const Exchange& receiver) {
  const auto sent = std::ranges::find(sender.sends, to, &Transfer::peer);
  const auto got = std::ranges::find(receiver.receives, from, &Transfer::peer);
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
  for (int gpu = 0; needs_staging && gpu < gpus_.count(); ++gpu) {
    if (std::ssize(staging_[gpu]) >= largest_reduction) continue;
    Memory& memory = gpus_.all[gpu]->memory;
    memory.release(std::exchange(staging_[gpu], {}).data());
    staging_[gpu] = {memory.allocate(largest_reduction), static_cast<size_t>(largest_reduction)};
  }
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
  if (exchange.kind == Exchange::kSendReceive) return post_transfers(rank, exchange);
  note_posted(rank, exchange, 1);
  const Key collective = key_of(mesh_.member(rank, exchange.axes, 0), exchange);
  if (++arrivals_[collective] < mesh_.group_size(exchange.axes)) return;
  arrivals_.erase(collective);

  const std::vector<int> ranks = mesh_.group(rank, exchange.axes);
  std::vector<const Exchange*> members;
  members.reserve(ranks.size());
  for (const int member : ranks) members.push_back(posted_.at(key_of(member, exchange)).exchange);
  const std::vector<Site> sites = sites_of(rank, exchange.axes);
  Communicator* nccl = sites.size() == 1 ? nullptr : &pool_.communicator_among(gpus_of(sites));
  const auto queue = [&] { Collective(members, sites, nccl).queue(); };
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
    Communicator& nccl = pool_.communicator_among(gpus_of(sites));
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
