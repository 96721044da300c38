// Random programs whose ranks take different steps, against a simulation that runs each rank on its own with plain
// queues. It shares nothing with the matcher. --rand-seed=N gives other programs.
#include <doctest/doctest.h>
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>
#include <random>
#include <tuple>
#include <valarray>

#include "tests/common/programs.h"

namespace spmdrun::testing {
namespace {

// The mesh is {a, b}. A group is over a, over b, or over both.
struct Grid {
  int a, b;

  int ranks() const { return a * b; }
  int size(int group) const { return group == 0 ? a : group == 1 ? b : a * b; }
  int index(int rank, int group) const { return group == 0 ? rank / b : group == 1 ? rank % b : rank; }
  int member(int rank, int group, int i) const {
    return group == 0 ? i * b + rank % b : group == 1 ? rank / b * b + i : i;
  }
};
constexpr std::array kGroupNames = {"a", "b", "[a, b]"};

struct Statement {
  enum Kind : uint8_t { kCompute, kByData, kAllReduce, kBarrier, kSend, kRecv, kWait, kIf, kRepeat };
  Kind kind = kCompute;
  int group = 0;
  int k = 0;  // a peer's distance, a count, or the bound in a condition
  bool is_async = false;
  bool is_wide = false;  // it sends two elements
  bool by_rank = false;  // a repeat's count grows with the rank; an `if` tests for a remainder
  std::vector<Statement> body, otherwise;
};
using Statements = std::vector<Statement>;

// Most of what it makes is matched by construction, and then one statement may be changed.
class StatementSource {
 public:
  explicit StatementSource(uint32_t seed) : random_(seed) {}

  int below(int n) { return static_cast<int>(random_() % n); }

  Statements block(int depth) {
    Statements all;
    for (int left = 1 + below(3); left > 0; --left) {
      const Statements more = pattern(depth);
      all.insert(all.end(), more.begin(), more.end());
    }
    return all;
  }

  void mutate(Statements& all) {
    const auto at = all.begin() + below(static_cast<int>(all.size()));
    Statements& inner = below(2) == 0 || at->otherwise.empty() ? at->body : at->otherwise;
    if (!inner.empty() && below(4) != 0) return mutate(inner);
    switch (below(6)) {
      case 0:
        *at = {};
        break;
      case 1:
        at->is_async = !at->is_async;
        break;
      case 2:
        at->is_wide = !at->is_wide;
        break;
      case 3:
        at->group = below(3);
        break;
      case 4:
        at->by_rank = !at->by_rank;
        break;
      default:
        std::iter_swap(at, all.begin() + below(static_cast<int>(all.size())));
    }
  }

 private:
  Statements pattern(int depth) {
    using enum Statement::Kind;
    const int group = below(3);
    const Statement send{kSend, group, 1, below(2) == 0};
    const Statement recv{kRecv, group, -1, below(3) == 0};
    const auto when = [&](int k, bool by_rank, Statements body, Statements otherwise) {
      return Statement{.kind = kIf,
                       .group = group,
                       .k = k,
                       .by_rank = by_rank,
                       .body = std::move(body),
                       .otherwise = std::move(otherwise)};
    };
    switch (below(depth > 0 ? 12 : 8)) {
      case 0:
        return {{kCompute, group, below(3)}};
      case 1:
        return {{kByData}};
      case 2:
        return {{kAllReduce, group, 0, below(3) == 0}};
      case 3:
        return {{below(2) == 0 ? kBarrier : kWait, group}};
      case 4:
        return {{kSend, group, 1, true}, {kCompute, group, 1}, recv};
      case 5:
        return {when(0, true, {send, recv}, {recv, send})};
      case 6:
        return {when(1, false, {}, {recv}), {kCompute, group, 2}, when(-1, false, {send}, {})};
      case 7:
        return {{.kind = kRepeat, .group = group, .k = below(3), .by_rank = true, .body = {{kCompute, group, 1}}}};
      case 8:
        return {{.kind = kRepeat, .k = 2 + below(5), .body = block(depth - 1)}};
      case 9:
        return {when(below(3), below(2) == 0, block(depth - 1), block(depth - 1))};
      default: {
        const Statements same = block(depth - 1);
        Statements other = same;
        other.insert(other.begin() + below(static_cast<int>(other.size())), {kCompute, group, 1});
        return {when(1, below(2) == 0, same, other)};
      }
    }
  }

  std::mt19937 random_;
};

std::string yaml_of(const Statements& all, int indent) {
  std::string text;
  const auto line = [&](const std::string& step) { text += std::string(indent, ' ') + step + "\n"; };
  if (all.empty()) line("- v: v");
  for (const Statement& one : all) {
    const std::string axis = fmt::format("axis={}", kGroupNames[one.group]);
    const std::string rank = fmt::format("rank({})", axis);
    const std::string options = axis + (one.is_async ? ", async=true" : "");
    const std::string peer = fmt::format("({} + {}) % size({})", rank, one.k, axis);
    const char* value = one.is_wide ? "concat([v, v])" : "v";
    const auto take = [&](const std::string& call) {
      line(one.is_async ? fmt::format("- values: values + [{}]", call) : fmt::format("- v: sin(v + {}[:1])", call));
    };
    const auto give = [&](const std::string& call) {
      line(one.is_async ? fmt::format("- others: others + [{}]", call) : "- _: " + call);
    };
    if (one.kind == Statement::kCompute) line(fmt::format("- v: sin(v * 1.5 + {} * {})", one.k, rank));
    if (one.kind == Statement::kByData) line("- {if: v > 0.1, steps: [v: sqrt(v)], else: [v: v * v - 0.3]}");
    if (one.kind == Statement::kAllReduce) take(fmt::format("all_reduce({}, grad=adjoint, {})", value, options));
    if (one.kind == Statement::kBarrier) give(fmt::format("barrier({})", options));
    if (one.kind == Statement::kSend) give(fmt::format("send({}, dst={}, {})", value, peer, options));
    if (one.kind == Statement::kRecv) take(fmt::format("recv(like={}, src={}, {})", value, peer, options));
    if (one.kind == Statement::kWait) {
      line("- _, v: wait(others), sin(v + sum(concat([v * 0] + wait(values))))");
      line("- others, values: '[], []'");
    }
    if (one.kind == Statement::kRepeat) line(fmt::format("- repeat: {}{}", one.k, one.by_rank ? " + " + rank : ""));
    if (one.kind == Statement::kIf) {
      line(one.by_rank ? fmt::format("- if: {} % 2 == {}", rank, one.k)
                       : fmt::format("- if: {} < {}", rank,
                                     one.k < 0 ? fmt::format("size({}) - 1", axis) : std::to_string(one.k)));
    }
    if (one.kind < Statement::kIf) continue;
    line("  steps:");
    text += yaml_of(one.body, indent + 4);
    if (one.kind == Statement::kRepeat) continue;
    line("  else:");
    text += yaml_of(one.otherwise, indent + 4);
  }
  return text;
}

// A value, and then its derivative by each rank's input.
using Dual = std::valarray<double>;

Dual through(const Dual& x, double value, double slope) {
  Dual y = x * slope;
  y[0] = value;
  return y;
}
Dual sine(const Dual& x) { return through(x, std::sin(x[0]), std::cos(x[0])); }

class Simulation {
 public:
  Simulation(Grid grid, const Statements& program) : grid_(grid), ranks_(grid.ranks()) {
    for (int rank = 0; rank < grid.ranks(); ++rank) {
      write_out(program, rank);
      ranks_[rank].v = Dual(0.0, grid.ranks() + 1);
      ranks_[rank].v[0] = input_of(rank);
      ranks_[rank].v[1 + rank] = 1;
    }
  }

  static double input_of(int rank) { return 0.25 + 0.125 * rank; }

  // Each rank's value, or nothing if the program hangs.
  std::optional<std::vector<Dual>> run() {
    for (bool has_moved = true; has_moved && !has_unlike_pair_;) {
      has_moved = false;
      for (int rank = grid_.ranks(); rank-- > 0;) has_moved |= step(rank);
    }
    std::vector<Dual> values;
    for (const Rank& rank : ranks_) {
      if (rank.next < rank.steps.size() || has_unlike_pair_) return std::nullopt;
      values.push_back(rank.v);
    }
    return values;
  }

 private:
  struct Posted {
    const Statement* statement;
    Dual value;
  };
  // By group, the rank that calls, and for a message its kind and the other rank.
  using Queue = std::tuple<int, int, int, int>;
  struct Request {
    const Statement* statement;
    std::vector<Queue> needs;  // each must have an entry at `position`
    size_t position;
  };
  struct Rank {
    std::vector<const Statement*> steps;
    size_t next = 0;
    Dual v;
    std::optional<Request> blocking;
    std::vector<Request> started;
  };

  void write_out(const Statements& all, int rank) {
    for (const Statement& one : all) {
      const int index = grid_.index(rank, one.group);
      if (one.kind == Statement::kIf) {
        const bool holds = one.by_rank ? index % 2 == one.k : index < (one.k < 0 ? grid_.size(one.group) - 1 : one.k);
        write_out(holds ? one.body : one.otherwise, rank);
      } else if (one.kind == Statement::kRepeat) {
        for (int i = 0; i < one.k + (one.by_rank ? index : 0); ++i) write_out(one.body, rank);
      } else {
        ranks_[rank].steps.push_back(&one);
      }
    }
  }

  Request post(const Statement& one, int rank) {
    const int size = grid_.size(one.group);
    const int peer = grid_.member(rank, one.group, (grid_.index(rank, one.group) + one.k + size) % size);
    const bool is_message = one.kind == Statement::kSend || one.kind == Statement::kRecv;
    std::vector<Posted>& own =
        queues_[is_message ? Queue(one.group, rank, one.kind, peer) : Queue(one.group, rank, -1, -1)];
    Request request{&one, {}, own.size()};
    own.push_back({&one, ranks_[rank].v});
    if (is_message)
      request.needs = {{one.group, peer, one.kind == Statement::kSend ? Statement::kRecv : Statement::kSend, rank}};
    for (int i = 0; i < size && !is_message; ++i)
      request.needs.emplace_back(one.group, grid_.member(rank, one.group, i), -1, -1);
    return request;
  }

  // The sum of what the others gave, once they all have.
  std::optional<Dual> result_of(const Request& request) {
    const Statement& own = *request.statement;
    Dual total(0.0, grid_.ranks() + 1);
    for (const Queue& queue : request.needs) {
      if (queues_[queue].size() <= request.position) return std::nullopt;
      const auto& [other, value] = queues_[queue][request.position];
      has_unlike_pair_ |= (own.kind == Statement::kBarrier) != (other->kind == Statement::kBarrier) ||
                          (own.kind != Statement::kBarrier && own.is_wide != other->is_wide);
      total += value;
    }
    return total;
  }

  static bool gives_value(const Statement& one) {
    return one.kind == Statement::kAllReduce || one.kind == Statement::kRecv;
  }

  bool step(int index) {
    Rank& rank = ranks_[index];
    if (rank.next == rank.steps.size()) return false;
    const Statement& one = *rank.steps[rank.next];
    Dual& v = rank.v;
    if (one.kind == Statement::kCompute) {
      v = sine(through(v, v[0] * 1.5 + one.k * grid_.index(index, one.group), 1.5));
    } else if (one.kind == Statement::kByData) {
      v = v[0] > 0.1 ? through(v, std::sqrt(v[0]), 0.5 / std::sqrt(v[0])) : through(v, v[0] * v[0] - 0.3, 2 * v[0]);
    } else if (one.kind == Statement::kWait) {
      Dual total = v;
      for (const Request& request : rank.started) {
        const std::optional<Dual> result = result_of(request);
        if (!result) return false;
        if (gives_value(*request.statement)) total += *result * (request.statement->is_wide ? 2.0 : 1.0);
      }
      v = sine(total);
      rank.started.clear();
    } else if (one.is_async) {
      rank.started.push_back(post(one, index));
    } else if (!rank.blocking) {
      rank.blocking = post(one, index);
      return true;
    } else {
      const std::optional<Dual> result = result_of(*rank.blocking);
      if (!result) return false;
      if (gives_value(one)) v = sine(v + *result);
      rank.blocking.reset();
    }
    ++rank.next;
    return true;
  }

  Grid grid_;
  std::vector<Rank> ranks_;
  std::map<Queue, std::vector<Posted>> queues_;
  bool has_unlike_pair_ = false;
};

// The run has to give the simulation's values, and both kinds of `grad` its derivatives.
std::string program_of(Grid grid, const Statements& statements, const std::optional<std::vector<Dual>>& values) {
  std::vector<double> inputs;
  std::vector<double> outputs(grid.ranks());
  Dual loss(0.0, grid.ranks() + 1);
  for (int rank = 0; rank < grid.ranks(); ++rank) {
    inputs.push_back(Simulation::input_of(rank));
    if (!values) continue;
    outputs[rank] = (*values)[rank][0];
    loss += (*values)[rank] * (2 * outputs[rank]);
  }
  // Long chains of sums are chaotic, and magnify rounding as much as they do a change of the input.
  const double tolerance = std::max(1e-9, 1e-13 * Dual(std::abs(loss)).max());
  return fmt::format(R"(mesh: {{a: {0}, b: {1}}}
dtype: f64
inputs:
  x: {{data: [{2}], placement: sharded(0)}}
steps:
  - per_rank:
      - v, values, others: 'x, [], []'
{3}      - own: assume(grad(sum(v ** 2), x), sharded(0))
      - y: assume(v, sharded(0))
  - dx: grad(sum(y ** 2), x)
reference: [y: x]
expect:
  y: {{data: [{4}], rel_error: {6:e}}}
  own: {{data: [{5}], rel_error: {6:e}}}
  dx: {{data: [{5}], rel_error: {6:e}}}
)",
                     grid.a, grid.b, fmt::join(inputs, ", "), yaml_of(statements, 6), fmt::join(outputs, ", "),
                     fmt::join(std::begin(loss) + 1, std::end(loss), ", "), tolerance);
}

TEST_CASE(
    "a program is refused as would-hang exactly if a simulation of its ranks hangs, and otherwise has its values") {
  constexpr int kPrograms = 200;
  int hanging = 0;
  for (int i = 0; i < kPrograms; ++i) {
    const uint32_t seed = doctest::getContextOptions()->rand_seed * kPrograms + i;
    StatementSource source(seed);
    const Grid grid{1 + source.below(4), 1 + source.below(3)};
    Statements statements = source.block(2);
    if (source.below(2) == 0) source.mutate(statements);
    statements.push_back({Statement::kWait});
    const std::optional<std::vector<Dual>> values = Simulation(grid, statements).run();
    const std::string program = program_of(grid, statements, values);
    const Report report = run_text(program, {.itemize = true, .timeline = true});
    INFO(seed, "\n", program, text_of(report));
    if (values) {
      CHECK(verdict_of(report) == "verified");
    } else {
      CHECK(codes_of(report) == std::vector<std::string>{"would-hang"});
      ++hanging;
    }
  }
  CHECK(hanging > kPrograms / 8);
  CHECK(hanging < kPrograms / 2);
}

}  // namespace
}  // namespace spmdrun::testing
