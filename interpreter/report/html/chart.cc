#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <tuple>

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
  ChartWriter(const std::vector<int>& ranks, const std::function<int(Span)>& place_of)
      : ranks_(ranks), place_of_(place_of) {}

  // Null if the drawn ranks did nothing.
  Json write(const Timeline& timeline) {
    std::vector<Track> tracks;
    iterations_.clear();
    for (const int rank : ranks_) tracks.push_back(track_of(timeline, timeline.ranks[rank]));
    const double cut = cut_time(timeline, tracks);
    double end = 0;
    for (Track& track : tracks) {
      std::erase_if(track, [&](const Slice& slice) { return slice.begin >= cut; });
      if (!track.empty()) end = std::max(end, track.back().end = std::min(track.back().end, cut));
    }
    if (end <= 0) return {};
    Json json = {{"tick", end / kTicks}, {"isCut", cut < kForever}, {"iterations", Json::array()}};
    for (const Track& track : tracks) json["tracks"].push_back(in_ticks(track, end));
    for (const auto& [number, span] : iterations_) {
      if (span.end <= cut) json["iterations"].push_back({{"number", number}, {"begin", span.begin}, {"end", span.end}});
    }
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

  // An index into `activities`.
  int activity(std::string_view kind, Span span, bool backward) {
    if (indices_.size() >= kMaxActivities && !indices_.contains({kind, span, backward})) span = {};
    const auto [entry, is_new] = indices_.try_emplace({kind, span, backward}, activities.size());
    if (is_new) activities.push_back({{"kind", kind}, {"place", place_of_(span)}, {"backward", backward}});
    return entry->second;
  }

  // When the first rank's log, or the room for slices, runs out.
  static double cut_time(const Timeline& timeline, const std::vector<Track>& tracks) {
    double cut = kForever;
    for (const RankLog& log : timeline.ranks) {
      if (log.is_cut && !log.events.empty()) cut = std::min(cut, log.events.back().end());
    }
    std::vector<double> begins;
    for (const Track& track : tracks) {
      for (const Slice& slice : track) begins.push_back(slice.begin);
    }
    if (begins.size() <= kMaxSlices) return cut;
    std::nth_element(begins.begin(), begins.begin() + kMaxSlices, begins.end());
    return std::min(cut, begins[kMaxSlices]);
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

  const std::vector<int>& ranks_;
  const std::function<int(Span)>& place_of_;
  std::map<std::tuple<std::string_view, Span, bool>, int> indices_;
  std::map<int64_t, Slice> iterations_;
  int repeat_ = -1;  // its site
};

}  // namespace

void add_charts(const Report& report, const std::function<int(Span)>& place_of, Json& data) {
  if (!report.timeline || !report.model || report.model->simulated.ranks.empty()) return;
  ChartWriter writer(report.model->ranks, place_of);
  data["measured"] = writer.write(*report.timeline);
  data["simulated"] = writer.write(report.model->simulated);
  data["activities"] = std::move(writer.activities);
}

}  // namespace spmdrun::page
