#include "interpreter/perf/accounts.h"

#include <algorithm>
#include <functional>
#include <iterator>
#include <map>
#include <set>
#include <tuple>
#include <utility>

#include "interpreter/perf/timeline.h"
#include "ops/ir/cursor.h"
#include "support/saturating.h"

namespace spmdrun {
namespace {

constexpr size_t kMaxCallRows = 200'000;
constexpr int64_t kMaxInstructionsWalked = 50'000'000;

// What the bytes of all ranks are divided by to give nccl-tests' size times its factor.
double active_links(const Mesh& mesh, const op::Collective& collective, const Layout& operand) {
  using enum CollectiveKind;
  const double share = static_cast<double>(operand.ranks.count(mesh)) / mesh.ranks();
  const double groups =
      share * mesh.group_size(mesh.all_axes() & ~collective.axes & ~operand.axes_where(Placement::kOn));
  const int members = mesh.group_size(collective.axes);
  if (collective.kind == kScatter || collective.kind == kGather || collective.kind == kSend) return groups;
  return groups * (collective.kind == kBroadcast || collective.kind == kReduce ? std::max(1, members - 1) : members);
}

// Some executions of one Collective instruction.
struct BucketTraffic {
  TrafficRow whole;
  std::vector<TrafficRow> tensors;  // one for each label

  // The tensors cross together, so each has the share of the time that it has of the bytes.
  double share_of(const TrafficRow& tensor) const {
    return whole.bytes > 0 ? static_cast<double>(tensor.bytes) / static_cast<double>(whole.bytes)
                           : 1 / static_cast<double>(tensors.size());
  }
};

// Of step.instructions[position], from its execution `first`.
BucketTraffic bucket_traffic(const Graph& graph, const TrafficRow& step, size_t position, int64_t calls,
                             int64_t first = 0) {
  const Instruction& instruction = graph.instructions[step.instructions[position]];
  const auto& collective = std::get<op::Collective>(instruction.op);
  const TrafficRow heading = {step.span, step.collective, step.backward, axis_names(graph.mesh, collective.axes),
                              calls};
  BucketTraffic bucket = {heading};
  std::map<std::string_view, size_t> indices;
  for (size_t i = 0; i < instruction.operands.size(); ++i) {
    const std::string_view label = i < collective.labels.size() ? collective.labels[i] : std::string_view();
    const auto [entry, is_new] = indices.try_emplace(label, bucket.tensors.size());
    if (is_new) bucket.tensors.emplace_back(heading).tensor = label;
    const int64_t bytes =
        bytes_of_executions(graph, step.instructions[position], step.operand_bytes[position][i], first, calls);
    const double links = active_links(graph.mesh, collective, graph.layout(instruction.operands[i]));
    for (TrafficRow* row : {&bucket.whole, &bucket.tensors[entry->second]}) {
      row->bytes = saturating_add(row->bytes, bytes);
      row->bus_bytes += static_cast<double>(bytes) / links;
    }
  }
  return bucket;
}

// A group-by: sums the rows of one level that have the same heading, in the order of first appearance.
// Times are given by entry, which is an instruction or a call.
class RowSums {
 public:
  explicit RowSums(TrafficRow::Level level) : level_(level) {}

  // The row also gets `share` of the entry's time.
  void add(const TrafficRow& heading, const TrafficRow& amounts, int entry, double share = 1) {
    Key key = {heading.span, heading.backward, heading.collective, heading.axes, heading.tensor, heading.iterations};
    const auto [index, is_new] = indices_.try_emplace(std::move(key), rows_.size());
    if (is_new) rows_.emplace_back(heading).level = level_;
    TrafficRow& row = rows_[index->second];
    row.calls = saturating_add(row.calls, amounts.calls);
    row.bytes = saturating_add(row.bytes, amounts.bytes);
    row.bus_bytes += amounts.bus_bytes;
    shares_.resize(std::max<size_t>(shares_.size(), entry + 1));
    shares_[entry].emplace_back(index->second, share);
  }

  // `longest` is longest_times(ranks).
  void finish(const std::vector<RankTimes>& ranks, const std::vector<InstructionTime>& longest,
              std::vector<TrafficRow>& all) {
    LongestTimes row_times(rows_.size());
    for (const RankTimes& rank : ranks) {
      // A bucket has a timed step and a share for each tensor. Summing its steps first keeps this linear.
      std::map<int, InstructionTime> totals;
      for (const auto& [entry, time] : rank) {
        if (entry < std::ssize(shares_) && !shares_[entry].empty()) totals[entry] += time;
      }
      for (const auto& [entry, time] : totals) {
        for (const auto& [row, share] : shares_[entry]) row_times.add(row, time * share);
      }
      row_times.end_rank();
    }
    for (size_t entry = 0; entry < shares_.size() && !ranks.empty(); ++entry) {
      for (const auto& [row, share] : shares_[entry]) {
        rows_[row].seconds = row_times.longest()[row].seconds;
        rows_[row].waiting_seconds = row_times.longest()[row].waiting_seconds;
        rows_[row].bus_seconds += share * longest[entry].seconds;
      }
    }
    std::move(rows_.begin(), rows_.end(), std::back_inserter(all));
  }

 private:
  using Key = std::tuple<Span, bool, std::string, std::vector<std::string>, std::string, std::vector<int64_t>>;

  TrafficRow::Level level_;
  std::vector<TrafficRow> rows_;
  std::map<Key, size_t> indices_;
  std::vector<std::vector<std::pair<size_t, double>>> shares_;  // of each entry: rows, and their shares
};

// A backward instruction counts towards the forward step that it comes from.
RowSums compute_rows(const Graph& graph, const std::vector<InstructionTime>& longest) {
  RowSums rows(TrafficRow::kCompute);
  if (longest.empty()) return rows;
  std::map<Span, Span> steps;
  for (const Location& location : graph.locations) {
    if (!location.backward) steps.try_emplace(location.span, location.step);
  }
  for (int i = 0; i < graph.size(); ++i) {
    if (longest[i].seconds == 0 || std::holds_alternative<op::Collective>(graph.instructions[i].op)) continue;
    const Location& location = graph.location(graph.instructions[i]);
    const Span step = location.backward ? steps.try_emplace(location.span, location.step).first->second : location.step;
    rows.add({.span = step, .backward = location.backward}, {}, i);
  }
  return rows;
}

// The executions of Collective instructions, in order.
struct CallList {
  struct Call {
    int instruction = 0;
    std::vector<int64_t> iterations;
  };
  std::vector<Call> calls;
  std::map<int, std::vector<int>> executions;  // of each instruction, as indices into `calls`
  bool is_cut = false;
};

CallList list_calls(const Graph& graph, const std::map<int, BucketTraffic>& buckets) {
  CallList list;
  size_t rows = 0;
  int64_t walked = 0;
  const int last = buckets.empty() ? -1 : buckets.rbegin()->first;
  for (Cursor cursor(graph); !cursor.done() && last >= 0; cursor.advance()) {
    if (list.is_cut = rows >= kMaxCallRows || ++walked > kMaxInstructionsWalked; list.is_cut) break;
    const Instruction& instruction = graph.instructions[cursor.at()];
    if (!std::holds_alternative<op::Collective>(instruction.op)) continue;
    std::vector<int>& executions = list.executions[cursor.at()];
    executions.push_back(static_cast<int>(list.calls.size()));
    list.calls.push_back({cursor.at(), cursor.iterations(instruction)});
    rows += buckets.at(cursor.at()).tensors.size();
    if (cursor.at() == last && std::ssize(executions) == graph.executions(instruction)) break;
  }
  return list;
}

// One rank's times by call. If its log is cut, this lowers `complete` to the first call that it does not have in full.
RankTimes call_times(const CallList& list, const RankLog& log, int& complete) {
  RankTimes times;
  std::multiset<int> open;
  int call = 0;
  for (const StepEvent& event : log.events) {
    const LoggedStep& step = log.steps[event.step];
    const auto executions = list.executions.find(step.instruction);
    if (executions == list.executions.end() || event.execution >= std::ssize(executions->second)) continue;
    call = executions->second[event.execution];
    times.push_back({call, event.time});
    if (step.kind == LoggedStep::kPost) open.insert(call);
    if (step.kind == LoggedStep::kFinish) open.extract(call);
  }
  if (log.is_cut) complete = std::min({complete, call, open.empty() ? call : *open.begin()});
  return times;
}

}  // namespace

std::vector<TrafficRow> aggregate(const Graph& graph, const std::vector<TrafficRow>& steps,
                                  const std::vector<RankTimes>& times) {
  RowSums by_step(TrafficRow::kStep);
  RowSums by_tensor(TrafficRow::kTensor);
  RowSums by_axis(TrafficRow::kAxis);
  for (const TrafficRow& step : steps) {
    const TrafficRow heading = {step.span, step.collective, step.backward, step.axes};
    TrafficRow named = heading;
    for (size_t position = 0; position < step.instructions.size(); ++position) {
      const int at = step.instructions[position];
      const BucketTraffic bucket = bucket_traffic(graph, step, position, graph.executions(graph.instructions[at]));
      by_step.add(heading, bucket.whole, at);
      by_axis.add({.backward = step.backward, .axes = bucket.whole.axes}, bucket.whole, at);
      for (const TrafficRow& tensor : bucket.tensors) {
        named.tensor = tensor.tensor;
        by_tensor.add(named, tensor, at, bucket.share_of(tensor));
      }
    }
  }
  const std::vector<InstructionTime> longest = longest_times(times, times.empty() ? 0 : graph.size());
  RowSums computing = compute_rows(graph, longest);
  std::vector<TrafficRow> rows;
  for (RowSums* level : {&by_step, &by_tensor, &by_axis, &computing}) level->finish(times, longest, rows);
  return rows;
}

Items itemize(const Graph& graph, const std::vector<TrafficRow>& steps, const std::vector<RankLog>& logs) {
  std::map<int, BucketTraffic> buckets;
  std::map<int, std::function<BucketTraffic()>> next_of_ragged;  // whose executions differ
  for (const TrafficRow& step : steps) {
    for (size_t i = 0; i < step.instructions.size(); ++i) {
      const int at = step.instructions[i];
      buckets[at] = bucket_traffic(graph, step, i, 1);
      if (!graph.ragged_bytes.contains(at)) continue;
      next_of_ragged[at] = [&, i, done = int64_t{0}]() mutable { return bucket_traffic(graph, step, i, 1, done++); };
    }
  }
  const CallList list = list_calls(graph, buckets);
  auto complete = static_cast<int>(list.calls.size());
  std::vector<RankTimes> times;
  for (const RankLog& log : logs) times.push_back(call_times(list, log, complete));
  const std::vector<InstructionTime> longest = longest_times(times, list.calls.size());

  RowSums by_iteration(TrafficRow::kIteration);
  std::vector<TrafficRow> call_rows;
  for (int i = 0; i < complete; ++i) {
    const auto& [at, iterations] = list.calls[i];
    if (next_of_ragged.contains(at)) buckets[at] = next_of_ragged[at]();
    const BucketTraffic& bucket = buckets.at(at);
    TrafficRow heading = {.backward = bucket.whole.backward};
    if (const CallFrame* repeat = outermost_repeat(graph, graph.instructions[at])) {
      heading.span = repeat->span;
      heading.iterations = {iterations[0]};
    }
    by_iteration.add(heading, bucket.whole, i);
    for (const TrafficRow& tensor : bucket.tensors) {
      TrafficRow& row = call_rows.emplace_back(tensor);
      row.level = TrafficRow::kCall;
      row.iterations = iterations;
      if (logs.empty()) continue;
      const InstructionTime time = longest[i] * bucket.share_of(tensor);
      row.seconds = row.bus_seconds = time.seconds;
      row.waiting_seconds = time.waiting_seconds;
    }
  }
  Items items = {.is_cut = list.is_cut || complete < std::ssize(list.calls)};
  by_iteration.finish(times, longest, items.rows);
  std::move(call_rows.begin(), call_rows.end(), std::back_inserter(items.rows));
  return items;
}

}  // namespace spmdrun
