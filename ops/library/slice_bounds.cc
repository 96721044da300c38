#include "ops/library/slice_bounds.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <string>
#include <utility>

namespace spmdrun {
namespace {

// A constant plus multiples of atoms. An atom is a loop's index, or the quotient or remainder of such a sum by a
// constant. It is named by its formula, so that `i % 4` is the same atom wherever it is written.
struct AffineForm {
  struct Term {
    double factor, least, most;
  };
  double constant = 0;
  std::map<std::string, Term> terms;

  static AffineForm atom(const std::string& name, double least, double most) { return {0, {{name, {1, least, most}}}}; }

  AffineForm plus(const AffineForm& other, double factor) const {
    AffineForm sum = *this;
    sum.constant += factor * other.constant;
    for (const auto& [name, term] : other.terms) {
      Term& own = sum.terms.try_emplace(name, Term{0, term.least, term.most}).first->second;
      own.factor += factor * term.factor;
      if (own.factor == 0) sum.terms.erase(name);
    }
    return sum;
  }

  std::pair<double, double> range() const {
    std::pair<double, double> range = {constant, constant};
    for (const auto& [name, term] : terms) {
      range.first += term.factor * (term.factor < 0 ? term.most : term.least);
      range.second += term.factor * (term.factor < 0 ? term.least : term.most);
    }
    return range;
  }

  // Whether doubles hold all its parts exactly.
  bool is_exact() const {
    double bound = std::fabs(constant);
    for (const auto& [name, term] : terms)
      bound += std::fabs(term.factor) * std::max({1.0, std::fabs(term.least), std::fabs(term.most)});
    return bound < 0x1p48;
  }

  std::string text() const {
    std::string text = fmt::format("{}", constant);
    for (const auto& [name, term] : terms) text += fmt::format("+{}*{}", term.factor, name);
    return text;
  }
};

// Writes one rank's integers as affine forms.
class AffineAnalysis {
 public:
  AffineAnalysis(const Graph& graph, int rank) : graph_(graph), rank_(rank) {}

  std::optional<AffineForm> form_of(const ValueRef& x) {
    if (x.dtype() != DType::kI64) return std::nullopt;
    return x.is_known() ? AffineForm{x.known().at(rank_).as_real()} : visit(x.id());
  }

 private:
  std::optional<AffineForm> visit(ValueId value) {
    constexpr int kMaxVisits = 200;
    if (++visits_ > kMaxVisits || graph_.type(value).dtype != DType::kI64) return std::nullopt;
    std::optional<AffineForm> form = defined_by(graph_.definer(value), value);
    return form && form->is_exact() ? form : std::nullopt;
  }

  std::optional<AffineForm> defined_by(const Instruction& definer, ValueId value) {
    if (const auto* literal = std::get_if<op::Literal>(&definer.op))
      return AffineForm{literal->value.at(rank_).as_real()};
    if (const auto* loop = std::get_if<op::For>(&definer.op); loop != nullptr && value == definer.results[0]) {
      return AffineForm::atom(fmt::format("v{}", value), static_cast<double>(loop->first),
                              static_cast<double>(loop->first + loop->count - 1));
    }
    const auto* map = std::get_if<op::Elementwise>(&definer.op);
    if (map == nullptr) return std::nullopt;
    const std::optional<AffineForm> a = visit(definer.operands[0]);
    if (!a) return std::nullopt;
    if (map->formula == ElementwiseOp::kNeg) return AffineForm().plus(*a, -1);
    const std::optional<AffineForm> b = definer.operands.size() == 2 ? visit(definer.operands[1]) : std::nullopt;
    return b ? combined(map->formula, *a, *b) : std::nullopt;
  }

  static std::optional<AffineForm> combined(ElementwiseOp formula, const AffineForm& a, const AffineForm& b) {
    using enum ElementwiseOp;
    if (formula == kAdd || formula == kSub) return a.plus(b, formula == kAdd ? 1 : -1);
    if (formula == kMul && a.terms.empty()) return AffineForm().plus(b, a.constant);
    if (!b.terms.empty()) return std::nullopt;
    if (formula == kMul) return AffineForm().plus(a, b.constant);
    if ((formula != kMod && formula != kFloorDiv) || b.constant <= 0) return std::nullopt;
    const std::string name = fmt::format("({}){}{}", a.text(), name_of(formula), b.constant);
    if (formula == kMod) return AffineForm::atom(name, 0, b.constant - 1);
    const auto [least, most] = a.range();
    return AffineForm::atom(name, std::floor(least / b.constant), std::floor(most / b.constant));
  }

  const Graph& graph_;
  int rank_;
  int visits_ = 0;
};

}  // namespace

SliceRange clamp_slice(std::optional<int64_t> start, std::optional<int64_t> stop, int64_t step, int64_t size) {
  const int64_t lowest = step > 0 ? 0 : -1;
  const int64_t highest = lowest + size;
  const auto clamped = [&](int64_t bound) { return std::clamp(bound < 0 ? bound + size : bound, lowest, highest); };
  const int64_t first = start ? clamped(*start) : step > 0 ? lowest : highest;
  const int64_t end = stop ? clamped(*stop) : step > 0 ? highest : lowest;
  const int64_t distance = step > 0 ? end - first : first - end;
  return {first, distance <= 0 ? 0 : (distance - 1) / std::abs(step) + 1};
}

std::optional<Extent> constant_length(const ValueRef& start, const ValueRef& stop, const Extent& size) {
  const Graph& graph = start.builder().graph;
  const auto length_on = [&](int rank) -> int64_t {
    AffineAnalysis analysis(graph, rank);
    const std::optional<AffineForm> from = analysis.form_of(start);
    const std::optional<AffineForm> to = analysis.form_of(stop);
    if (!from || !to || from->range().first < 0 || to->range().second > static_cast<double>(size.at(rank))) return -1;
    const AffineForm length = to->plus(*from, -1);
    return length.terms.empty() && length.constant >= 0 ? static_cast<int64_t>(length.constant) : -1;
  };
  const Extent lengths =
      Extent::tabulate(graph.mesh, start.varying_axes() | stop.varying_axes() | size.axes(), length_on);
  if (std::ranges::min(lengths.entries()) < 0) return std::nullopt;
  return lengths.simplified(graph.mesh);
}

}  // namespace spmdrun
