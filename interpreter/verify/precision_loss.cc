#include "interpreter/verify/precision_loss.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <list>
#include <map>
#include <span>
#include <utility>
#include <vector>

#include "interpreter/verify/audit.h"
#include "interpreter/verify/dataflow.h"

namespace spmdrun::verification {
namespace {

constexpr const char* kFindingLoss = "finding where precision is lost";

// A search over n steps takes ceil(log(n) / log(copies)) passes, and at most `spare_passes` more. A pass is one replay
// and 1 + `copies` evaluations.
struct SearchLimits {
  size_t copies = 0;
  int spare_passes = 0;
};
constexpr SearchLimits kForSmallRuns = {.copies = 8, .spare_passes = 16};
constexpr SearchLimits kForLargeRuns = {.copies = 4};
constexpr SearchLimits kForLittleMemory = {.copies = 2};

// Gives the sums that codecs approximate.
class ExactSums {
 public:
  explicit ExactSums(const Graph& graph) : graph_(graph) {
    for (const Scope& scope : graph.scopes) {
      if (scope.kind != Scope::kCodec) continue;
      AxisSet axes = 0;
      for (int at = scope.begin; at < scope.end; ++at) {
        if (const auto* collective = std::get_if<op::Collective>(&graph.instructions[at].op)) axes |= collective->axes;
      }
      for (size_t i = 0; i < scope.outputs.size(); ++i) {
        terms_[scope.inputs[i]] = {};
        sums_[scope.outputs[i]] = {scope.inputs[i], axes};
      }
    }
  }

  // Takes the results of each instruction in turn, and replaces those of a codec.
  void correct(const Instruction& instruction, std::vector<PerRankTensor>& results) {
    if (const auto term = terms_.find(instruction.results[0]); term != terms_.end()) term->second = results[0];
    const auto sum = sums_.find(instruction.results[0]);
    if (sum == sums_.end()) return;
    const auto [input, axes] = sum->second;
    const PerRankTensor terms = std::exchange(terms_[input], {});
    std::map<int, Piece> by_group;
    for (int rank = 0; rank < graph_.mesh.ranks(); ++rank) {
      Piece& piece = results[0][rank];
      if (!piece) continue;
      Piece& total = by_group[graph_.mesh.member(rank, axes, 0)];
      if (!total) total = sum_of(terms, graph_.mesh.group(rank, axes), piece->size());
      piece = total;
    }
  }

 private:
  static Piece sum_of(const PerRankTensor& terms, const std::vector<int>& group, size_t size) {
    Cells total(size, Cell{.real = 0});
    for (const int rank : group) {
      for (size_t i = 0; terms.at(rank) && i < size; ++i) total[i].real += terms[rank]->at(i).real;
    }
    return eval::share(std::move(total));
  }

  const Graph& graph_;
  std::map<ValueId, PerRankTensor> terms_;               // by a codec's input
  std::map<ValueId, std::pair<ValueId, AxisSet>> sums_;  // by its output
};

// The codec whose output the instruction makes, or null.
const Scope* codec_ending_at(const Graph& graph, const Instruction& instruction) {
  const Scope* codec = graph.enclosing(instruction, Scope::kCodec);
  const bool ends = codec != nullptr && !instruction.results.empty() &&
                    std::ranges::find(codec->outputs, instruction.results[0]) != codec->outputs.end();
  return ends ? codec : nullptr;
}

bool can_lose_precision(const Graph& graph, const Instruction& instruction, const ValueSet& reaches_output) {
  const auto matters = [&](ValueId result) {
    const Type& type = graph.type(result);
    return reaches_output[result] && is_float(type.dtype) && !type.is_number && !graph.values[result].is_elided;
  };
  if (std::ranges::none_of(instruction.results, matters)) return false;
  // A codec counts as one step.
  if (graph.enclosing(instruction, Scope::kCodec) != nullptr) return codec_ending_at(graph, instruction) != nullptr;
  const auto* map = std::get_if<op::Elementwise>(&instruction.op);
  return map != nullptr || is_float_sum(graph, instruction) || std::holds_alternative<op::Literal>(instruction.op);
}

// An instruction that can lose precision. All iterations and calls of an operator have the same place.
struct Site {
  Span step;
  bool is_backward = false;
  Span span;  // of the operator or the call
  int instruction = 0;

  auto operator<=>(const Site&) const = default;
};

// A library function is blamed at its call, and spelt-out attention at its scores, whose rounding the softmax
// magnifies.
Site site_of(const Graph& graph, int at) {
  const Instruction& instruction = graph.instructions[at];
  const Instruction* scores = replaced_scores(graph, instruction);
  const Location& location = graph.location(scores != nullptr ? *scores : instruction);
  const Span span = span_in_program(graph, location);
  return {graph.is_user_code(location.step) ? location.step : span, location.backward, span, at};
}

// The sites from `begin` to `end`, and how far their errors move the output.
struct SiteRange {
  size_t begin = 0;
  size_t end = 0;
  double movement = 0;
};

// Steps evaluators beside a replay. One adopts the run's values, and so sees each step's own error. The others are
// exact, but for the errors of the instructions that each is given.
class ErrorInjector : public ReplayObserver {
 public:
  // `copy_of` has the copy, or -1, for each instruction.
  ErrorInjector(Context& context, std::vector<int> copy_of, int copies)
      : context_(context), copy_of_(std::move(copy_of)) {
    for (int copy = 0; copy < copies; ++copy) {
      const auto rule = [this, copy, sums = ExactSums(graph_)](int at, const Operands& operands) mutable {
        std::vector<PerRankTensor> results = eval::compute(graph_, graph_.instructions[at], operands);
        sums.correct(graph_.instructions[at], results);
        if (copy_of_[at] == copy) add_errors(graph_.instructions[at], results);
        return results;
      };
      copies_.emplace_back(context.on_ranks(rule));
    }
  }

  bool wants(int at) const override {
    const Instruction& instruction = graph_.instructions[at];
    return is_on_device(run_, instruction) && !std::holds_alternative<op::Input>(instruction.op);
  }

  void observe(const Cursor& /*cursor*/, std::vector<Pieces> values) override {
    replayed_ = std::move(values);
    while (replayed_) step();
  }

  // Each copy's value of the output. It does not exist if the errors have pushed an index out of range.
  std::vector<Comparand> finish(const Output& output) {
    while (!run_.done()) step();
    std::vector<Comparand> sides;
    for (const std::optional<eval::Evaluator>& copy : copies_)
      sides.push_back(copy ? context_.comparand_of(copy->value(output.value), output) : Comparand());
    return sides;
  }

 private:
  void step() {
    context_.step(run_, kFindingLoss);
    for (std::optional<eval::Evaluator>& copy : copies_) {
      try {
        if (copy) copy->step(&run_);
      } catch (const Refusal&) {
        copy.reset();
      }
    }
    rounded_.clear();
    unrounded_.clear();
  }

  std::vector<PerRankTensor> adopt(int at, const Operands& operands) {
    const Instruction& instruction = graph_.instructions[at];
    const bool is_replayed = wants(at);
    std::vector<PerRankTensor> results;
    if (!is_replayed || copy_of_[at] >= 0) results = eval::compute(graph_, instruction, operands);
    unrounded_ = results;
    if (is_replayed) {
      const std::vector<Pieces> replayed = std::exchange(replayed_, std::nullopt).value();
      results.clear();
      for (size_t k = 0; k < instruction.results.size(); ++k)
        results.push_back(eval::to_per_rank(replayed.at(k), graph_.layout(instruction.results[k]), graph_.mesh));
    } else {
      run_sums_.correct(instruction, unrounded_);
    }
    rounded_ = results;
    return results;
  }

  void add_errors(const Instruction& instruction, std::vector<PerRankTensor>& results) const {
    for (size_t k = 0; k < results.size(); ++k) {
      if (!is_float(graph_.type(instruction.results[k]).dtype)) continue;
      results[k] = eval::changed(std::move(results[k]), [&](Cells& cells, int rank) {
        for (size_t i = 0; i < cells.size(); ++i) {
          const double error = (*rounded_[k][rank])[i].real - (*unrounded_[k][rank])[i].real;
          if (std::isfinite(error)) cells[i].real += error;
        }
      });
    }
  }

  Context& context_;
  const Graph& graph_ = context_.graph();
  std::vector<int> copy_of_;
  ExactSums run_sums_{graph_};
  eval::Evaluator run_ = context_.on_ranks(std::bind_front(&ErrorInjector::adopt, this));
  std::list<std::optional<eval::Evaluator>> copies_;
  std::optional<std::vector<Pieces>> replayed_;  // until the evaluator reaches their instruction
  // The present instruction's results in the run, and what exact arithmetic makes of the same operands.
  std::vector<PerRankTensor> rounded_;
  std::vector<PerRankTensor> unrounded_;
};

class LossSearch {
 public:
  LossSearch(Context& context, size_t output, const Comparand& exact, SearchLimits limits)
      : context_(context), output_(output), exact_(exact), limits_(limits) {
    const ValueSet reaches_output = ancestors(graph_, {context.output(output).value});
    for (int at = 0; at < graph_.size(); ++at) {
      if (can_lose_precision(graph_, graph_.instructions[at], reaches_output)) sites_.push_back(site_of(graph_, at));
    }
    std::erase_if(sites_, [&](const Site& site) { return !graph_.is_user_code(site.span); });
    std::ranges::sort(sites_);
  }

  // First the step, and then the operator within it. A large run is spared the second search.
  std::optional<LossyStep> run() const {
    if (sites_.empty()) return std::nullopt;
    const auto step_of = [](const Site& site) { return std::pair(site.step, site.is_backward); };
    SiteRange found = lossiest(split_by({0, sites_.size()}, step_of));
    if (!(found.movement > 0)) return std::nullopt;
    const std::vector<size_t> operators = split_by(found, [](const Site& site) { return site.span; });
    const bool is_whole_step = operators.size() > 2 && context_.is_large();
    if (operators.size() > 2 && !is_whole_step) found = lossiest(operators);
    return described(found, is_whole_step);
  }

 private:
  // The bounds of the runs of sites that have the same key.
  template <class Key>
  std::vector<size_t> split_by(const SiteRange& range, const Key& key) const {
    std::vector<size_t> bounds = {range.begin};
    for (size_t i = range.begin + 1; i < range.end; ++i) {
      if (key(sites_[i]) != key(sites_[i - 1])) bounds.push_back(i);
    }
    bounds.push_back(range.end);
    return bounds;
  }

  // Best-first search among the runs between `bounds`. Independent errors add up as squares, so a range moves the
  // output about as far as its largest part at least. Many small errors can outweigh one large one in another range,
  // and the spare passes go back to that.
  SiteRange lossiest(const std::vector<size_t>& bounds) const {
    std::vector<SiteRange> frontier = {{bounds.front(), bounds.back()}};
    for (int pass = 0;; ++pass) {
      const auto top = std::ranges::max_element(frontier, {}, &SiteRange::movement);
      const auto first = std::ranges::lower_bound(bounds, top->begin);
      const auto count = static_cast<size_t>(std::ranges::lower_bound(bounds, top->end) - first);
      if (count == 1 && pass > 0) return *top;
      frontier.erase(top);
      if (pass >= limits_.spare_passes) frontier.clear();
      std::vector<SiteRange> parts(std::min(count, limits_.copies));
      const auto bound = [&](size_t part) { return first[static_cast<ptrdiff_t>(part * count / parts.size())]; };
      for (size_t i = 0; i < parts.size(); ++i) parts[i] = {bound(i), bound(i + 1)};
      measure(parts);
      frontier.insert(frontier.end(), parts.begin(), parts.end());
    }
  }

  void measure(std::vector<SiteRange>& parts) const {
    std::vector<int> copy_of(graph_.size(), -1);
    for (int copy = 0; copy < std::ssize(parts); ++copy) {
      for (size_t i = parts[copy].begin; i < parts[copy].end; ++i) copy_of[sites_[i].instruction] = copy;
    }
    ErrorInjector injector(context_, std::move(copy_of), static_cast<int>(parts.size()));
    observe_replay(graph_, context_.run().replay, injector);
    const std::vector<Comparand> sides = injector.finish(context_.output(output_));
    for (size_t i = 0; i < parts.size(); ++i) parts[i].movement = sides[i].exists() ? movement_of(sides[i]) : 0;
  }

  // Masks would swamp the norm.
  double movement_of(const Comparand& side) const {
    if (!exact_.is_real || !has_masks(exact_)) return distance(side, exact_).finite;
    return distance(without_masks(side, exact_), without_masks(exact_, exact_)).finite;
  }

  LossyStep described(const SiteRange& range, bool is_whole_step) const {
    const auto roundoff_at = [&](const Site& site) {
      const Instruction& instruction = graph_.instructions[site.instruction];
      if (codec_ending_at(graph_, instruction) != nullptr) return 1.0;
      const DType dtype = graph_.type(instruction.results[0]).dtype;
      return is_float(dtype) ? unit_roundoff(dtype) : 0;
    };
    const Site& site =
        *std::ranges::max_element(std::span(sites_).subspan(range.begin, range.end - range.begin), {}, roundoff_at);
    const Instruction& instruction = graph_.instructions[site.instruction];
    const Scope* codec = codec_ending_at(graph_, instruction);
    const DType dtype = graph_.type(instruction.results[0]).dtype;
    std::string loss = fmt::format("its rounding to {}", name_of(dtype));
    if (codec != nullptr) {
      loss = fmt::format("its {} codec", codec->name);
    } else if (replaced_scores(graph_, instruction) != nullptr) {
      loss += ", in the attention that has these scores,";
    } else if (!is_whole_step && std::holds_alternative<op::Collective>(instruction.op)) {
      loss += " at each addition";
    }
    const double share = 100 * range.movement / movement_of(context_.run_output(output_));
    const std::string amount =
        share < 99.5 ? fmt::format("{:.2g}% of the total error", share) : "as large as the total error";
    return {
        is_whole_step ? site.step : site.span,
        fmt::format("{} loses the most precision: {} is enough to cause an error {}{}",
                    site.is_backward ? "the gradient of this" : "this", loss, share < 99.5 ? "that is " : "", amount),
        codec != nullptr, dtype};
  }

  Context& context_;
  const Graph& graph_ = context_.graph();
  size_t output_;
  const Comparand& exact_;
  SearchLimits limits_;
  std::vector<Site> sites_;  // those of a step are together, and within it those of an operator
};

}  // namespace

Comparand without_codecs(Context& context, size_t output) {
  const Graph& graph = context.graph();
  const ValueSet reaches_output = ancestors(graph, {context.output(output).value});
  const auto is_relevant = [&](const Scope& scope) {
    return scope.kind == Scope::kCodec &&
           std::ranges::any_of(scope.outputs, [&](ValueId value) { return reaches_output[value]; });
  };
  if (std::ranges::none_of(graph.scopes, is_relevant) ||
      !context.try_to_reserve([&] { return bytes_to_perturb(context.program(), 1, {.bindings = false}); }))
    return {};
  std::vector<Comparand> outputs = context.outputs_of_copy(
      context.on_ranks([&graph, sums = ExactSums(graph)](int at, const Operands& operands) mutable {
        std::vector<PerRankTensor> results = eval::compute(graph, graph.instructions[at], operands);
        sums.correct(graph.instructions[at], results);
        return results;
      }));
  return outputs.empty() ? Comparand() : std::move(outputs[output]);
}

std::optional<LossyStep> find_lossiest_step(Context& context, size_t output, const Comparand& exact) {
  for (const SearchLimits& limits : {context.is_large() ? kForLargeRuns : kForSmallRuns, kForLittleMemory}) {
    const auto estimate = [&] {
      const CheckedProgram& program = context.program();
      const VerificationBytes copies = bytes_to_perturb(program, static_cast<int>(limits.copies), {.bindings = false});
      return VerificationBytes{.beside_replay =
                                   bytes_to_audit(program, /*audits_integers=*/false).beside_replay + copies.alone};
    };
    if (context.try_to_reserve(estimate)) return LossSearch(context, output, exact, limits).run();
  }
  // The verdict does not depend on the step.
  return std::nullopt;
}

}  // namespace spmdrun::verification
