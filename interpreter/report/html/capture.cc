#include <algorithm>
#include <array>
#include <map>
#include <unordered_map>
#include <utility>

#include "interpreter/io/inputs.h"
#include "interpreter/report/html/curve_log.h"
#include "interpreter/report/html/page_model.h"
#include "interpreter/report/html/pictures.h"
#include "interpreter/report/tensor_text.h"
#include "interpreter/verify/inspect.h"
#include "ops/ir/element.h"

namespace spmdrun::page {
namespace {

// The detail is chosen so that the pieces' pictures fit the first. The second is a hard limit, since replicas are
// planned as one picture but may differ on a faulty machine.
constexpr int64_t kPlannedPictureBytes = 2'000'000;
constexpr size_t kMaxPictureBytes = 2'700'000;
constexpr std::array<Detail, 8> kDetails = {
    {{256, 96}, {256, 64}, {144, 48}, {64, 32}, {36, 24}, {16, 16}, {4, 8}, {1, 4}}};
constexpr Detail kCheckDetail = {144, 48, 8};
constexpr Detail kDifferenceDetail = {.most_numbers = 144, .side = 48, .keeps_extremes = true};
// Steps after a cause are drawn beside one device's if they are this far off.
constexpr double kMinConsequenceError = 1e-3;
constexpr int kMaxConsequences = 24;
constexpr const char* kPhase = "drawing the page";

HostTensor difference_of(const HostTensor& got, const HostTensor& wanted) {
  HostTensor difference = HostTensor::zeros(DType::kF64, got.shape);
  for (int64_t i = 0, count = element_count(got.shape); i < count; ++i) {
    const double gap = element(got, i) == element(wanted, i) ? 0 : element(got, i) - element(wanted, i);
    store_as<DType::kF64>(difference.bytes.data(), i, gap);
  }
  return difference;
}

class Capturer : public ReplayObserver {
 public:
  Capturer(PageModel& model, const FinishedRun& run, const CaptureOptions& options)
      : model_(model),
        run_(run),
        graph_(run.program.graph),
        curves_(run.program, options.follows),
        shows_elided_(has_room_for_elided(run, options.compares)) {
    for (Snapshot& snapshot : model.snapshots) {
      if (snapshot.made.instruction != kNone && is_shown(snapshot.value))
        requests_[snapshot.made].snapshots.push_back(&snapshot);
    }
    if (options.compares) {
      one_device_.emplace(run, kPhase, verification::all_bindings(run.program, shows_elided_));
      for (const Frame& frame : model.frames) plan_checks(frame);
    }
    detail_ = *std::find_if(kDetails.begin(), kDetails.end() - 1,
                            [&](const Detail& detail) { return planned_bytes(detail) <= kPlannedPictureBytes; });
  }

  bool wants(int at) const override {
    const auto next = requests_.lower_bound({at, 0});
    return curves_.follows(at) || (next != requests_.end() && next->first.instruction == at);
  }

  bool has_seen_enough() const override { return requests_.empty() && curves_.empty(); }

  void observe(const Cursor& cursor, std::vector<Pieces> values) override {
    const int at = cursor.at();
    run_.progress(kPhase, cursor.fraction_done());
    auto planned = requests_.extract({at, executions_[at]++});
    const Request request = planned ? std::move(planned.mapped()) : Request();
    const std::vector<ValueId>& results = graph_.instructions[at].results;
    for (Snapshot* snapshot : request.snapshots)
      record(*snapshot, values.at(std::ranges::find(results, snapshot->value) - results.begin()));
    if (request.check != nullptr || curves_.follows(at)) visit_probe(cursor, request, values.at(0));
  }

  void finish() {
    model_.curves = curves_.finish();
    for (Check& check : model_.checks) {
      if (check.output == kNone || !one_device_) continue;
      if (const std::optional<ValuePair> pair = one_device_->compare_output(check.output)) {
        record(check, *pair);
        draw(check, *pair);
      }
    }
  }

 private:
  // What the page needs from one execution of an instruction.
  struct Request {
    std::vector<Snapshot*> snapshots;
    Check* check = nullptr;
    bool is_suspect = false;
  };

  bool is_shown(ValueId value) const { return shows_elided_ || !graph_.values[value].is_elided; }

  // A value that is varying, or that only some ranks compute, need not equal one device's. So it is compared only if it
  // is the cause.
  void plan_checks(const Frame& frame) {
    for (const NamedValue& named : frame.gives) {
      if (named.check == kNone || named.probe == kNone || !is_shown(named.value)) continue;
      if (!has_whole(graph_.layout(named.value)) && !frame.is_suspect) continue;
      Check& check = model_.checks[named.check];
      requests_[check.probe].check = &check;
      requests_[check.probe].is_suspect = frame.is_suspect;
    }
  }

  bool needs_whole(const Layout& layout) const {
    const bool hides_ranks = static_cast<int>(model_.ranks.size()) < graph_.mesh.ranks();
    return has_whole(layout) && (hides_ranks || layout.axes_where(Placement::kPartial) != 0);
  }

  int64_t planned_bytes(const Detail& detail) const {
    int64_t bytes = 0;
    for (const Snapshot& snapshot : model_.snapshots) {
      const Layout& layout = snapshot.type->layout;
      const AxisSet copied = layout.axes_where(Placement::kReplicated);
      for (const int rank : model_.ranks) {
        const bool is_copy =
            graph_.mesh.index_in_group(rank, copied) != graph_.mesh.index_in_group(layout.ranks.first(), copied);
        if (is_copy || !layout.is_held_by(graph_.mesh, rank)) continue;
        bytes += picture_bytes(layout.local_shape(rank), layout.whole_shape(rank), detail);
      }
      if (needs_whole(layout)) bytes += picture_bytes(layout.whole_shape(), layout.whole_shape(), detail);
    }
    return bytes;
  }

  void visit_probe(const Cursor& cursor, const Request& request, const Pieces& pieces) {
    const std::optional<ValuePair> pair = one_device_ ? one_device_->compare_at(cursor, pieces) : std::nullopt;
    is_past_cause_ |= request.is_suspect;
    if (request.check != nullptr && pair) {
      record(*request.check, *pair);
      const bool is_consequence = is_past_cause_ && !(pair->rel_error < kMinConsequenceError);
      if (request.is_suspect || (is_consequence && ++consequences_ <= kMaxConsequences)) draw(*request.check, *pair);
    }
    if (!curves_.follows(cursor.at())) return;
    const bool has_scalar = pair && pair->wanted.shape.empty();
    curves_.add(cursor, pieces, has_scalar ? std::optional(element(pair->wanted, 0)) : std::nullopt);
  }

  void record(Snapshot& snapshot, const Pieces& pieces) {
    const Layout& layout = snapshot.type->layout;
    const auto store_if_room = [&](const HostTensor& tensor, const Shape& whole) {
      std::string picture = picture_of(tensor, whole, detail_);
      return bytes_ <= kMaxPictureBytes || picture_ids_.contains(picture) ? store(std::move(picture)) : kNone;
    };
    for (const int rank : model_.ranks) {
      const std::optional<HostTensor>& piece = pieces[rank];
      snapshot.pieces.push_back(piece ? store_if_room(*piece, layout.whole_shape(rank)) : kNone);
    }
    if (needs_whole(layout))
      snapshot.whole = store_if_room(assemble(pieces, layout, graph_.mesh), layout.whole_shape());
  }

  static void record(Check& check, const ValuePair& pair) {
    check.rel_error = pair.rel_error;
    check.got_shape = pair.got.shape;
    check.wanted_shape = pair.wanted.shape;
  }

  void draw(Check& check, const ValuePair& pair) {
    check.ranks = pair.ranks;
    check.got = store(picture_of(pair.got, check.got_shape, kCheckDetail));
    check.wanted = store(picture_of(pair.wanted, check.wanted_shape, kCheckDetail));
    if (check.got_shape != check.wanted_shape) return;
    check.difference = store(picture_of(difference_of(pair.got, pair.wanted), check.got_shape, kDifferenceDetail));
  }

  // Equal pictures are stored once.
  int store(std::string picture) {
    const auto [entry, is_new] = picture_ids_.try_emplace(picture, static_cast<int>(model_.pictures.size()));
    if (is_new) bytes_ += model_.pictures.emplace_back(std::move(picture)).size();
    return entry->second;
  }

  PageModel& model_;
  const FinishedRun& run_;
  const Graph& graph_;
  CurveLog curves_;
  bool shows_elided_;
  std::vector<uint64_t> executions_ = std::vector<uint64_t>(graph_.size());
  std::optional<OneDeviceValues> one_device_;
  std::map<InstructionExecution, Request> requests_;
  Detail detail_;
  std::unordered_map<std::string, int> picture_ids_;
  size_t bytes_ = 0;
  int consequences_ = 0;
  bool is_past_cause_ = false;
};

}  // namespace

void capture(PageModel& model, const FinishedRun& run, const CaptureOptions& options) {
  Capturer capturer(model, run, options);
  observe_replay(run.program.graph, run.replay, capturer);
  capturer.finish();
}

}  // namespace spmdrun::page
