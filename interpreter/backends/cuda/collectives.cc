#include "interpreter/backends/cuda/collectives.h"

#include <algorithm>
#include <numeric>
#include <tuple>
#include <utility>
#include <vector>

#include "ops/cuda/chains.h"
#include "support/diagnostic.h"

namespace spmdrun::cuda {
namespace {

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

  // Of the site's members' blocks, which are neighbours.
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

}  // namespace

int site_of(std::span<const Site> sites, int member) {
  const auto has_member = [&](const Site& site) { return site.has(member); };
  return static_cast<int>(std::find_if(sites.begin(), sites.end(), has_member) - sites.begin());
}

void queue_collective(std::span<const Exchange* const> members, std::span<const Site> sites, Communicator* nccl) {
  Collective(members, sites, nccl).queue();
}

}  // namespace spmdrun::cuda
