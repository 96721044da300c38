#include "interpreter/backends/mpi/mpi_backend.h"

#include <fmt/core.h>
#include <sched.h>

#include <algorithm>
#include <deque>
#include <map>
#include <utility>

#include "interpreter/backends/cpu/cpu_backend.h"
#include "support/poll.h"

namespace spmdrun::mpi {
namespace {

// Processes of one host that the launcher has bound to the same cores, or to none, share them.
int own_cores(Peers& peers) {
  cpu_set_t allowed;
  CPU_ZERO(&allowed);
  sched_getaffinity(0, sizeof allowed, &allowed);
  const std::string own = peers.host(peers.rank()) + std::string(reinterpret_cast<char*>(&allowed), sizeof allowed);
  const std::vector<std::string> all = peers.all_gather(own);
  return std::max(1, CPU_COUNT(&allowed) / static_cast<int>(std::ranges::count(all, own)));
}

// One rank on the CPU. Its exchanges are MPI's non-blocking collectives, on a communicator for each group. All the
// calls of an exchange are made when it is posted, so every member makes them in one order, and polling any request
// moves them all on.
class MpiBackend : public Backend, public Transport {
 public:
  MpiBackend(Library& library, Peers& peers, Mesh mesh, int max_call_bytes)
      : library_(library), peers_(peers), mesh_(std::move(mesh)), max_call_bytes_(max_call_bytes) {}

  ~MpiBackend() override {
    if (!posted_.empty()) {
      // A collective cannot be cancelled, so MPI may use its buffers and counts until the process ends.
      static auto* const abandoned = new std::deque<std::pair<std::unique_ptr<Backend>, Posted>>;
      abandoned->emplace_back(std::move(cpu_), std::move(posted_));
      return;
    }
    try {
      for (const auto& entry : communicators_) library_.free(entry.second);
    } catch (const std::exception&) {
      // The channel will find what is wrong with MPI.
    }
  }

  std::string name() const override { return cpu_->name(); }
  std::string description() const override { return fmt::format("cpu, {} thread{}", cores_, cores_ == 1 ? "" : "s"); }
  int workers() const override { return 1; }
  bool uses_host_memory() const override { return true; }
  std::optional<int> only_rank() const override { return peers_.rank(); }

  Device& device(int /*rank*/) override { return cpu_->device(0); }
  Transport& transport() override { return *this; }

  // Every process calls it, with the same groups.
  void prepare(std::span<const AxisSet> groups, int64_t /*largest_reduction*/, Deadline deadline) override {
    cpu_->prepare({}, 0, deadline);
    const int rank = peers_.rank();
    for (const AxisSet axes : groups) {
      if (communicators_.contains(axes)) continue;
      peers_.all_gather("");  // the split would wait for ever for a process that has failed
      communicators_.emplace(axes, library_.split(mesh_.member(rank, axes, 0), mesh_.index_in_group(rank, axes)));
    }
  }

  void post(int rank, const Exchange& exchange) override {
    const LibraryLimits limits = {.max_count = max_call_bytes_ / byte_size(exchange.dtype),
                                  .takes_uneven_blocks = true};
    std::vector<Request>& requests = posted_[&exchange];
    for (const LibraryCall& call : library_calls(exchange, mesh_.index_in_group(rank, exchange.axes), limits)) {
      requests.push_back(library_.start(communicators_.at(exchange.axes), call));
    }
  }

  bool poll(int /*rank*/, const Exchange& exchange) override {
    if (!are_done(posted_[&exchange])) return false;
    posted_.erase(&exchange);
    return true;
  }

  bool poll_exchanges() override {
    while (!posted_.empty() && are_done(posted_.begin()->second)) posted_.erase(posted_.begin());
    return posted_.empty();
  }

 private:
  using Posted = std::map<const Exchange*, std::vector<Request>>;

  bool are_done(std::vector<Request>& requests) {
    // MPI moves data only within its calls. One that takes this long has moved some, and the next may well move more.
    constexpr std::chrono::microseconds kIdleTest(20);
    constexpr std::chrono::milliseconds kMaxPoll(2);
    const Deadline start = Deadline::clock::now();
    for (Deadline before = start; !requests.empty();) {
      const bool is_done = library_.is_done(requests.back());
      const Deadline now = Deadline::clock::now();
      if (is_done) {
        requests.pop_back();
      } else if (now - before < kIdleTest || now - start > kMaxPoll) {
        return false;
      }
      before = now;
    }
    return true;
  }

  Library& library_;
  Peers& peers_;
  Mesh mesh_;
  int max_call_bytes_;
  int cores_ = own_cores(peers_);
  std::unique_ptr<Backend> cpu_ = open_cpu_backend_on(Mesh(), cores_);
  std::map<AxisSet, Communicator> communicators_;
  Posted posted_;
};

}  // namespace

std::unique_ptr<Backend> open_backend(Library& library, Peers& peers, const Mesh& mesh, int max_call_bytes) {
  return std::make_unique<MpiBackend>(library, peers, mesh, max_call_bytes);
}

}  // namespace spmdrun::mpi
