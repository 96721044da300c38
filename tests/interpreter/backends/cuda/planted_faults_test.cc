// The emulator is worth only what it refuses. Each kernel runs rightly, and then with one mistake.
#include <doctest/doctest.h>

#include <regex>
#include <string>
#include <utility>
#include <vector>

#include "support/diagnostic.h"
#include "tests/interpreter/backends/cuda/sample_kernels.h"
#include "tests/interpreter/backends/cuda/sample_launcher.h"
#include "tests/interpreter/backends/cuda/stand_in/stand_in.h"

namespace spmdrun {
namespace {

using samples::Mistake;

const std::vector<std::pair<Mistake, std::string>> kMistakes = {
    {Mistake::kMisalignedGlobal, "a misaligned 8-byte read at global"},
    {Mistake::kMisalignedShared, "a misaligned 4-byte read at shared"},
    {Mistake::kPastGlobal, "an out-of-bounds 4-byte read at global.* thread 63 of block \\(1, 0, 0\\)"},
    {Mistake::kPastShared, "an out-of-bounds 4-byte read at shared.* thread 63 of block \\(0, 0, 0\\)"},
    {Mistake::kPastLocal, "an out-of-bounds 4-byte read at local.* thread 7 "},
    {Mistake::kTwoWriters, "a race between another thread's write .* write at global"},
    {Mistake::kWriterInAnotherBlock, "a race between another block's write .* read at global"},
    {Mistake::kNoBlockBarrier, "a race between another thread's read .* write at shared"},
    {Mistake::kNoBarrierAfterReads, "a race between another thread's read .* write at shared"},
    {Mistake::kNoWarpBarrier, "a race between another thread's read .* write at shared"},
    {Mistake::kWarpBarrierBetweenWarps, "a race between another thread's write .* read at shared"},
    {Mistake::kWiderStore, "a race between another thread's write .* 1-byte write at global"},
    {Mistake::kPlainAmongAtomics, "a race between another thread's read .* atomic operation at global"},
    {Mistake::kDivergentBarrier, "a deadlock"},
    {Mistake::kShuffleWithoutSelf, "a warp operation whose mask leaves out the thread"},
    {Mistake::kTrap, "a trap"},
};

TEST_CASE("each planted mistake is a fault that names its kernel, and its right form is not") {
  for (const auto& entry : kMistakes) {
    const Mistake mistake = entry.first;
    const std::string& complaint = entry.second;
    INFO(static_cast<int>(mistake));
    stand_in::reset({});
    SampleLauncher gpu;
    uint32_t* memory = gpu.upload(std::vector<uint32_t>(256));
    CHECK_NOTHROW(gpu.run(samples::plant, {2, 64}, mistake, 0, memory));
    for (const std::string& violation : stand_in::take_violations()) FAIL_CHECK(violation);

    CHECK_THROWS_AS(gpu.run(samples::plant, {2, 64}, mistake, 1, memory), Failure);
    const std::vector<std::string> violations = stand_in::take_violations();
    REQUIRE(violations.size() == 1);
    CHECK_MESSAGE(std::regex_search(violations[0], std::regex(complaint + ".*samples::plant")), violations[0]);
  }
}

TEST_CASE("dynamic shared memory ends where the launch says") {
  stand_in::reset({});
  SampleLauncher gpu;
  uint16_t* memory = gpu.upload(std::vector<uint16_t>(8));
  CHECK_THROWS_AS(gpu.run(samples::transpose, {1, {2, 2}, 7}, memory, memory + 4), Failure);
  CHECK(stand_in::take_violations().at(0).starts_with("an out-of-bounds 2-byte write at shared"));
}

}  // namespace
}  // namespace spmdrun
