#include "tests/interpreter/backends/cuda/stand_in/nccl_processes.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <fstream>
#include <sstream>
#include <utility>

namespace spmdrun::stand_in {
namespace {

constexpr size_t kMaxBufferedBytes = 16;

size_t sent_bytes(const NcclCall& call, int rank, int ranks) {
  if (call.kind == NcclCall::kBroadcast && rank != call.other) return 0;
  return call.count * byte_size(call.dtype) * (call.kind == NcclCall::kReduceScatter ? ranks : 1);
}

std::string parcel_of(const NcclCall& call, int rank, int ranks) {
  return std::string(reinterpret_cast<const char*>(&call), sizeof call)
      .append(static_cast<const char*>(call.send), sent_bytes(call, rank, ranks));
}

NcclCall call_in(const std::string& parcel) {
  NcclCall call;
  std::memcpy(&call, parcel.data(), sizeof call);
  call.send = parcel.data() + sizeof call;
  return call;
}

}  // namespace

DistantRanks::DistantRanks(std::string id, int rank, int ranks) : id_(std::move(id)), rank_(rank), ranks_(ranks) {
  for (int peer = 0; peer < ranks; ++peer) {
    post(kJoining, peer, std::to_string(ranks));
    joiners_.push_back(await(kJoining, peer));
  }
}

std::string DistantRanks::next_path(Tag tag, int from, int to) {
  // A rank's parcels to itself are counted once as they leave, and once as they come.
  const int count = counts_[{tag, from, to}]++;
  return fmt::format("{}.{}.{}.{}.{}", id_, static_cast<char>(tag), from, to, from == to ? count / 2 : count);
}

std::string DistantRanks::post(Tag tag, int to, const std::string& bytes) {
  std::string path = next_path(tag, rank_, to);
  std::ofstream(path + ".draft", std::ios::binary) << bytes;
  require(std::rename((path + ".draft").c_str(), path.c_str()) == 0, "an id that ncclGetUniqueId did not give");
  return path;
}

bool DistantRanks::collect(std::vector<Awaited>& awaited) {
  bool has_all = true;
  for (Awaited& one : awaited) {
    if (one.bytes) continue;
    std::ifstream file(one.path, std::ios::binary);
    has_all = has_all && file.is_open();
    if (!file.is_open()) continue;
    std::ostringstream bytes;
    bytes << file.rdbuf();
    one.bytes = bytes.str();
    std::remove(one.path.c_str());
    if (one.tag == kTransfer && one.bytes->size() > sizeof(NcclCall) + kMaxBufferedBytes) post(kReceipt, one.from, "");
  }
  return has_all;
}

bool DistantRanks::have_all_joined() {
  if (!collect(joiners_)) return false;
  for (const Awaited& joiner : std::exchange(joiners_, {})) {
    require(joiner.bytes == std::to_string(ranks_), "ranks that disagree about a communicator's size");
  }
  return true;
}

bool DistantRanks::have_sends_arrived() const {
  return std::none_of(buffered_sends_.begin(), buffered_sends_.end(),
                      [](const std::string& path) { return std::ifstream(path).is_open(); });
}

std::vector<DistantRanks::Awaited> DistantRanks::begin(const NcclCall& call) {
  if (call.kind == NcclCall::kReceive) return {await(kTransfer, call.other)};
  const std::string parcel = parcel_of(call, rank_, ranks_);
  if (call.kind == NcclCall::kSend) {
    std::string path = post(kTransfer, call.other, parcel);
    if (sent_bytes(call, rank_, ranks_) > kMaxBufferedBytes) return {await(kReceipt, call.other)};
    buffered_sends_.push_back(std::move(path));
    return {};
  }
  std::vector<Awaited> awaited;
  for (int peer = 0; peer < ranks_; ++peer) {
    post(kCollective, peer, parcel);
    awaited.push_back(await(kCollective, peer));
  }
  return awaited;
}

void DistantRanks::complete(const NcclCall& call, const std::vector<Awaited>& arrived) const {
  if (call.kind == NcclCall::kSend) return;
  std::vector<NcclCall> calls;
  std::vector<std::byte> unwanted(call.count * byte_size(call.dtype) * ranks_);
  for (const Awaited& parcel : arrived) {
    calls.push_back(call_in(*parcel.bytes));
    calls.back().receive = parcel.from == rank_ ? call.receive : unwanted.data();
  }
  if (call.kind != NcclCall::kReceive) return match_collective(calls)->run();
  match_transfer(calls[0], call)->run();
}

std::shared_ptr<Work> DistantRanks::work_for(const std::vector<NcclCall>& calls) {
  for (const NcclCall& call : calls) {
    require_buffers(call, rank_, ranks_);
    const bool is_transfer = call.kind == NcclCall::kSend || call.kind == NcclCall::kReceive;
    require(!is_transfer || call.other != rank_, "a send to oneself, which the stand-in has only within one process");
  }
  const auto awaited = std::make_shared<std::vector<std::vector<Awaited>>>();
  auto work = std::make_shared<Work>();
  work->streams = {calls.front().stream};
  work->is_ready = [self = shared_from_this(), calls, awaited] {
    while (awaited->size() < calls.size()) awaited->push_back(self->begin(calls[awaited->size()]));
    bool has_all = true;
    for (std::vector<Awaited>& of_call : *awaited) has_all = self->collect(of_call) && has_all;
    return has_all;
  };
  work->run = [self = shared_from_this(), calls, awaited] {
    for (size_t i = 0; i < calls.size(); ++i) self->complete(calls[i], (*awaited)[i]);
  };
  return work;
}

}  // namespace spmdrun::stand_in
