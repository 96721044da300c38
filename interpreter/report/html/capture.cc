#include "interpreter/report/html/capture.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <map>
#include <unordered_map>
#include <utility>

#include "interpreter/io/inputs.h"
#include "interpreter/report/html/curves.h"
#include "interpreter/report/html/pictures.h"
#include "interpreter/verify/counterparts.h"
#include "ops/ir/element.h"

namespace spmdrun::page {
namespace {

// Of the pieces; and of all pictures, which a faulty machine's unequal replicas could otherwise pass.
constexpr int64_t kPlannedPictureBytes = 2'000'000;
constexpr size_t kMaxPictureBytes = 2'700'000;
constexpr std::array<Detail, 8> kDetails = {
    {{256, 96}, {256, 64}, {144, 48}, {64, 32}, {36, 24}, {16, 16}, {4, 8}, {1, 4}}};
constexpr Detail kContrastDetail = {144, 48, 8};
constexpr Detail kDifferenceDetail = {144, 48, 6, true};
// Steps after a cause are drawn beside one device's if they are this far off.
constexpr double kPlainlyOff = 1e-3;
constexpr int kMaxConsequences = 24;

double element(const HostTensor& tensor, int64_t i) {
  return load_element<double>(tensor.dtype, tensor.bytes.data(), i);
}

HostTensor difference_of(const HostTensor& got, const HostTensor& wanted) {
  HostTensor difference = HostTensor::zeros(DType::kF64, got.shape);
  for (int64_t i = 0, count = element_count(got.shape); i < count; ++i) {
    const double gap = element(got, i) == element(wanted, i) ? 0 : element(got, i) - element(wanted, i);
    std::memcpy(&difference.bytes[i * sizeof gap], &gap, sizeof gap);
  }
  return difference;
}

class Capturer {
 public:
  Capturer(PageModel& model, const FinishedRun& run, const CaptureOptions& options)
      : model_(model),
        run_(run),
        graph_(run.program.graph),
        options_(options),
        curves_(graph_, options.follows),
        probed_(graph_.instructions.size()) {
    if (options.compares) counterparts_.emplace(run);
    for (Snapshot& take : model.snapshots) {
      if (take.made.instruction != kNone) shots_[take.made].snapshots.push_back(&take);
    }
    for (const Frame& stop : model.stops) plan_checks(stop);
    for (const auto& [moment, shot] : shots_) probed_[moment.instruction] = true;
    for (int at = 0; at < static_cast<int>(probed_.size()); ++at) {
      if (curves_.follows(at)) probed_[at] = has_curves_ = true;
    }
    detail_ = *std::find_if(kDetails.begin(), kDetails.end() - 1,
                            [&](const Detail& detail) { return planned_bytes(detail) <= kPlannedPictureBytes; });
  }

  void capture() {
    replay();
    model_.curves = curves_.finish();
    for (Check& check : model_.checks) {
      if (check.output != kNone && counterparts_) record(check, counterparts_->at_output(check.output), true);
    }
  }

 private:
  struct Shot {
    std::vector<Snapshot*> snapshots;
    Check* check = nullptr;
    bool is_suspect = false;
  };

  // Nothing is claimed about a varying value, unless it is what went wrong.
  void plan_checks(const Frame& stop) {
    for (const Role& role : stop.gives) {
      if (role.check == kNone || role.probe == kNone || !options_.compares) continue;
      if (graph_.layout(role.value).axes_where(Placement::kVarying) != 0 && !stop.is_suspect) continue;
      Check& check = model_.checks[role.check];
      shots_[check.probe].check = &check;
      shots_[check.probe].is_suspect = stop.is_suspect;
    }
  }

  bool needs_whole(const Layout& layout) const {
    const bool hides_ranks = static_cast<int>(model_.ranks.size()) < graph_.mesh.ranks();
    return layout.axes_where(Placement::kVarying) == 0 && (hides_ranks || layout.axes_where(Placement::kPartial) != 0);
  }

  int64_t planned_bytes(const Detail& detail) const {
    int64_t bytes = 0;
    for (const Snapshot& take : model_.snapshots) {
      const Layout& layout = take.type->layout;
      for (const int rank : model_.ranks) {
        const bool is_copy = graph_.mesh.index_in_group(rank, layout.axes_where(Placement::kReplicated)) != 0;
        if (is_copy || !layout.is_held_by(graph_.mesh, rank)) continue;
        bytes += picture_bytes(layout.local_shape(rank), layout.whole_shape(rank), detail);
      }
      if (needs_whole(layout)) bytes += picture_bytes(layout.whole_shape(), layout.whole_shape(), detail);
    }
    return bytes;
  }

  void replay() {
    if (shots_.empty() && !has_curves_) return;
    const std::unique_ptr<Replay> replay = run_.replay(probed_);
    std::vector<uint64_t> executions(probed_.size());
    for (plain::Cursor cursor(graph_); !cursor.done() && (has_curves_ || !shots_.empty()); cursor.advance()) {
      const int at = cursor.at();
      if (!probed_[at]) continue;
      run_.progress("drawing the page", cursor.fraction_done());
      auto planned = shots_.extract({at, executions[at]++});
      const Shot shot = planned ? std::move(planned.mapped()) : Shot();
      const std::vector<Pieces> values = replay->next(at);
      const Instruction& instruction = graph_.instructions[at];
      for (Snapshot* take : shot.snapshots) {
        const auto result = std::find(instruction.results.begin(), instruction.results.end(), take->value);
        record(*take, values.at(result - instruction.results.begin()));
      }
      if (shot.check != nullptr || curves_.follows(at)) visit_probe(cursor, shot, values.at(0));
    }
  }

  void visit_probe(const plain::Cursor& cursor, const Shot& shot, const Pieces& pieces) {
    const Instruction& probe = graph_.instructions[cursor.at()];
    std::optional<Contrast> contrast;
    if (counterparts_) {
      contrast = std::holds_alternative<op::Input>(probe.op)
                     ? counterparts_->at_input(probe.results[0], pieces)
                     : counterparts_->at_probe(probe, cursor.key(probe), pieces);
    }
    if (shot.check != nullptr) {
      is_past_cause_ |= shot.is_suspect;
      const bool is_consequence = is_past_cause_ && contrast && !(contrast->rel_error < kPlainlyOff);
      record(*shot.check, contrast, shot.is_suspect || (is_consequence && ++consequences_ <= kMaxConsequences));
    }
    if (!curves_.follows(cursor.at())) return;
    const bool has_scalar = contrast && contrast->wanted.shape.empty();
    curves_.add(cursor, pieces, has_scalar ? std::optional(element(contrast->wanted, 0)) : std::nullopt);
  }

  void record(Snapshot& take, const Pieces& pieces) {
    const Layout& layout = take.type->layout;
    for (const int rank : model_.ranks) {
      const std::optional<HostTensor>& piece = pieces[rank];
      take.pieces.push_back(piece ? keep(picture_of(*piece, layout.whole_shape(rank), detail_), true) : kNone);
    }
    if (!needs_whole(layout)) return;
    take.whole = keep(picture_of(assemble(pieces, layout, graph_.mesh), layout.whole_shape(), detail_), true);
  }

  void record(Check& check, const std::optional<Contrast>& contrast, bool is_drawn) {
    if (!contrast) return;
    check.rel_error = contrast->rel_error;
    check.got_shape = contrast->got.shape;
    check.wanted_shape = contrast->wanted.shape;
    if (!is_drawn) return;
    check.ranks = contrast->ranks;
    check.got = keep(picture_of(contrast->got, check.got_shape, kContrastDetail), false);
    check.wanted = keep(picture_of(contrast->wanted, check.wanted_shape, kContrastDetail), false);
    if (check.got_shape != check.wanted_shape) return;
    const HostTensor difference = difference_of(contrast->got, contrast->wanted);
    check.difference = keep(picture_of(difference, check.got_shape, kDifferenceDetail), false);
  }

  // Equal pictures are stored once.
  int keep(std::string picture, bool may_be_dropped) {
    if (const auto known = kept_.find(picture); known != kept_.end()) return known->second;
    if (may_be_dropped && bytes_ > kMaxPictureBytes) return kNone;
    bytes_ += picture.size();
    model_.pictures.push_back(picture);
    return kept_[std::move(picture)] = static_cast<int>(model_.pictures.size()) - 1;
  }

  PageModel& model_;
  const FinishedRun& run_;
  const Graph& graph_;
  const CaptureOptions& options_;
  CurveLog curves_;
  std::vector<bool> probed_;
  std::optional<Counterparts> counterparts_;
  std::map<Moment, Shot> shots_;
  Detail detail_;
  std::unordered_map<std::string, int> kept_;
  size_t bytes_ = 0;
  int consequences_ = 0;
  bool has_curves_ = false;
  bool is_past_cause_ = false;
};

}  // namespace

void capture(PageModel& model, const FinishedRun& run, const CaptureOptions& options) {
  Capturer(model, run, options).capture();
}

}  // namespace spmdrun::page
