#include "interpreter/perf/aggregate.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <set>
#include <tuple>
#include <utility>

#include "interpreter/verify/plain/cursor.h"
#include "support/saturating.h"

namespace spmdrun {
namespace {

constexpr int64_t kMaxInstructionsWalked = 50'000'000;

using SpanKey = std::tuple<int, uint32_t, uint32_t>;
SpanKey key_of(Span span) { return {span.source, span.begin, span.end}; }

std::string axes_text(const Mesh& mesh, AxisSet axes) {
  std::string text;
  for (const int axis : axes_in(axes)) text += (text.empty() ? "" : "+") + mesh.name(axis);
  return text;
}

// What the bytes of all ranks are divided by to give nccl-tests' size times its factor.
double links_at_work(const Mesh& mesh, const op::Collective& collective, const Layout& operand) {
  const double groups = mesh.group_size(mesh.all_axes() & ~collective.axes & ~operand.axes_where(Placement::kOn));
  const int members = mesh.group_size(collective.axes);
  switch (collective.kind) {
    case CollectiveKind::kScatter:
    case CollectiveKind::kGather:
    case CollectiveKind::kSend:
      return groups;
    case CollectiveKind::kBroadcast:
    case CollectiveKind::kReduce:
      return groups * std::max(1, members - 1);
    default:
      return groups * members;
  }
}

void add_amounts(Account& total, const Account& part) {
  total.calls = saturating_add(total.calls, part.calls);
  total.bytes = saturating_add(total.bytes, part.bytes);
  total.bus_bytes += part.bus_bytes;
}

InstructionTime part_of(const InstructionTime& time, double share) {
  return {share * time.seconds, share * time.waiting_seconds};
}

void set_time(Account& account, const InstructionTime& time) {
  account.seconds = time.seconds;
  account.waiting_seconds = time.waiting_seconds;
}

// Executions of one Collective instruction.
struct Bucket {
  Account whole;
  std::vector<Account> tensors;  // one for each label

  void repeat(int64_t times) {
    const auto scale = [times](Account& account) {
      account.calls = times;
      account.bytes = saturating_multiply(account.bytes, times);
      account.bus_bytes *= static_cast<double>(times);
    };
    scale(whole);
    std::for_each(tensors.begin(), tensors.end(), scale);
  }

  // The tensors cross together, so each has the share of the time that it has of the bytes.
  double share_of(const Account& tensor) const {
    return whole.bytes > 0 ? static_cast<double>(tensor.bytes) / static_cast<double>(whole.bytes)
                           : 1 / static_cast<double>(tensors.size());
  }
};

Bucket one_execution(const Graph& graph, const TrafficRow& row, size_t position) {
  const Instruction& instruction = graph.instructions[row.instructions[position]];
  const auto& collective = std::get<op::Collective>(instruction.op);
  const Account blank = {.span = row.location.span,
                         .backward = row.location.backward,
                         .collective = std::string(name_of(row.kind)),
                         .axes = axes_text(graph.mesh, collective.axes)};
  Bucket bucket = {blank};
  std::map<std::string_view, size_t> places;
  for (size_t i = 0; i < instruction.operands.size(); ++i) {
    const std::string_view label = i < collective.labels.size() ? collective.labels[i] : std::string_view();
    const auto [place, is_new] = places.try_emplace(label, bucket.tensors.size());
    if (is_new) bucket.tensors.emplace_back(blank).tensor = label;
    Account part = {.bytes = row.operand_bytes[position][i]};
    part.bus_bytes =
        static_cast<double>(part.bytes) / links_at_work(graph.mesh, collective, graph.layout(instruction.operands[i]));
    add_amounts(bucket.tensors[place->second], part);
    add_amounts(bucket.whole, part);
  }
  bucket.repeat(1);
  return bucket;
}

// Adds up accounts that agree in all but their amounts, in the order of first appearance.
class Ledger {
 public:
  explicit Ledger(Account::Level level) : level_(level) {}

  // The row also gets `share` of what the ranks' times have for `entry`.
  void add(Account heading, const Account& amounts, int entry, double share = 1) {
    const auto [place, is_new] = places_.try_emplace(
        {key_of(heading.span), heading.backward, heading.collective, heading.axes, heading.tensor, heading.iterations},
        rows_.size());
    heading.level = level_;
    if (is_new) rows_.push_back(std::move(heading));
    add_amounts(rows_[place->second], amounts);
    shares_.resize(std::max<size_t>(shares_.size(), entry + 1));
    shares_[entry].push_back({place->second, share});
  }

  void close(const std::vector<RankTimes>& ranks, std::vector<Account>& all) {
    InstructionTimes of_rows(rows_.size());
    InstructionTimes of_entries(shares_.size());
    for (const RankTimes& rank : ranks) {
      // A bucket has a timed step and a share for each tensor, so its steps are added up before they are shared out.
      std::map<int, InstructionTime> totals;
      for (const TimedInstruction& timed : rank) {
        const bool has_rows = timed.instruction < std::ssize(shares_) && !shares_[timed.instruction].empty();
        if (has_rows) totals[timed.instruction] += timed.time;
      }
      for (const auto& [entry, time] : totals) {
        of_entries.add(entry, time);
        for (const Share& share : shares_[entry]) of_rows.add(share.row, part_of(time, share.part));
      }
      of_rows.end_rank();
      of_entries.end_rank();
    }
    for (size_t i = 0; i < rows_.size() && !ranks.empty(); ++i) set_time(rows_[i], of_rows.longest()[i]);
    for (size_t entry = 0; entry < shares_.size(); ++entry) {
      for (const Share& share : shares_[entry]) {
        rows_[share.row].bus_seconds += share.part * of_entries.longest()[entry].seconds;
      }
    }
    std::move(rows_.begin(), rows_.end(), std::back_inserter(all));
  }

 private:
  struct Share {
    size_t row = 0;
    double part = 1;
  };

  Account::Level level_;
  std::vector<Account> rows_;
  std::vector<std::vector<Share>> shares_;  // of each entry
  std::map<std::tuple<SpanKey, bool, std::string, std::string, std::string, std::vector<int64_t>>, size_t> places_;
};

// A backward instruction counts towards the forward step that it comes from.
void add_computing(const Graph& graph, const std::vector<RankTimes>& times, std::vector<Account>& rows) {
  if (times.empty()) return;
  std::map<SpanKey, Span> steps;
  for (const Location& location : graph.locations) {
    if (!location.backward) steps.try_emplace(key_of(location.span), location.step);
  }
  const std::vector<InstructionTime> longest = longest_times(times, graph.instructions.size());
  Ledger ledger(Account::kCompute);
  for (int i = 0; i < static_cast<int>(longest.size()); ++i) {
    const Instruction& instruction = graph.instructions[i];
    if (longest[i].seconds == 0 || std::holds_alternative<op::Collective>(instruction.op)) continue;
    const Location& location = graph.location(instruction);
    const Span step =
        location.backward ? steps.try_emplace(key_of(location.span), location.step).first->second : location.step;
    ledger.add({.span = step, .backward = location.backward}, {}, i);
  }
  ledger.close(times, rows);
}

Span outermost_repeat(const Graph& graph, const Instruction& instruction) {
  Span span;
  for (int at = graph.location(instruction).frame; at != 0; at = graph.frames[at].parent) {
    if (graph.frames[at].is_repeat) span = graph.frames[at].span;
  }
  return span;
}

struct Call {
  int instruction = 0;
  std::vector<int64_t> iterations;
};

// The executions of Collective instructions, in order.
struct Calls {
  std::vector<Call> all;
  std::map<int, std::vector<int64_t>> places;  // in `all`, of each instruction's executions
  bool is_cut = false;
};

Calls list_calls(const Graph& graph, const std::map<int, Bucket>& buckets) {
  Calls calls;
  size_t rows = 0;
  int64_t walked = 0;
  const int last = buckets.empty() ? -1 : buckets.rbegin()->first;
  const std::vector<double> counts = plain::execution_counts(graph);
  for (plain::Cursor cursor(graph); !cursor.done() && last >= 0; cursor.advance()) {
    if (calls.is_cut = rows >= kMaxCallRows || ++walked > kMaxInstructionsWalked; calls.is_cut) break;
    const Instruction& instruction = graph.instructions[cursor.at()];
    if (!std::holds_alternative<op::Collective>(instruction.op)) continue;
    std::vector<int64_t>& places = calls.places[cursor.at()];
    places.push_back(static_cast<int64_t>(calls.all.size()));
    calls.all.push_back({cursor.at(), cursor.iterations(instruction)});
    rows += buckets.at(cursor.at()).tensors.size();
    if (cursor.at() == last && static_cast<double>(places.size()) == counts[last]) break;
  }
  return calls;
}

// Each rank's times, with places among the calls in place of instructions.
struct CallTimes {
  std::vector<RankTimes> ranks;
  size_t whole = 0;  // how many of the calls every rank's log has whole
};

CallTimes times_of(const Calls& calls, const std::vector<RankLog>& logs) {
  CallTimes times = {{}, calls.all.size()};
  for (const RankLog& log : logs) {
    RankTimes& own = times.ranks.emplace_back();
    std::multiset<int64_t> open;
    int64_t latest = 0;
    for (const StepEvent& event : log.events) {
      const auto places = calls.places.find(log.steps[event.step].instruction);
      if (places == calls.places.end() || event.execution >= std::ssize(places->second)) continue;
      const int64_t call = places->second[event.execution];
      own.push_back({static_cast<int>(call), event.time});
      const LoggedStep::Kind kind = log.steps[event.step].kind;
      if (kind == LoggedStep::kPost) open.insert(call);
      if (kind == LoggedStep::kFinish) open.extract(call);
      latest = call;
    }
    if (log.is_cut)
      times.whole = std::min<size_t>(times.whole, open.empty() ? latest : std::min(latest, *open.begin()));
  }
  return times;
}

}  // namespace

std::vector<Account> aggregate(const Graph& graph, const std::vector<TrafficRow>& traffic,
                               const std::vector<RankTimes>& times) {
  const std::vector<double> executions = plain::execution_counts(graph);
  Ledger steps(Account::kStep);
  Ledger tensors(Account::kTensor);
  Ledger axes(Account::kAxis);
  for (const TrafficRow& row : traffic) {
    const Account heading = {Account::kStep, row.location.span, row.location.backward, std::string(name_of(row.kind)),
                             axes_text(graph.mesh, row.axes)};
    for (size_t position = 0; position < row.instructions.size(); ++position) {
      const int instruction = row.instructions[position];
      Bucket bucket = one_execution(graph, row, position);
      bucket.repeat(executions[instruction] < 0x1p63 ? static_cast<int64_t>(executions[instruction]) : kSaturated);
      steps.add(heading, bucket.whole, instruction);
      axes.add({.backward = heading.backward, .axes = bucket.whole.axes}, bucket.whole, instruction);
      for (const Account& tensor : bucket.tensors) {
        Account named = heading;
        named.tensor = tensor.tensor;
        tensors.add(std::move(named), tensor, instruction, bucket.share_of(tensor));
      }
    }
  }
  std::vector<Account> rows;
  for (Ledger* ledger : {&steps, &tensors, &axes}) ledger->close(times, rows);
  add_computing(graph, times, rows);
  return rows;
}

Items itemize(const Graph& graph, const std::vector<TrafficRow>& traffic, const std::vector<RankLog>& logs) {
  std::map<int, Bucket> buckets;
  for (const TrafficRow& row : traffic) {
    for (size_t i = 0; i < row.instructions.size(); ++i) buckets[row.instructions[i]] = one_execution(graph, row, i);
  }
  const Calls calls = list_calls(graph, buckets);
  const CallTimes times = times_of(calls, logs);
  const std::vector<InstructionTime> longest = longest_times(times.ranks, calls.all.size());
  Ledger iterations(Account::kIteration);
  std::vector<Account> call_rows;
  for (size_t i = 0; i < times.whole; ++i) {
    const Call& call = calls.all[i];
    const Bucket& bucket = buckets.at(call.instruction);
    Account heading = {.span = outermost_repeat(graph, graph.instructions[call.instruction]),
                       .backward = bucket.whole.backward};
    if (!call.iterations.empty()) heading.iterations = {call.iterations[0]};
    iterations.add(std::move(heading), bucket.whole, static_cast<int>(i));
    for (const Account& tensor : bucket.tensors) {
      Account& row = call_rows.emplace_back(tensor);
      row.level = Account::kCall;
      row.iterations = call.iterations;
      if (logs.empty()) continue;
      const InstructionTime time = part_of(longest[i], bucket.share_of(tensor));
      set_time(row, time);
      row.bus_seconds = time.seconds;
    }
  }
  Items items = {{}, calls.is_cut || times.whole < calls.all.size()};
  iterations.close(times.ranks, items.rows);
  std::move(call_rows.begin(), call_rows.end(), std::back_inserter(items.rows));
  return items;
}

}  // namespace spmdrun
