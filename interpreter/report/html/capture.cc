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
constexpr size_t kMostPictureBytes = 2'700'000;
constexpr std::array<Detail, 8> kDetails = {
    {{256, 96}, {256, 64}, {144, 48}, {64, 32}, {36, 24}, {16, 16}, {4, 8}, {1, 4}}};
constexpr Detail kContrastDetail = {144, 48, 8};
constexpr Detail kDifferenceDetail = {144, 48, 6, true};
// Steps after a cause are drawn beside one device's if they are this far off.
constexpr double kPlainlyOff = 1e-3;
constexpr int kMostConsequences = 24;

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

class Camera {
 public:
  Camera(Story& story, const FinishedRun& run, const Filming& filming)
      : story_(story),
        run_(run),
        graph_(run.program.graph),
        filming_(filming),
        curves_(graph_, filming.follows),
        probed_(graph_.instructions.size()) {
    if (filming.compares) counterparts_.emplace(run);
    for (Take& take : story.takes) {
      if (take.made.instruction != kNone) shots_[take.made].takes.push_back(&take);
    }
    for (const Stop& stop : story.stops) plan_checks(stop);
    for (const auto& [moment, shot] : shots_) probed_[moment.instruction] = true;
    for (int at = 0; at < static_cast<int>(probed_.size()); ++at) {
      if (curves_.follows(at)) probed_[at] = has_curves_ = true;
    }
    detail_ = *std::find_if(kDetails.begin(), kDetails.end() - 1,
                            [&](const Detail& detail) { return planned_bytes(detail) <= kPlannedPictureBytes; });
  }

  void film() {
    replay();
    story_.curves = curves_.finish();
    for (Check& check : story_.checks) {
      if (check.output != kNone && counterparts_) record(check, counterparts_->at_output(check.output), true);
    }
  }

 private:
  struct Shot {
    std::vector<Take*> takes;
    Check* check = nullptr;
    bool is_suspect = false;
  };

  // Nothing is claimed about a varying value, unless it is what went wrong.
  void plan_checks(const Stop& stop) {
    for (const Role& role : stop.gives) {
      if (role.check == kNone || role.mark == kNone || !filming_.compares) continue;
      if (graph_.layout(role.value).axes_where(Placement::kVarying) != 0 && !stop.is_suspect) continue;
      Check& check = story_.checks[role.check];
      shots_[check.mark].check = &check;
      shots_[check.mark].is_suspect = stop.is_suspect;
    }
  }

  bool needs_whole(const Layout& layout) const {
    const bool hides_ranks = static_cast<int>(story_.ranks.size()) < graph_.mesh.ranks();
    return layout.axes_where(Placement::kVarying) == 0 && (hides_ranks || layout.axes_where(Placement::kPartial) != 0);
  }

  int64_t planned_bytes(const Detail& detail) const {
    int64_t bytes = 0;
    for (const Take& take : story_.takes) {
      const Layout& layout = take.type->layout;
      for (const int rank : story_.ranks) {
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
      for (Take* take : shot.takes) {
        const auto result = std::find(instruction.results.begin(), instruction.results.end(), take->value);
        record(*take, values.at(result - instruction.results.begin()));
      }
      if (shot.check != nullptr || curves_.follows(at)) visit_mark(cursor, shot, values.at(0));
    }
  }

  void visit_mark(const plain::Cursor& cursor, const Shot& shot, const Pieces& pieces) {
    const Instruction& mark = graph_.instructions[cursor.at()];
    std::optional<Contrast> contrast;
    if (counterparts_) {
      contrast = std::holds_alternative<form::Input>(mark.form)
                     ? counterparts_->at_input(mark.results[0], pieces)
                     : counterparts_->at_mark(mark, cursor.key(mark), pieces);
    }
    if (shot.check != nullptr) {
      is_past_cause_ |= shot.is_suspect;
      const bool is_consequence = is_past_cause_ && contrast && !(contrast->rel_error < kPlainlyOff);
      record(*shot.check, contrast, shot.is_suspect || (is_consequence && ++consequences_ <= kMostConsequences));
    }
    if (!curves_.follows(cursor.at())) return;
    const bool has_scalar = contrast && contrast->wanted.shape.empty();
    curves_.add(cursor, pieces, has_scalar ? std::optional(element(contrast->wanted, 0)) : std::nullopt);
  }

  void record(Take& take, const Pieces& pieces) {
    const Layout& layout = take.type->layout;
    for (const int rank : story_.ranks) {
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
    if (may_be_dropped && bytes_ > kMostPictureBytes) return kNone;
    bytes_ += picture.size();
    story_.pictures.push_back(picture);
    return kept_[std::move(picture)] = static_cast<int>(story_.pictures.size()) - 1;
  }

  Story& story_;
  const FinishedRun& run_;
  const Graph& graph_;
  const Filming& filming_;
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

void film(Story& story, const FinishedRun& run, const Filming& filming) { Camera(story, run, filming).film(); }

}  // namespace spmdrun::page
