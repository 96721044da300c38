// A message whose tensor was computed from an earlier message carries the same micro-batch one stage further, and one
// that was computed from no message starts a micro-batch. A message that was computed from a gradient goes back along
// one of those hops.
#include "interpreter/perf/pipeline_passes.h"

#include <algorithm>
#include <map>
#include <tuple>
#include <utility>

#include "ops/ir/cursor.h"

namespace spmdrun {
namespace {

constexpr int kMaxTracedRanks = 64;
constexpr int64_t kMaxTracedInstructions = 500'000;

bool is_point_to_point(const op::Collective& collective) {
  return collective.is_message || collective.kind == CollectiveKind::kSend;
}

// One execution of an instruction.
struct Moment {
  int64_t time = -1;  // how many instructions ran before it
  int instruction = -1;

  bool exists() const { return time >= 0; }
};

// Where one rank's local tensor comes from.
struct Provenance {
  int message = -1;  // the latest that it depends on
  bool has_gradient = false;
  Moment computed;  // not for an input, nor for what has only been received
};

struct StageMessage {
  int micro_batch = 0;
  int hop = 0;  // it goes from the rank at this place on the micro-batch's way to the next, or back
  bool backward = false;
};

// The way of one micro-batch, with the start of each of its passes.
struct Route {
  struct Stop {
    int rank = 0;
    Moment forward;
    Moment backward;
    bool has_sent_gradient = false;
  };
  std::vector<Stop> stops;

  bool has_backward_pass() const { return stops.back().has_sent_gradient; }
  bool is_same_way(const Route& other) const {
    return std::ranges::equal(stops, other.stops, {}, &Stop::rank, &Stop::rank);
  }
};

class MicroBatchTracer {
 public:
  // Only `ranks` are followed. They are in rising order.
  MicroBatchTracer(const Graph& graph, std::vector<int> ranks) : graph_(graph), ranks_(std::move(ranks)) {}

  std::vector<Route> routes;
  std::vector<Moment> joins;  // collectives in which every member waits for all the others

  // False if the pipeline is too long.
  bool trace() {
    for (Cursor cursor(graph_); !cursor.done() && !has_updated_weights_; cursor.advance()) {
      now_ = {now_.time + 1, cursor.at()};
      if (now_.time == kMaxTracedInstructions) return false;
      visit(cursor, graph_.instructions[cursor.at()]);
    }
    return true;
  }

 private:
  using ByRank = std::vector<std::pair<int, Provenance>>;  // of the ranks that hold a value

  Provenance provenance(ValueId value, int rank) const {
    const ByRank& all = values_[value];
    const auto own = std::ranges::lower_bound(all, rank, {}, &ByRank::value_type::first);
    return own != all.end() && own->first == rank ? own->second : Provenance();
  }

  Provenance merged(const std::vector<ValueId>& values, int rank) const {
    Provenance all;
    for (const ValueId value : values) {
      const Provenance own = provenance(value, rank);
      all.message = std::max(all.message, own.message);
      all.has_gradient |= own.has_gradient;
      if (own.computed.time > all.computed.time) all.computed = own.computed;
    }
    return all;
  }

  bool holds(ValueId value, int rank) const { return graph_.layout(value).is_held_by(graph_.mesh, rank); }

  // All at once, since one of `from` may be among `to`.
  void carry(const std::vector<ValueId>& from, const std::vector<ValueId>& to) {
    std::vector<ByRank> carried;
    carried.reserve(from.size());
    for (const ValueId value : from) carried.push_back(values_[value]);
    for (size_t i = 0; i < from.size(); ++i) values_[to[to.size() - from.size() + i]] = std::move(carried[i]);
  }

  void visit(const Cursor& cursor, const Instruction& instruction) {
    const Op& op = instruction.op;
    if (std::holds_alternative<op::Yield>(op) && cursor.repeats())
      return carry(instruction.operands, graph_.instructions[graph_.body(instruction).begin].results);
    if (std::holds_alternative<op::For>(op) || closes_region(op))
      return carry(instruction.operands, instruction.results);
    if (instruction.results.empty() || graph_.type(instruction.results[0]).is_number) return;
    const auto* collective = std::get_if<op::Collective>(&op);
    if (collective != nullptr && is_point_to_point(*collective)) return visit_send(*collective, instruction);
    if (collective != nullptr && joins_all_members(collective->kind) && blocks(*collective)) joins.push_back(now_);
    const bool computes = collective == nullptr && !is_view(op) && !instruction.operands.empty() &&
                          !std::holds_alternative<op::SelectByRank>(op);
    const bool backward = graph_.location(instruction).backward;
    ByRank results;
    for (const int rank : ranks_) {
      if (!holds(instruction.results[0], rank)) continue;
      Provenance& own = results.emplace_back(rank, merged(instruction.operands, rank)).second;
      has_updated_weights_ |= own.has_gradient && !backward && std::holds_alternative<op::DotGeneral>(op);
      own.has_gradient |= backward;
      if (!computes) continue;
      own.computed = now_;
      if (own.message >= 0) note_use(messages_[own.message]);
    }
    for (const ValueId result : instruction.results) values_[result] = results;
  }

  // A barrier has a Wait of its own even if the program's call blocks.
  bool blocks(const op::Collective& collective) const {
    const int next = now_.instruction + 1;
    return !collective.is_async ||
           (next < graph_.size() && std::holds_alternative<op::Wait>(graph_.instructions[next].op));
  }

  // The pass that a message is for starts when the rank first computes with it.
  void note_use(const StageMessage& message) {
    std::vector<Route::Stop>& stops = routes[message.micro_batch].stops;
    Moment& start = message.backward ? stops[message.hop].backward : stops[message.hop + 1].forward;
    if (!start.exists()) start = now_;
  }

  // -1 if the rank receives nothing.
  int sender_to(int rank, const op::Collective& send, ValueId operand) const {
    const Mesh& mesh = graph_.mesh;
    if (send.is_message) {
      const auto source = static_cast<int>(send.source.at(rank));
      return source < 0 ? -1 : mesh.member(rank, send.axes, source);
    }
    const std::vector<int> group = mesh.group(rank, send.axes);
    const auto holder = std::ranges::find_if(group, [&](int member) { return holds(operand, member); });
    return holder == group.end() ? -1 : *holder;
  }

  void visit_send(const op::Collective& send, const Instruction& instruction) {
    std::map<std::pair<int, int>, Provenance> arrivals;  // the tensors of a bucket are one message
    for (size_t i = 0; i < instruction.results.size(); ++i) {
      const ValueId operand = instruction.operands[i];
      // A loss, a count or a label is not a micro-batch's activation.
      const bool is_activation = is_float(graph_.type(operand).dtype) && graph_.layout(operand).ndim() > 0;
      ByRank results;
      for (const int to : ranks_) {
        const int from = holds(instruction.results[i], to) ? sender_to(to, send, operand) : -1;
        if (from == to) results.emplace_back(to, provenance(operand, to));
        if (from == to || from < 0 || !is_activation) continue;
        const auto [arrival, is_new] = arrivals.try_emplace({from, to});
        if (is_new) {
          const Provenance sent = provenance(operand, from);
          const Location& location = graph_.location(instruction);
          arrival->second = {
              sent.has_gradient ? send_gradient(sent, from, to, location) : send_activation(sent, from, to, location),
              sent.has_gradient};
        }
        results.emplace_back(to, arrival->second);
      }
      values_[instruction.results[i]] = std::move(results);
    }
  }

  int add(const StageMessage& message) {
    messages_.push_back(message);
    return static_cast<int>(messages_.size()) - 1;
  }

  // These two give the message, or -1 if it is no part of a micro-batch's way.
  int send_activation(const Provenance& sent, int from, int to, const Location& location) {
    if (!sent.computed.exists()) return -1;
    StageMessage message = {static_cast<int>(routes.size())};
    if (sent.message < 0) routes.push_back({{{from, sent.computed}}});
    if (sent.message >= 0) message = {messages_[sent.message].micro_batch, messages_[sent.message].hop + 1};
    std::vector<Route::Stop>& stops = routes[message.micro_batch].stops;
    if (std::ssize(stops) == message.hop + 1) stops.push_back({to});
    if (stops[message.hop + 1].rank != to) return -1;
    return sent_at_[{location.frame, location.span, from}] = add(message);
  }

  int send_gradient(const Provenance& sent, int from, int to, const Location& location) {
    // One `grad` may serve all the micro-batches. Each of its sends has the place of the send that it reverses.
    const auto reversed = location.backward ? sent_at_.find({location.frame, location.span, to}) : sent_at_.end();
    const int cause = reversed != sent_at_.end() ? reversed->second : sent.message;
    if (cause < 0) return -1;
    const StageMessage message = {messages_[cause].micro_batch,
                                  messages_[cause].hop - (messages_[cause].backward ? 1 : 0), true};
    std::vector<Route::Stop>& stops = routes[message.micro_batch].stops;
    if (message.hop < 0 || stops[message.hop].rank != to || stops[message.hop + 1].rank != from) return -1;
    Route::Stop& sender = stops[message.hop + 1];
    // The last stage receives no gradient. One `grad` may have computed all that it sends before the first send.
    if (!sender.backward.exists()) sender.backward = sent.computed;
    sender.has_sent_gradient = true;
    return add(message);
  }

  const Graph& graph_;
  const std::vector<int> ranks_;
  std::vector<ByRank> values_ = std::vector<ByRank>(graph_.values.size());
  std::vector<StageMessage> messages_;
  std::map<std::tuple<int, Span, int>, int> sent_at_;  // the latest message from a frame, a place and a rank
  Moment now_;
  bool has_updated_weights_ = false;  // a forward matrix product has read a value that a gradient went into
};

// The routes that take the longest way. A shorter one delivers something else, such as a stage's weights.
std::vector<Route> routes_of_micro_batches(const std::vector<Route>& routes) {
  const Route& longest = *std::ranges::max_element(routes, {}, [](const Route& route) { return route.stops.size(); });
  const auto is_stage = [&](const Route::Stop& stop) {
    return std::ranges::count(longest.stops, stop.rank, &Route::Stop::rank) > 0;
  };
  std::vector<Route> found;
  for (const Route& route : routes) {
    if (route.is_same_way(longest)) {
      found.push_back(route);
    } else if (route.stops.size() == longest.stops.size() && std::ranges::any_of(route.stops, is_stage)) {
      return {};  // as in a ring, where data starts on every rank
    }
  }
  return found;
}

// Empty unless the way goes round the same ranks a whole number of times.
std::vector<int> stages_of(const Route& route) {
  std::vector<int> ranks;
  for (const Route::Stop& stop : route.stops) {
    if (std::ranges::count(ranks, stop.rank) > 0) break;
    ranks.push_back(stop.rank);
  }
  for (size_t i = 0; i < route.stops.size(); ++i) {
    if (route.stops[i].rank != ranks[i % ranks.size()]) return {};
  }
  return route.stops.size() % ranks.size() == 0 ? ranks : std::vector<int>();
}

// Whether each pass of the route was found, and starts after the one that it needs.
bool is_complete(const Route& route, bool has_backward_pass) {
  int64_t previous = -1;
  const auto follows = [&](Moment start) { return std::exchange(previous, start.time) < start.time; };
  for (const Route::Stop& stop : route.stops) {
    if (!follows(stop.forward)) return false;
  }
  for (auto stop = route.stops.rbegin(); stop != route.stops.rend() && has_backward_pass; ++stop) {
    if (!follows(stop->backward)) return false;
  }
  return route.has_backward_pass() == has_backward_pass;
}

// The stages that wait for each other in a collective, one list for each of its groups.
std::map<int, std::vector<int>> stages_joined(const Graph& graph, int at, const std::vector<int>& ranks) {
  const Instruction& instruction = graph.instructions[at];
  std::map<int, std::vector<int>> groups;
  for (int stage = 0; stage < std::ssize(ranks); ++stage) {
    if (!graph.layout(instruction.results[0]).is_held_by(graph.mesh, ranks[stage])) continue;
    groups[graph.mesh.member(ranks[stage], std::get<op::Collective>(instruction.op).axes, 0)].push_back(stage);
  }
  std::erase_if(groups, [](const auto& group) { return group.second.size() < 2; });
  return groups;
}

}  // namespace

std::optional<PassOrder> find_passes(const Graph& graph) {
  AxisSet axes = 0;
  for (const Instruction& instruction : graph.instructions) {
    const auto* collective = std::get_if<op::Collective>(&instruction.op);
    if (collective != nullptr && is_point_to_point(*collective)) axes |= collective->axes;
  }
  if (axes == 0 || graph.mesh.group_size(axes) > kMaxTracedRanks) return std::nullopt;
  MicroBatchTracer tracer(graph, graph.mesh.group(0, axes));
  if (!tracer.trace() || tracer.routes.empty()) return std::nullopt;
  const std::vector<Route> routes = routes_of_micro_batches(tracer.routes);
  if (routes.empty()) return std::nullopt;
  const bool has_backward_pass = routes[0].has_backward_pass();
  const std::vector<int> ranks = stages_of(routes[0]);
  const auto is_whole = [&](const Route& route) { return is_complete(route, has_backward_pass); };
  if (ranks.empty() || (routes.size() == 1 && !has_backward_pass) || !std::ranges::all_of(routes, is_whole))
    return std::nullopt;

  const auto stages = static_cast<int>(ranks.size());
  const auto stops = static_cast<int>(routes[0].stops.size());
  std::multimap<int64_t, PassOrder::Entry> by_time;
  for (int64_t micro_batch = 0; micro_batch < std::ssize(routes); ++micro_batch) {
    for (int at = 0; at < stops; ++at) {
      const auto add = [&](Moment start, bool backward) {
        const PipelineDiagram::Pass pass = {backward, micro_batch, at / stages, start.instruction};
        by_time.emplace(start.time, PassOrder::Entry{{at % stages}, pass});
      };
      add(routes[micro_batch].stops[at].forward, false);
      if (has_backward_pass) add(routes[micro_batch].stops[at].backward, true);
    }
  }
  for (const Moment join : tracer.joins) {
    for (auto& [first, members] : stages_joined(graph, join.instruction, ranks))
      by_time.emplace(join.time, PassOrder::Entry{std::move(members)});
  }
  PassOrder order = {{.ranks = ranks, .chunks = stops / stages, .micro_batches = std::ssize(routes)}};
  for (auto& [time, entry] : by_time) order.entries.push_back(std::move(entry));
  return order;
}

}  // namespace spmdrun
