#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "tests/interpreter/backends/cuda/stand_in/nccl_group.h"

namespace spmdrun::stand_in {

// One process's rank in a communicator whose other ranks are in other processes of this host. Data goes through files
// whose names start with `id`. A call holds its stream until its peers have made theirs, and a send until it is taken,
// unless it is so short that NCCL would have had room to buffer it.
class DistantRanks : public std::enable_shared_from_this<DistantRanks> {
 public:
  DistantRanks(std::string id, int rank, int ranks);

  int rank() const { return rank_; }
  bool have_all_joined();
  bool have_sends_arrived() const;
  // For this rank's calls in one group.
  std::shared_ptr<Work> work_for(const std::vector<NcclCall>& calls);

 private:
  enum Tag : char { kJoining = 'j', kCollective = 'c', kTransfer = 't', kReceipt = 'r' };
  struct Awaited {
    Tag tag;
    int from;
    std::string path;
    std::optional<std::string> bytes;
  };

  std::string next_path(Tag tag, int from, int to);
  // Returns the file, which its receiver removes.
  std::string post(Tag tag, int to, const std::string& bytes);
  Awaited await(Tag tag, int from) { return {tag, from, next_path(tag, from, rank_), std::nullopt}; }
  bool collect(std::vector<Awaited>& awaited);
  std::vector<Awaited> begin(const NcclCall& call);
  void complete(const NcclCall& call, const std::vector<Awaited>& arrived) const;

  std::string id_;
  int rank_;
  int ranks_;
  std::map<std::tuple<Tag, int, int>, int> counts_;
  std::vector<Awaited> joiners_;
  std::vector<std::string> buffered_sends_;
};

}  // namespace spmdrun::stand_in
