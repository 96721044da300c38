#include <doctest/doctest.h>
#include <unistd.h>

#include <cstdlib>
#include <map>
#include <thread>

#include "interpreter/runtime/distributed/agreement.h"
#include "interpreter/runtime/distributed/rendezvous.h"
#include "interpreter/runtime/distributed/serialization.h"
#include "tests/common/scratch.h"

namespace spmdrun::distributed {
namespace {

using Variables = std::map<std::string, std::string>;

std::string seen_in(Variables variables, const Variables& inherited = {}) try {
  variables.insert(inherited.begin(), inherited.end());
  const std::optional<Launcher> launcher =
      find_launcher([&](const char* name) { return variables.contains(name) ? variables[name].c_str() : nullptr; });
  if (!launcher) return "alone";
  return launcher->name + " " + std::to_string(launcher->rank) + "/" + std::to_string(launcher->size) +
         (launcher->mpi == MpiFamily::kNone ? "" : (launcher->mpi == MpiFamily::kOpenMpi ? " open" : " mpich"));
} catch (const Refusal& refusal) {
  return name_of(refusal.diagnostics.front().code);
}

TEST_CASE("the innermost launcher counts, and a batch script or a shell is none") {
  const Variables batch = {{"SLURM_NTASKS", "8"}, {"SLURM_PROCID", "0"}, {"SLURM_JOB_ID", "7"}};
  const Variables step = {
      {"SLURM_NTASKS", "8"}, {"SLURM_STEP_NUM_TASKS", "2"}, {"SLURM_PROCID", "1"}, {"SLURM_STEP_ID", "0"}};
  const Variables open_mpi = {{"OMPI_COMM_WORLD_SIZE", "4"}, {"OMPI_COMM_WORLD_RANK", "3"}};
  const Variables torch = {{"WORLD_SIZE", "16"}, {"RANK", "9"}, {"TORCHELASTIC_RUN_ID", "none"}};
  CHECK(seen_in({}) == "alone");
  CHECK(seen_in(batch) == "alone");
  CHECK(seen_in({{"SLURM_STEP_ID", "4294967290"}}, batch) == "alone");
  CHECK(seen_in({{"SLURM_PTY_PORT", "1"}}, step) == "alone");
  CHECK(seen_in({{"WORLD_SIZE", "8"}}) == "alone");
  CHECK(seen_in({{"SPMDRUN_LAUNCHER", "none"}}, open_mpi) == "alone");
  CHECK(seen_in(step) == "srun 1/2");
  const Variables one_task = {
      {"SLURM_NTASKS", "8"}, {"SLURM_STEP_NUM_TASKS", "1"}, {"SLURM_PROCID", "0"}, {"SLURM_STEP_ID", "0"}};
  CHECK(seen_in(one_task) == "alone");
  CHECK(seen_in({{"PMIX_RANK", "0"}}, one_task) == "alone");
  CHECK(seen_in({{"PMI_RANK", "0"}, {"PMI_SIZE", "1"}}, one_task) == "alone");
  CHECK(seen_in({{"WORLD_SIZE", "1"}, {"RANK", "0"}}, one_task) == "alone");
  CHECK(seen_in({{"PMIX_RANK", "0"}, {"WORLD_SIZE", "4"}, {"RANK", "2"}}, one_task) == "torchrun 2/4");
  CHECK(seen_in({{"OMPI_COMM_WORLD_SIZE", "4"}, {"OMPI_COMM_WORLD_RANK", "2"}}, one_task) == "mpirun 2/4 open");
  CHECK(seen_in({{"PMIX_RANK", "1"}, {"WORLD_SIZE", "2"}, {"RANK", "1"}}, step) == "srun 1/2 open");
  CHECK(seen_in({{"PMI_RANK", "1"}, {"PMI_SIZE", "2"}}, step) == "srun 1/2 mpich");
  CHECK(seen_in({{"PMI_RANK", "2"}, {"PMI_SIZE", "3"}, {"MPI_LOCALRANKID", "0"}}, step) == "mpirun 2/3 mpich");
  CHECK(seen_in(open_mpi, step) == "mpirun 3/4 open");
  CHECK(seen_in(torch, step) == "torchrun 9/16");
  CHECK(seen_in(torch, open_mpi) == "torchrun 9/16");
  CHECK(seen_in({{"RANK", "16"}}, torch) == "wrong-launch");
  CHECK(seen_in({{"WORLD_SIZE", "two"}}, torch) == "wrong-launch");
  CHECK(seen_in({{"SPMDRUN_LAUNCHER", "off"}}) == "wrong-launch");
}

TEST_CASE("a world of one node is named as the likely cause") {
  Launcher launcher = {"torchrun", "WORLD_SIZE", 0, 8};
  launcher.allocated_nodes = 2;
  const auto help_for = [&](int ranks) -> std::string {
    try {
      require_process_for_each_rank(launcher, Mesh({{"world", ranks}}));
      return "";
    } catch (const Refusal& refusal) {
      return refusal.diagnostics.front().help;
    }
  };
  CHECK(help_for(8).empty());
  CHECK(help_for(16).starts_with("the job has 2 nodes, so each has probably been started as a separate job"));
  CHECK(help_for(3) == "start 3 processes, or change the mesh with --ranks 8");
}

TEST_CASE("a message that is cut off is never read") {
  const std::vector<Diagnostic> sent = {
      {ErrorCode::kBadValue, "message", {0, 1, 2}, "help", "", {{{0, 3, 4}, "cause"}}}};
  const std::string bytes = encode(sent);
  CHECK(decode<std::vector<Diagnostic>>(bytes).at(0).causes.at(0).text == "cause");
  for (size_t length = 0; length < bytes.size(); ++length) {
    CHECK_THROWS_AS(decode<std::vector<Diagnostic>>(bytes.substr(0, length)), std::runtime_error);
  }
}

TEST_CASE("a foreign message is never read, and a false length allocates nothing") {
  const std::string bytes = encode(std::vector<std::string>{"text"});
  const char* const foreign = "a message from another process is not of the kind expected";
  CHECK_THROWS_WITH(decode<std::string>(bytes), foreign);
  CHECK_THROWS_WITH(decode<std::vector<std::string>>(bytes + "more"), foreign);
  CHECK_THROWS_WITH(decode<std::vector<std::string>>(std::string(100, '\xff')), foreign);
  for (size_t at = 0; at < bytes.size() - 4; ++at) {
    std::string damaged = bytes;
    damaged[at] ^= 0x40;
    CHECK_THROWS_AS(decode<std::vector<std::string>>(damaged), std::runtime_error);
  }
}

struct Member {
  int rank;
  int size;
  double delay = 0;
};

// Each member is a thread. Gives what its `work` returned, or its error.
std::vector<std::string> meet(const std::string& file, const std::vector<Member>& members,
                              const std::function<std::string(ProcessGroup&)>& work, double seconds_to_meet = 60) {
  std::vector<std::string> results(members.size());
  std::vector<std::jthread> threads;
  for (size_t i = 0; i < members.size(); ++i) {
    threads.emplace_back([&, i] {
      std::this_thread::sleep_for(Seconds(members[i].delay));
      const Launcher launcher = {"torchrun", "WORLD_SIZE", members[i].rank, members[i].size};
      ProcessGroup group(launcher, Seconds(60),
                         [](const Diagnostic& /*why*/, const Sources& /*sources*/) { std::abort(); });
      std::optional<Status> problem;
      try {
        group.connect([&](Deadline /*deadline*/) {
          return open_rendezvous(file, launcher, deadline_after(Seconds(seconds_to_meet)));
        });
        results[i] = work(group);
      } catch (const DiagnosedError& error) {
        results[i] = name_of(error.diagnostics.front().code) + ": " + error.what();
        problem = {true, error.diagnostics};
      }
      if (group.is_connected()) results[i] += " -> " + std::to_string(group.finish(problem ? 2 : 0, problem).status);
    });
  }
  threads.clear();
  return results;
}

std::string list_ranks(ProcessGroup& group) {
  std::string all;
  for (const std::string& given : group.all_gather(std::to_string(group.rank()))) all += given;
  return all;
}

bool says(const std::string& text, const char* part) { return text.find(part) != std::string::npos; }

struct Place {
  testing::Scratch scratch;
  std::string file = scratch.path("job");
};

TEST_CASE_FIXTURE(Place, "messages of any length arrive whole, and the rendezvous leaves nothing behind") {
  const auto message_of = [](int rank) {
    std::string received(rank * size_t{3} * (Channel::kMaxPacketBytes - 2), '\0');
    for (size_t i = 0; i < received.size(); i += 1001) received[i] = static_cast<char>(i + rank);
    return received;
  };
  const auto results = meet(file, {{0, 3}, {1, 3}, {2, 3}}, [&](ProcessGroup& group) {
    const bool is_whole =
        group.all_gather(message_of(group.rank())) == std::vector{message_of(0), message_of(1), message_of(2)};
    return is_whole ? "whole" : "damaged";
  });
  CHECK(results == std::vector<std::string>(3, "whole -> 0"));
  CHECK(scratch.names().empty());
}

TEST_CASE_FIXTURE(Place, "a dead job's file and folder mislead nobody") {
  scratch.write("job", "spmdrun rendezvous\n0123456789ab\n");
  for (const char* name : {"hello-1-2-ba9876543210", "welcome-ba9876543210", "0-1-0"}) {
    scratch.write(std::string("job.0123456789ab/") + name, "stale");
  }
  CHECK(meet(file, {{0, 2, 0.3}, {1, 2}}, list_ranks) == std::vector<std::string>(2, "01 -> 0"));
}

TEST_CASE_FIXTURE(Place, "a file of the user's is not replaced") {
  scratch.write("job", "mesh: 2\n");
  for (const std::string& result : meet(file, {{0, 2}, {1, 2}}, list_ranks))
    CHECK(result.starts_with("unwritable-file"));
  CHECK(scratch.read("job") == "mesh: 2\n");
}

TEST_CASE_FIXTURE(Place, "a wrong rendezvous says who came") {
  CHECK(says(meet(file, {{0, 4}, {2, 4}}, list_ranks, 1)[0], "ranks 1 and 3 of 4 had not connected"));
  CHECK(says(meet(file, {{1, 2}}, list_ranks, 0.1)[0], "rank 0 had not answered"));
  CHECK(says(meet(file, {{0, 2}, {1, 3}}, list_ranks, 1)[0], "but rank 1 of 3 connected"));
  CHECK(says(meet(file, {{0, 3}, {1, 3}, {1, 3}}, list_ranks, 1)[0], "as rank 1 of 3"));
  const auto leaders = meet(file, {{0, 2}, {0, 2, 0.1}}, list_ranks, 1);
  CHECK(says(leaders[0] + leaders[1], "as rank 0 of 2"));
}

TEST_CASE_FIXTURE(Place, "a difference, or one process's refusal, is rank 0's to report and gives all its status") {
  const auto differing = meet(file, {{0, 3}, {1, 3}, {2, 3}}, [](ProcessGroup& group) {
    agree(group, {{"colour", "red"}, {"size", group.rank() == 2 ? "large" : "small"}});
    return "agreed";
  });
  CHECK(differing[0].starts_with("processes-differ: the processes differ in size: rank 0"));
  CHECK(says(differing[0], "has small, but rank 2"));
  const auto refused = meet(file, {{0, 3}, {1, 3}, {2, 3}}, [](ProcessGroup& group) {
    if (group.rank() == 1) refuse(ErrorCode::kUnreadableFile, {}, "it is missing");
    return list_ranks(group);
  });
  CHECK(refused[0].starts_with("unreadable-file: on rank 1 (on "));
  for (int rank = 0; rank < 3; ++rank) CHECK((differing[rank].ends_with("-> 2") && refused[rank].ends_with("-> 2")));
}

}  // namespace
}  // namespace spmdrun::distributed
