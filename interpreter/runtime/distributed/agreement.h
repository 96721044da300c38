// The checks that a launch is one job, with one process for each rank of one program. Each throws a Refusal.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "interpreter/runtime/distributed/process_group.h"
#include "ops/ir/input.h"
#include "placement/mesh.h"

namespace spmdrun::distributed {

// A setting that must be the same in every process.
struct Fact {
  std::string subject;  // "the program"
  std::string value;
  std::string remedy;
  Span span;
};

// Every process gives the same subjects, up to the first that differs.
void agree(ProcessGroup& group, const std::vector<Fact>& facts);

// "1204 bytes with checksum 5f3a..."
std::string fingerprint(std::string_view bytes);
// A hash of this executable's file.
std::string build_id();

void require_process_for_each_rank(const Launcher& launcher, const Mesh& mesh);

// Each process reads its own part of each file. Rank 0 reads those parts of its copy, unless that is the very same
// file.
void agree_on_files(ProcessGroup& group, const std::vector<InputSource>& inputs, const Mesh& mesh);

}  // namespace spmdrun::distributed
