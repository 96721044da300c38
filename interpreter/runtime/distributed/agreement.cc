#include "interpreter/runtime/distributed/agreement.h"

#include <fmt/core.h>
#include <sys/stat.h>

#include <fstream>
#include <functional>
#include <map>

#include "interpreter/io/inputs.h"
#include "interpreter/runtime/distributed/serialization.h"
#include "support/hash.h"

namespace spmdrun::distributed {
namespace {

constexpr const char* kCopyTheFile = "put the same file on every host, or on a file system that they share";

[[noreturn]] void refuse_difference(const ProcessGroup& group, const Fact& fact, const std::vector<int>& ranks,
                                    const std::string& theirs) {
  std::string message = fmt::format("the processes differ in {}: {} has {}, but {} has {}", fact.subject, group.name(0),
                                    fact.value, group.name(ranks.front()), theirs);
  if (ranks.size() > 1) message += fmt::format("; {} of the {} differ from rank 0", ranks.size(), group.size());
  refuse(ErrorCode::kProcessesDiffer, fact.span, message, fact.remedy);
}

std::string likely_cause(const Launcher& launcher, const Mesh& mesh) {
  const int ranks = mesh.ranks();
  const std::string resize = mesh.axis_count() == 1 ? fmt::format("--ranks {}", launcher.size) : "--mesh";
  std::string remedy =
      fmt::format("start {} process{}, or change the mesh with {}", ranks, ranks == 1 ? "" : "es", resize);
  if (launcher.size == 1) remedy += "; SPMDRUN_LAUNCHER=none runs every rank in this process";
  if (ranks <= launcher.size || ranks % launcher.size != 0 || launcher.allocated_nodes == 1) return remedy;
  const int worlds = ranks / launcher.size;
  const std::string nodes = launcher.allocated_nodes == worlds
                                ? fmt::format("the job has {} nodes, so each has probably been", worlds)
                                : fmt::format("if the job has {} nodes, each has been", worlds);
  const char* fix = launcher.name == "torchrun" ? "give every torchrun the same --nnodes and --rdzv-endpoint"
                                                : "run the launcher once, for all the nodes";
  return fmt::format("{} started as a separate job: {}. Otherwise {}", nodes, fix, remedy);
}

// Equal only for one file, seen from one host.
std::string identity_of(const std::string& host, const std::string& path) {
  struct stat file = {};
  if (stat(path.c_str(), &file) != 0) return "";
  return fmt::format("{} {} {} {} {}.{}", host, file.st_dev, file.st_ino, file.st_size, file.st_ctim.tv_sec,
                     file.st_ctim.tv_nsec);
}

// The ranks' own files have none, so they are always compared by their values.
std::string identity_of(const std::string& host, const InputSource& input) {
  const auto* stored = std::get_if<StoredTensor>(&input.values);
  return stored == nullptr ? "" : identity_of(host, stored->path);
}

// What a rank reads of an input, or null if that is no file.
const StoredTensor* file_of(const InputSource& input, int rank) {
  const auto* pieces = std::get_if<std::shared_ptr<const StoredPieces>>(&input.values);
  if (pieces == nullptr) return std::get_if<StoredTensor>(&input.values);
  const std::optional<StoredTensor>& piece = (*pieces)->at(rank);
  return piece ? &*piece : nullptr;
}

std::string header_text(const StoredTensor& stored) {
  return fmt::format("{} of {}", to_string(stored.shape), name_of(stored.dtype));
}

// Every process works out the layout from the headers of all the ranks' files.
Fact headers_of(const InputSource& input, const StoredPieces& pieces) {
  std::string headers;
  for (const std::optional<StoredTensor>& piece : pieces) headers += piece ? header_text(*piece) + ";" : ";";
  return {"the shapes and types in the ranks' files of " + input.name, fingerprint(headers), kCopyTheFile, input.span};
}

std::string fingerprint_of_piece(const InputSource& input, const Mesh& mesh, int rank) {
  if (!input.layout.is_held_by(mesh, rank)) return "";
  const HostTensor piece = input_piece(input, mesh, rank);
  return fingerprint({reinterpret_cast<const char*>(piece.bytes.data()), piece.bytes.size()});
}

void compare_pieces(const ProcessGroup& group, const InputSource& input, const Mesh& mesh,
                    const std::vector<std::string>& theirs) {
  std::map<std::string, std::string> own_by_box;
  for (int rank = 1; rank < group.size(); ++rank) {
    if (theirs[rank].empty()) continue;
    const Box box = input.layout.box(rank);
    const StoredTensor& stored = *file_of(input, rank);
    std::string& own = own_by_box[to_string(box.offset) + to_string(box.size) + stored.path + stored.key];
    if (own.empty()) own = fingerprint_of_piece(input, mesh, rank);
    if (own == theirs[rank]) continue;
    const std::string subject = fmt::format("rank {}'s part of {}", rank, stored.path);
    refuse_difference(group, {subject, own, kCopyTheFile, stored.span}, {rank}, theirs[rank]);
  }
}

}  // namespace

void agree(ProcessGroup& group, const std::vector<Fact>& facts) {
  std::vector<std::string> values;
  values.reserve(facts.size());
  for (const Fact& fact : facts) values.push_back(fact.value);
  std::vector<std::vector<std::string>> all;
  for (std::string& given : group.gather(encode(values))) {
    all.push_back(decode<std::vector<std::string>>(std::move(given)));
    all.back().resize(facts.size(), "none");
  }
  for (size_t i = 0; i < facts.size(); ++i) {
    std::vector<int> differing;
    for (int rank = 1; rank < static_cast<int>(all.size()); ++rank) {
      if (all[rank][i] != values[i]) differing.push_back(rank);
    }
    if (!differing.empty()) refuse_difference(group, facts[i], differing, all[differing.front()][i]);
  }
  group.broadcast("");
}

std::string fingerprint(std::string_view bytes) {
  return fmt::format("{} bytes with checksum {:016x}", bytes.size(), std::hash<std::string_view>()(bytes));
}

std::string build_id() {
  std::ifstream executable("/proc/self/exe", std::ios::binary);
  uint64_t hash = 0;
  for (std::string block(1 << 16, '\0'); executable.read(block.data(), std::ssize(block)).gcount() > 0;) {
    hash = splitmix64(hash ^ std::hash<std::string_view>()({block.data(), static_cast<size_t>(executable.gcount())}));
  }
  return fmt::format("{:012x}", hash >> 16);
}

void require_process_for_each_rank(const Launcher& launcher, const Mesh& mesh) {
  if (mesh.ranks() == launcher.size) return;
  refuse(ErrorCode::kWrongLaunch, {},
         fmt::format("{}, but the mesh has {} rank{}", launcher.account(), mesh.ranks(), mesh.ranks() == 1 ? "" : "s"),
         likely_cause(launcher, mesh));
}

void agree_on_files(ProcessGroup& group, const std::vector<InputSource>& inputs, const Mesh& mesh) {
  std::vector<const InputSource*> from_files;
  std::vector<Fact> headers;
  std::vector<std::string> identities;
  for (const InputSource& input : inputs) {
    if (const auto* stored = std::get_if<StoredTensor>(&input.values)) {
      headers.push_back({stored->path, header_text(*stored), kCopyTheFile, stored->span});
    } else if (const auto* pieces = std::get_if<std::shared_ptr<const StoredPieces>>(&input.values)) {
      headers.push_back(headers_of(input, **pieces));
    } else {
      continue;
    }
    from_files.push_back(&input);
    identities.push_back(identity_of(group.host(group.rank()), input));
  }
  if (from_files.empty()) return;
  agree(group, headers);

  const auto leaders_identities = decode<std::vector<std::string>>(group.broadcast(encode(identities)));
  for (size_t i = 0; i < from_files.size(); ++i) {
    const bool is_leaders_file = !identities[i].empty() && identities[i] == leaders_identities.at(i);
    const std::vector<std::string> all =
        group.gather(is_leaders_file ? "" : fingerprint_of_piece(*from_files[i], mesh, group.rank()));
    if (group.is_leader()) compare_pieces(group, *from_files[i], mesh, all);
  }
}

}  // namespace spmdrun::distributed
