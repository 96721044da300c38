#include "interpreter/compiler/schedule_collectives.h"

#include <algorithm>
#include <optional>
#include <set>
#include <tuple>
#include <utility>

#include "interpreter/compiler/planner.h"
#include "ops/ir/elision.h"
#include "support/saturating.h"

namespace spmdrun {
namespace {

// One forward pass over the instructions that a rank runs.
class RankScheduler : RankView {
 public:
  RankScheduler(GraphAnalysis& analysis, int rank) : RankView(analysis, rank), origins_(graph().values.size()) {}

  std::vector<CollectiveDone> run() && {
    for (int at = 0; at < graph().size(); ++at) {
      const Instruction& instruction = graph().instructions[at];
      if (!has_part_in(at) || is_skipped(instruction, analysis().skipped)) continue;
      now_ = {at};
      const auto* collective = std::get_if<op::Collective>(&instruction.op);
      if (collective != nullptr && !is_identity(*collective, mesh())) {
        for (const Bucket& bucket : buckets_of(instruction)) start(bucket, instruction.region, collective->is_async);
      } else if (!in_flight_.empty() || !asynchronous_.empty()) {
        visit(instruction);
      }
    }
    for (const ProgramPoint& start : in_flight_) dones_.push_back({start, {graph().size()}});
    for (const ProgramPoint& start : asynchronous_) dones_.push_back({start, {graph().size()}});
    std::ranges::stable_sort(dones_, {}, &CollectiveDone::before);
    return std::move(dones_);
  }

 private:
  // The exchange whose result a value is, or is a view of.
  struct Origin {
    std::optional<ProgramPoint> exchange;
    Shape strides;  // none if it is row-major
  };

  int region_of(const ProgramPoint& point) const { return graph().instructions[point.instruction].region; }

  // Ends it now or, if it started outside the present loop or branch, before that.
  void end(ProgramPoint start) {
    if (std::erase(in_flight_, start) + asynchronous_.erase(start) == 0) return;
    ProgramPoint before = now_;
    while (region_of(before) != region_of(start)) before = {graph().regions[region_of(before)].begin};
    dones_.push_back({start, before});
  }

  void read(ValueId value) {
    if (origins_[value].exchange) end(*origins_[value].exchange);
  }

  // Ends the asynchronous exchanges that the instructions [first, last] have started.
  void end_asynchronous(int first, int last) {
    for (auto next = asynchronous_.lower_bound({first}); next != asynchronous_.end() && next->instruction <= last;)
      end(*next++);
  }

  void start(const Bucket& bucket, int region, bool is_async) {
    now_.operand = bucket.first_operand;
    // Otherwise one from before a loop would keep its buffers through all the iterations' exchanges.
    while (!in_flight_.empty() && region_of(in_flight_.front()) != region) end(in_flight_.front());
    if (!is_async && in_flight_.size() == kMaxInFlight) end(in_flight_.front());
    const Instruction& instruction = graph().instructions[now_.instruction];
    if (std::get<op::Collective>(instruction.op).kind == CollectiveKind::kRaggedAllToAll) {
      read(instruction.operands[1]);
      read(instruction.operands[2]);
    }
    for (const BucketEntry& entry : bucket.sent) read(entry.own);
    for (const BucketEntry& entry : bucket.received) origins_[entry.own] = {now_};
    if (is_async) {
      asynchronous_.insert(now_);
    } else {
      in_flight_.push_back(now_);
    }
  }

  Shape shape_of(ValueId value) const { return graph().layout(value).local_shape(rank()); }

  // What a View, a Permute or an expansion makes of its operand. Nothing if it has to copy.
  std::optional<Tensor> view_made_by(const Instruction& instruction) const {
    const Shape from = shape_of(instruction.operands[0]);
    const Shape to = shape_of(instruction.results[0]);
    if (std::max(saturating_count(from), saturating_count(to)) > kMaxTensorElements) return std::nullopt;
    Tensor operand = Tensor::row_major({}, DType::kF32, from);
    if (const Shape& strides = origins_[instruction.operands[0]].strides; !strides.empty()) operand.strides = strides;
    if (const auto* permute = std::get_if<op::Permute>(&instruction.op)) return operand.permuted(permute->order);
    return std::holds_alternative<op::View>(instruction.op) ? operand.reshaped(to) : operand.expanded(to);
  }

  void visit(const Instruction& instruction) {
    const auto& [op, operands, results] = std::tie(instruction.op, instruction.operands, instruction.results);
    if (std::holds_alternative<op::View>(op) || std::holds_alternative<op::Permute>(op) ||
        only_expands(graph(), instruction)) {
      if (!origins_[operands[0]].exchange) return;
      const std::optional<Tensor> view = view_made_by(instruction);
      if (!view) return read(operands[0]);
      origins_[results[0]] = {origins_[operands[0]].exchange, view->strides};
    } else if (const auto* mask = std::get_if<op::MaskToRank>(&op)) {
      if (mesh().index(rank(), mask->axis) == mask->index) origins_[results[0]] = origins_[operands[0]];
    } else if (const auto* select = std::get_if<op::SelectByRank>(&op)) {
      if (const int64_t own = select->operand.at(rank()); own >= 0) origins_[results[0]] = origins_[operands[own]];
    } else if (const auto* wait = std::get_if<op::Wait>(&op)) {
      if (!wait->ranks.contains(rank())) return;
      for (const int start : wait->starts) end_asynchronous(start, start);
    } else if (std::holds_alternative<op::Collective>(op)) {
      for (size_t i = 0; i < results.size(); ++i) origins_[results[i]] = origins_[operands[i]];
    } else if (!std::holds_alternative<op::Probe>(op)) {
      if (closes_region(op)) {
        while (!in_flight_.empty() && region_of(in_flight_.front()) == instruction.region) end(in_flight_.front());
        end_asynchronous(graph().regions[instruction.region].begin, now_.instruction);
      }
      for (const ValueId operand : operands) {
        read(operand);
        if (std::holds_alternative<op::Concat>(op)) ++now_.operand;  // it copies them one by one
      }
    }
  }

  ProgramPoint now_;
  std::vector<Origin> origins_;          // of each value
  std::vector<ProgramPoint> in_flight_;  // oldest first, and all from one region
  std::set<ProgramPoint> asynchronous_;
  std::vector<CollectiveDone> dones_;
};

}  // namespace

void schedule_collectives(Graph& graph) {
  GraphAnalysis analysis(graph);
  CollectiveSchedule& schedule = graph.schedule = {classify_ranks(analysis), {}};
  for (int rank = 0; rank < graph.mesh.ranks(); ++rank) {
    const bool is_first_of_class = schedule.class_of_rank[rank] == std::ssize(schedule.classes);
    if (is_first_of_class) schedule.classes.push_back(RankScheduler(analysis, rank).run());
  }
}

}  // namespace spmdrun
