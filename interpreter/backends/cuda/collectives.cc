#include "interpreter/backends/cuda/collectives.h"

#include <algorithm>
#include <numeric>
#include <vector>

#include "ops/cuda/chains.h"
#include "support/diagnostic.h"

namespace spmdrun::cuda {
namespace {

class Collective {
 public:
  Collective(std::span<const Exchange* const> members, std::span<const Site> sites, Communicator* nccl)
      : members_(members),
        sites_(sites),
        nccl_(nccl),
        common_(*members.front()),
        how_{common_.dtype, common_.op},
        starts_(common_.counts.size() + 1) {
    std::partial_sum(common_.counts.begin(), common_.counts.end(), starts_.begin() + 1);
  }

  void queue() {
    const bool in_blocks = common_.kind == Exchange::kAllGather || common_.kind == Exchange::kReduceScatter;
    count_ = in_blocks ? starts_.back() : common_.count;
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
  size_t bytes(int64_t count) const { return static_cast<size_t>(count) * byte_size(common_.dtype); }
  int site_count() const { return static_cast<int>(sites_.size()); }
  Stream& stream_of(const Site& site) const {
    return nccl_ == nullptr ? site.gpu->stream : site.gpu->comm_stream.stream();
  }

  // The buffer in which a site's copy of a replicated result arrives.
  std::byte* landing(int site) const { return members_[sites_[site].first]->receive; }

  // The site's members' blocks, which are neighbours.
  size_t block_offset(int site) const { return bytes(starts_[sites_[site].first]); }
  int64_t block_count(int site) const { return starts_[sites_[site].end] - starts_[sites_[site].first]; }
  bool blocks_are_even() const {
    for (int site = 1; site < site_count(); ++site) {
      if (block_count(site) != block_count(0)) return false;
    }
    return true;
  }

  template <class Call>
  void on_every_site(Call call) const {
    if (nccl_ == nullptr) return;
    nccl_->together(common_.step, [&] {
      for (int site = 0; site < site_count(); ++site) call(site);
    });
  }

  void hand_out() const {
    for (int site = 0; site < site_count(); ++site) {
      for (int member = sites_[site].first + 1; member < sites_[site].end; ++member) {
        stream_of(sites_[site]).copy(members_[member]->receive, landing(site), bytes(count_));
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
    if (body.source_count == 2 && site.gpu->features.wide_loads) {
      const auto source = [&](int index) {
        return ElementwiseOperand{static_cast<const std::byte*>(body.few[index]) + bytes(body.offset), body.dtype, {1}};
      };
      const Kernel both = ElementwiseKernel{formula_of(body.op),
                                            arithmetic_type(body.dtype),
                                            1,
                                            {count},
                                            {source(0), source(1)},
                                            body.out,
                                            body.dtype,
                                            {1}};
      if (const auto chain = chain_of({&both, 1}, true)) return stream_of(site).launch({chain->threads(), *chain});
    }
    stream_of(site).launch({count, body});
  }

  // Where each site's share of a reduction is. If it has to be made, that is in place(site), or else in the staging.
  template <class Place>
  std::vector<const std::byte*> combine_sites(Place place) const {
    std::vector<const std::byte*> shares;
    for (int index = 0; index < site_count(); ++index) {
      const Site& site = sites_[index];
      if (nccl_ != nullptr && site.is_single()) {
        shares.push_back(members_[site.first]->send);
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
      shares.push_back(out);
    }
    return shares;
  }

  void broadcast() const {
    const std::byte* source = members_[common_.root]->send;
    const int root = site_of(sites_, common_.root);
    if (nccl_ == nullptr) stream_of(sites_[0]).copy(landing(0), source, bytes(count_));
    on_every_site([&](int site) {
      nccl_->broadcast(site, site == root ? source : landing(site), landing(site), bytes(count_), root);
    });
    hand_out();
  }

  void reduce() const {
    const int root = site_of(sites_, common_.root);
    const auto result = [&](int site) { return site == root ? members_[common_.root]->receive : nullptr; };
    const auto shares = combine_sites(result);
    on_every_site([&](int site) { nccl_->reduce(site, shares[site], result(site), count_, how_, root); });
  }

  void all_reduce() const {
    const auto shares = combine_sites([&](int site) { return landing(site); });
    on_every_site([&](int site) { nccl_->all_reduce(site, shares[site], landing(site), count_, how_); });
    hand_out();
  }

  void all_gather() const {
    for (int site = 0; site < site_count(); ++site) {
      for (int member = sites_[site].first; member < sites_[site].end; ++member) {
        stream_of(sites_[site])
            .copy(landing(site) + bytes(starts_[member]), members_[member]->send, bytes(common_.counts[member]));
      }
    }
    const bool even = blocks_are_even();
    on_every_site([&](int site) {
      const size_t offset = block_offset(site);
      const size_t size = bytes(block_count(site));
      if (even) return nccl_->all_gather(site, landing(site) + offset, landing(site), size);
      for (int to = 0; size > 0 && to < site_count(); ++to) {
        if (to != site) nccl_->send(site, landing(site) + offset, to, landing(to) + offset, size);
      }
    });
    hand_out();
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
    const auto shares = combine_sites([](int /*site*/) -> std::byte* { return nullptr; });
    const auto result = [&](int site) {
      return sites_[site].is_single() ? landing(site) : sites_[site].staging.data() + block_offset(site);
    };
    const bool even = blocks_are_even();
    on_every_site([&](int site) {
      if (even) return nccl_->reduce_scatter(site, shares[site], result(site), block_count(site), how_);
      for (int root = 0; root < site_count(); ++root) {
        if (block_count(root) == 0) continue;
        nccl_->reduce(site, shares[site] + block_offset(root), site == root ? result(site) : nullptr, block_count(root),
                      how_, root);
      }
    });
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
  const Exchange& common_;  // for all but its buffers
  Reduction how_;
  std::vector<int64_t> starts_;  // of each member's block, and the end of the last
  int64_t count_ = 0;            // of the whole buffer
};

}  // namespace

int site_of(std::span<const Site> sites, int member) {
  const auto has_member = [&](const Site& site) { return site.has(member); };
  return static_cast<int>(std::find_if(sites.begin(), sites.end(), has_member) - sites.begin());
}

void queue_collective(std::span<const Exchange* const> members, std::span<const Site> sites, Communicator* nccl) {
  Collective(members, sites, nccl).queue();
}

}  // namespace spmdrun::cuda
