#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <tuple>

#include "interpreter/perf/predict.h"
#include "interpreter/report/html/page_model.h"
#include "interpreter/report/json_writer.h"

namespace spmdrun::page {
namespace {

constexpr size_t kMaxSlices = 30'000;
constexpr size_t kMaxActivities = 1000;  // that name their step
constexpr int64_t kMaxChartedIterations = 200;
constexpr double kTicks = 1e7;  // in a whole chart
constexpr double kForever = std::numeric_limits<double>::infinity();

class ChartWriter {
 public:
  explicit ChartWriter(const std::function<int(Span)>& place_of) : place_of_(place_of) {}

  // Each gives null if the drawn ranks did nothing.
  Json write(const Timeline& timeline, const std::vector<int>& ranks) {
    std::vector<Track> tracks;
    iterations_.clear();
    tracks.reserve(ranks.size());
    for (const int rank : ranks) tracks.push_back(track_of(timeline, timeline.ranks[rank]));
    double cut = kForever;
    for (const RankLog& log : timeline.ranks) {
      if (log.is_cut && !log.events.empty()) cut = std::min(cut, log.events.back().end());
    }
    return write(std::move(tracks), ranks, cut);
  }

  Json write(const Prediction& prediction, const std::vector<Timeline::Label>& labels) {
    std::vector<Track> tracks;
    std::vector<int> ranks;
    double cut = kForever;
    for (const PredictedRank& drawn : prediction.drawn) {
      ranks.push_back(drawn.rank);
      Track& track = tracks.emplace_back();
      for (const Interval& interval : drawn.intervals) add(track, interval, labels);
      if (drawn.is_cut) cut = std::min(cut, drawn.intervals.back().end);
    }
    return write(std::move(tracks), ranks, cut);
  }

  Json write(const PipelineDiagram& diagram, const std::vector<Timeline::Label>& labels) {
    std::vector<Track> tracks;
    iterations_.clear();
    for (const std::vector<PipelineDiagram::Pass>& passes : diagram.passes) {
      Track& track = tracks.emplace_back();
      for (const auto& [backward, micro_batch, chunk, instruction, begin, end] : passes) {
        const Span step = instruction < 0 ? Span() : labels[instruction].step;
        track.push_back({begin, end, activity(backward ? "backward" : "forward", step, backward, micro_batch, chunk)});
      }
    }
    Json json = write(std::move(tracks), diagram.ranks, kForever);
    json["microBatches"] = diagram.micro_batches;
    json["chunks"] = diagram.chunks;
    json["followsScheduleKey"] = diagram.follows_schedule_key;
    return json;
  }

  Json activities = Json::array();

 private:
  struct Slice {
    double begin = 0;
    double end = 0;
    int activity = 0;
  };
  using Track = std::vector<Slice>;

  Json write(std::vector<Track> tracks, const std::vector<int>& ranks, double cut) {
    cut = std::min(cut, when_slices_run_out(tracks));
    double end = 0;
    for (Track& track : tracks) {
      std::erase_if(track, [&](const Slice& slice) { return slice.begin >= cut; });
      if (!track.empty()) end = std::max(end, track.back().end = std::min(track.back().end, cut));
    }
    if (end <= 0) return {};
    Json json = {{"ranks", ranks}, {"tick", end / kTicks}, {"isCut", cut < kForever}, {"iterations", Json::array()}};
    for (const Track& track : tracks) json["tracks"].push_back(in_ticks(track, end));
    for (const auto& [number, span] : iterations_) {
      if (span.end <= cut) json["iterations"].push_back({{"number", number}, {"begin", span.begin}, {"end", span.end}});
    }
    return json;
  }

  void add(Track& track, const Interval& interval, const std::vector<Timeline::Label>& labels) {
    const auto add_as = [&](int activity) { extend(track, {interval.begin, interval.end, activity}); };
    if (interval.kind == Interval::kExtrapolated) return add_as(activity("extrapolated", {}, false, interval.number));
    if (interval.kind == Interval::kStageMessage) return add_as(activity("communication", {}, false, interval.number));
    if (interval.kind == Interval::kForwardPass || interval.kind == Interval::kBackwardPass) {
      const bool backward = interval.kind == Interval::kBackwardPass;
      return add_as(activity(backward ? "backward" : "forward", {}, backward, interval.number));
    }
    if (interval.instruction == kNoInstruction) return add_as(activity("forward", {}, false));
    const Timeline::Label& label = labels[interval.instruction];
    if (interval.kind == Interval::kCompute)
      return add_as(activity(label.backward ? "backward" : "forward", label.step, label.backward));
    add_as(activity(interval.kind == Interval::kWaiting ? "waiting" : "communication", label.span, label.backward));
  }

  Track track_of(const Timeline& timeline, const RankLog& log) {
    Track track;
    for (const StepEvent& event : log.events) {
      const Timeline::Label& label = timeline.labels[log.steps[event.step].instruction];
      const double ready = event.begin + event.time.waiting_seconds;
      if (ready > event.begin) extend(track, {event.begin, ready, activity("waiting", label.span, label.backward)});
      const bool sends = !label.collective.empty();
      const std::string_view kind = sends ? "communication" : (label.backward ? "backward" : "forward");
      extend(track, {ready, event.end(), activity(kind, sends ? label.span : label.step, label.backward)});
      // A rank may post or wait far ahead of its iteration.
      if (log.steps[event.step].kind == LoggedStep::kCompute) extend_iteration(label, event);
    }
    return track;
  }

  // Neighbours with the same activity and little between them become one slice.
  static void extend(Track& track, const Slice& slice) {
    const bool is_near = !track.empty() && slice.begin - track.back().end < (slice.end - slice.begin) / 4;
    if (!is_near || track.back().activity != slice.activity) track.push_back(slice);
    track.back().end = slice.end;
  }

  // Only the first outermost repeat is charted.
  void extend_iteration(const Timeline::Label& label, const StepEvent& event) {
    if (repeat_ < 0) repeat_ = label.repeat;
    const int64_t number = label.first_iteration + event.execution / label.executions_per_iteration;
    if (label.repeat < 0 || label.repeat != repeat_ || number >= kMaxChartedIterations) return;
    Slice& span = iterations_.try_emplace(number, Slice{event.begin}).first->second;
    span = {std::min(span.begin, event.begin), std::max(span.end, event.end())};
  }

  // An index into `activities`. `number` is that of an Interval.
  int activity(std::string_view kind, Span span, bool backward, int64_t number = -1, int chunk = 0) {
    if (indices_.size() >= kMaxActivities && !indices_.contains({kind, span, backward, number, chunk})) span = {};
    const auto [entry, is_new] = indices_.try_emplace({kind, span, backward, number, chunk}, activities.size());
    if (!is_new) return entry->second;
    activities.push_back({{"kind", kind}, {"place", place_of_(span)}, {"backward", backward}});
    if (number >= 0) activities.back()["number"] = number;
    if (chunk > 0) activities.back()["chunk"] = chunk;
    return entry->second;
  }

  static double when_slices_run_out(const std::vector<Track>& tracks) {
    std::vector<double> begins;
    for (const Track& track : tracks) {
      for (const Slice& slice : track) begins.push_back(slice.begin);
    }
    if (begins.size() <= kMaxSlices) return kForever;
    std::nth_element(begins.begin(), begins.begin() + kMaxSlices, begins.end());
    return begins[kMaxSlices];
  }

  // A flat list: for each slice the ticks before it, its own ticks, and its activity.
  static std::vector<int64_t> in_ticks(const Track& track, double end) {
    std::vector<int64_t> numbers;
    int64_t now = 0;
    for (const Slice& slice : track) {
      const int64_t begin = std::max<int64_t>(now, std::llround(slice.begin / end * kTicks));
      const int64_t ticks = std::max<int64_t>(0, std::llround(slice.end / end * kTicks) - begin);
      numbers.insert(numbers.end(), {begin - now, ticks, slice.activity});
      now = begin + ticks;
    }
    return numbers;
  }

  const std::function<int(Span)>& place_of_;
  std::map<std::tuple<std::string_view, Span, bool, int64_t, int>, int> indices_;
  std::map<int64_t, Slice> iterations_;
  int repeat_ = -1;  // its site
};

}  // namespace

void add_charts(const Report& report, const std::function<int(Span)>& place_of, Json& data) {
  if (!report.model) return;
  ChartWriter writer(place_of);
  if (report.prediction) {
    data["predicted"] = writer.write(*report.prediction, report.model->labels);
  } else if (report.timeline && !report.model->simulated.ranks.empty()) {
    data["measured"] = writer.write(*report.timeline, report.model->ranks);
    data["simulated"] = writer.write(report.model->simulated, report.model->ranks);
    if (report.model->pipeline) data["pipeline"] = writer.write(*report.model->pipeline, report.model->labels);
  }
  data["activities"] = std::move(writer.activities);
}

}  // namespace spmdrun::page
