// Plans one program on many meshes, and with many values of its params.
#include <fmt/core.h>

#include <algorithm>
#include <atomic>

#include "interpreter/api/stages.h"
#include "interpreter/frontend/sema/check.h"
#include "interpreter/frontend/syntax/parse.h"
#include "interpreter/frontend/syntax/text.h"
#include "interpreter/perf/predict.h"
#include "support/thread_pool.h"

namespace spmdrun {
namespace {

// Each plan keeps a few numbers for each of its ranks.
constexpr size_t kMaxCandidates = 4096;
constexpr size_t kMaxRanksOfAllCandidates = size_t{1} << 28;
// A plan of a large model takes some hundred megabytes while it is made.
constexpr int kMaxWorkers = 16;

struct Candidate {
  Overrides overrides;
  std::vector<std::pair<std::string, std::string>> varied;
};

void require_few_enough(size_t candidates, int ranks) {
  const size_t most = std::min(kMaxCandidates, kMaxRanksOfAllCandidates / ranks);
  if (candidates <= most) return;
  refuse(ErrorCode::kTooBig, {}, fmt::format("there are more than {} plans to try", most),
         "fix the size of an axis with --mesh, or give --vary fewer values");
}

// Adds every way to give the `open` axes sizes whose product is `rest`.
void add_meshes(const Overrides& start, std::span<const std::string> open, int rest, int ranks,
                std::vector<Overrides>& meshes) {
  if (open.empty()) {
    if (rest == 1) meshes.push_back(start);
    return require_few_enough(meshes.size(), ranks);
  }
  for (int size = rest; size >= (open.size() == 1 ? rest : 1); --size) {
    if (rest % size != 0) continue;
    Overrides next = start;
    next.mesh.push_back({open[0], size});
    add_meshes(next, open.subspan(1), rest / size, ranks, meshes);
  }
}

// The axes that `overrides` gives keep their sizes.
std::vector<Overrides> meshes_of_size(const Mesh& written, const Overrides& overrides, int ranks) {
  std::vector<std::string> open;
  int fixed = 1;
  for (const MeshAxis& axis : written.axes()) {
    if (overrides.ranks || std::ranges::count(overrides.mesh, axis.name, &MeshAxis::name) > 0) {
      fixed *= axis.size;
    } else {
      open.push_back(axis.name);
    }
  }
  std::vector<Overrides> meshes;
  if (ranks % fixed == 0) add_meshes(overrides, open, ranks / fixed, ranks, meshes);
  if (!meshes.empty()) return meshes;
  refuse(ErrorCode::kBadOption, {},
         fmt::format("no mesh of {} ranks has the sizes that were given, whose product is {}", ranks, fixed),
         "with --search, give --mesh only the axes that should stay fixed, with sizes that divide the number of ranks");
}

std::vector<Candidate> with_each_value(const std::vector<Overrides>& meshes, const PlanSweep& sweep) {
  std::vector<Candidate> candidates;
  candidates.reserve(meshes.size());
  for (const Overrides& mesh : meshes) candidates.push_back({mesh});
  for (const VariedParam& param : sweep.varied) {
    require_few_enough(candidates.size() * param.values.size(), sweep.ranks.value_or(1));
    std::vector<Candidate> more;
    for (const Candidate& candidate : candidates) {
      for (const std::string& value : param.values) {
        Candidate& next = more.emplace_back(candidate);
        next.overrides.params.emplace_back(param.name, value);
        next.varied.emplace_back(param.name, value);
      }
    }
    candidates = std::move(more);
  }
  return candidates;
}

std::vector<Report> plan_each(const ProgramFile& file, const std::vector<Candidate>& candidates,
                              const Hardware& hardware, const Options& options) {
  std::vector<Report> plans(candidates.size());
  std::atomic<size_t> next = 0;
  ThreadPool pool(std::min({available_cores(), kMaxWorkers, static_cast<int>(candidates.size())}));
  pool.run([&](int worker) {
    for (size_t i = next++; i < candidates.size(); i = next++) {
      if (worker == 0 && options.progress)
        options.progress("planning", static_cast<double>(i) / static_cast<double>(candidates.size()));
      plans[i] = Program::compile(file, candidates[i].overrides).predict(hardware, options);
      plans[i].varied = candidates[i].varied;
    }
  });
  return plans;
}

// Moves out of `plans` what a search drops, and sorts the rest.
void keep_best(PlanComparison& result) {
  std::vector<Report> fitting;
  for (Report& plan : result.plans) {
    const bool fits = plan.verdict == Verdict::kChecked && plan.prediction->fits();
    (fits ? fitting : (plan.prediction ? result.too_large : result.refused)).push_back(std::move(plan));
  }
  std::ranges::stable_sort(fitting, {}, [](const Report& plan) { return plan.prediction->seconds; });
  std::ranges::stable_sort(result.too_large, {},
                           [](const Report& plan) { return plan.prediction->memory.needed_bytes(); });
  result.plans = std::move(fitting);
}

}  // namespace

PlanComparison compare_plans(const ProgramFile& file, const std::vector<Overrides>& meshes, const PlanSweep& sweep,
                             const Hardware& hardware, const Options& options) {
  PlanComparison result = {.searched_ranks = sweep.ranks};
  Report early = {.program = file.path};
  const std::optional<Error> error = attempt([&] {
    // It is read once, since it may be standard input.
    Sources& sources = early.sources;
    const int source = file.text ? sources.add(file.path, syntax::normalize_text(*file.text))
                                 : syntax::read_source(file.path, sources);
    std::vector<Overrides> tried = sweep.ranks ? std::vector<Overrides>() : meshes;
    for (size_t i = 0; i < meshes.size() && sweep.ranks; ++i) {
      const Mesh written = mesh_of(load_program(sources, with_folder(meshes[i], file.path)), meshes[i]);
      std::ranges::move(meshes_of_size(written, meshes[i], *sweep.ranks), std::back_inserter(tried));
    }
    result.plans = plan_each({file.path, sources.text(source)}, with_each_value(tried, sweep), hardware, options);
  });
  if (error) {
    early.stop(error->verdict, error->diagnostics);
    result.stopped = std::move(early);
  } else if (sweep.ranks) {
    keep_best(result);
  }
  return result;
}

}  // namespace spmdrun
