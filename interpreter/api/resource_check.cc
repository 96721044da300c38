// What must hold before a compiled program may run.
#include <fmt/core.h>

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <set>
#include <utility>

#include "interpreter/api/free_memory.h"
#include "interpreter/api/stages.h"
#include "interpreter/report/plain_text.h"
#include "interpreter/verify/verify.h"
#include "support/output_file.h"

namespace spmdrun {
namespace {

// More than any address space: it bounds a claim where the free memory cannot be read.
constexpr double kMaxBytes = 0x1p52;

// Of all the runs in this process.
struct Claims {
  std::mutex mutex;
  std::condition_variable released;
  int64_t bytes = 0;
} claims;

double bytes_of(const Shape& shape, DType dtype) {
  double bytes = byte_size(dtype);
  for (const int64_t size : shape) bytes *= static_cast<double>(size);
  return bytes;
}

void validate_watched_names(const Graph& graph, const std::vector<std::string>& wanted) {
  if (wanted.empty()) return;
  std::set<std::string> bound;
  for (const Instruction& instruction : graph.instructions) {
    const auto* probe = std::get_if<op::Probe>(&instruction.op);
    if (probe == nullptr || probe->purpose != op::Probe::kBinding) continue;
    bound.insert(probe->name);
    for (size_t end = 0; (end = probe->name.find_first_of("[.", end + 1)) != std::string::npos;)
      bound.insert(probe->name.substr(0, end));
  }
  for (const std::string& name : wanted) {
    if (bound.contains(name)) continue;
    const std::string near = nearest_name(name, {bound.begin(), bound.end()});
    refuse(ErrorCode::kUnknownName, {}, fmt::format("cannot watch `{}`: no step assigns a tensor to that name", name),
           near.empty() ? "`spmdrun check` lists the steps" : fmt::format("did you mean `--watch {}`?", near));
  }
}

// Bytes of the host's memory, as doubles because they may be far beyond any machine.
struct MemoryNeeds {
  double ranks = 0;
  double outputs = 0;
  double verification = 0;  // beyond the ranks' memory, which is free again unless they are replayed

  double total() const { return ranks + outputs + verification; }
};

// Of the ranks that share this process's memory.
MemoryNeeds memory_needs(const CheckedProgram& program, const Results& results, const Backend& backend,
                         const Options& options, bool verifies) {
  const Graph& graph = program.graph;
  MemoryNeeds needs;
  const std::optional<int> own = backend.only_rank();
  const std::vector<Process>& processes = results.machine.processes;
  const bool is_limit_shared = own && !free_memory().is_per_process;
  for (int rank = 0; rank < graph.mesh.ranks() && backend.uses_host_memory(); ++rank) {
    const bool is_here =
        !own || rank == *own || (is_limit_shared && processes.at(rank).host == processes.at(*own).host);
    if (is_here) needs.ranks += static_cast<double>(results.planned_bytes[rank]);
  }
  // An input's piece is made on the host, and then copied to its rank.
  double largest_piece = 0;
  for (const InputSource& input : program.inputs) {
    largest_piece = std::max(largest_piece, bytes_of(input.layout.local_shape(0), input.dtype));
  }
  needs.ranks += largest_piece;
  for (const Output& output : program.outputs) {
    const Type& type = graph.type(output.value);
    for (int rank = 0; rank < graph.mesh.ranks(); ++rank) {
      if (type.layout.is_held_by(graph.mesh, rank))
        needs.outputs += bytes_of(type.layout.local_shape(rank), type.dtype);
    }
    // Once whole, and once encoded.
    if (options.whole_outputs) needs.outputs += 2 * bytes_of(type.layout.whole_shape(), type.dtype);
  }
  // A process other than rank 0's holds only its pieces of the outputs, twice while it sends them.
  if (own > 0) return {needs.ranks, 2 * needs.outputs / graph.mesh.ranks(), 0};
  if (verifies) {
    const VerificationBytes bytes = verification_bytes(program);
    needs.verification = std::max(bytes.beside_replay, bytes.alone - needs.ranks);
  }
  if (!options.watch.empty())
    needs.verification = std::max(needs.verification, watching_bytes(program, options.watch).beside_replay);
  return needs;
}

[[noreturn]] void refuse_size(const CheckedProgram& program, const MemoryNeeds& needs, const FreeMemory& free) {
  const Graph& graph = program.graph;
  Diagnostic error = {.code = ErrorCode::kTooBig,
                      .message = fmt::format("the run needs {} of memory, but {} is free {}", bytes_text(needs.total()),
                                             bytes_text(free.bytes), free.limit),
                      .help = "use smaller shapes; `spmdrun check` gives the traffic and the memory without running"};
  if (needs.ranks + needs.outputs <= free.bytes)
    error.help = "use smaller shapes, or run it unchecked with --no-verify";
  double largest = 0;
  for (const Value& value : graph.values) {
    const Shape shape = value.type->layout.whole_shape();
    const double bytes = bytes_of(shape, value.type->dtype);
    if (bytes <= largest) continue;
    largest = bytes;
    const Instruction& definer = graph.instructions[value.definer];
    const auto* input = std::get_if<op::Input>(&definer.op);
    error.span = input != nullptr ? program.inputs[input->index].span : graph.location(definer).span;
    error.why = fmt::format("the largest value: {} of {} is {}", to_string(shape), name_of(value.type->dtype),
                            bytes_text(bytes));
  }
  error.causes = {{{},
                   fmt::format("{} for the ranks, {} for the outputs and {} to verify them", bytes_text(needs.ranks),
                               bytes_text(needs.outputs), bytes_text(needs.verification))}};
  throw Refusal(error);
}

}  // namespace

void validate_options(const CheckedProgram& program, std::vector<FileUse> files, const Options& options) {
  if (options.repeat < 0 || !(options.timeout_seconds > 0)) {
    refuse(ErrorCode::kBadOption, {}, "`repeat` cannot be negative, and `timeout_seconds` must be above 0");
  }
  if (const int ranks = program.graph.mesh.ranks(); ranks > kMaxRunRanks) {
    refuse(
        ErrorCode::kTooBig, {},
        fmt::format("the mesh has {} ranks, and a run may have at most {}", ranks, kMaxRunRanks),
        "run it on a smaller mesh, with --ranks or --mesh; `spmdrun check` gives the traffic and memory for this mesh");
  }
  validate_watched_names(program.graph, options.watch);
  if (options.save_path.empty()) return;
  for (const InputSource& input : program.inputs) {
    if (const auto* stored = std::get_if<StoredTensor>(&input.values)) files.push_back({stored->path, stored->span});
  }
  for (const FileUse& file : files) {
    if (!is_same_file(file.path, options.save_path)) continue;
    refuse(ErrorCode::kUnwritableFile, file.span,
           fmt::format("--save would overwrite {}, which the program reads", options.save_path),
           "save to another file");
  }
}

MemoryClaim::MemoryClaim(const CheckedProgram& program, const Results& results, const Backend& backend,
                         const Options& options, bool verifies) {
  const MemoryNeeds needs = memory_needs(program, results, backend, options, verifies);
  rank_bytes_ = needs.ranks;
  if (const std::optional<FreeMemory> free = acquire(needs.total())) refuse_size(program, needs, *free);
}

MemoryClaim::~MemoryClaim() { release(); }

void MemoryClaim::renew(const char* phase, const VerificationBytes& bytes) {
  const double total = std::max(bytes.beside_replay > 0 ? rank_bytes_ + bytes.beside_replay : 0, bytes.alone);
  // Two runs that each waited with a claim would wait for ever.
  release();
  if (const std::optional<FreeMemory> free = acquire(total)) {
    fail(ErrorCode::kOutOfMemory, {},
         fmt::format("{} needs {} more of memory, but {} is free {}", phase, bytes_text(total), bytes_text(free->bytes),
                     free->limit),
         "free some memory, or use smaller shapes");
  }
}

std::optional<FreeMemory> MemoryClaim::acquire(double bytes) {
  std::unique_lock lock(claims.mutex);
  while (true) {
    FreeMemory free = free_memory();
    free.bytes = std::min(free.bytes, kMaxBytes);
    const auto claimed = static_cast<double>(claims.bytes);
    if (bytes + claimed <= free.bytes) break;
    if (bytes > free.bytes + claimed) return free;
    claims.released.wait(lock);
  }
  bytes_ = static_cast<int64_t>(bytes);
  claims.bytes += bytes_;
  return std::nullopt;
}

void MemoryClaim::release() {
  const std::lock_guard lock(claims.mutex);
  claims.bytes -= std::exchange(bytes_, 0);
  claims.released.notify_all();
}

}  // namespace spmdrun
