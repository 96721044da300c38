// Written as text, since a tree of half a million events would take ten times the memory.
#include "interpreter/report/trace.h"

#include <fmt/core.h>

#include <array>
#include <stdexcept>
#include <vector>

#include "interpreter/perf/timeline.h"
#include "interpreter/report/log_commands.h"
#include "interpreter/report/plain_text.h"

namespace spmdrun {
namespace {

constexpr int kWidestName = 80;
constexpr int kWidestSource = 200;

std::string json_string(std::string_view visible_text) {
  std::string text = "\"";
  for (const char c : visible_text) {
    if (c == '"' || c == '\\') text += '\\';
    text += c;
  }
  return json_for_logs(text) + '"';
}

std::string rank_name(const Mesh& mesh, int rank) {
  std::string name = fmt::format("rank {}", rank);
  for (int axis = 0; axis < mesh.axis_count() && mesh.axis_count() > 1; ++axis) {
    name += fmt::format(" {}={}", clipped(mesh.name(axis), kWidestName), mesh.index(rank, axis));
  }
  return name;
}

std::string microseconds(int64_t nanoseconds) {
  return fmt::format("{}.{:03}", nanoseconds / 1000, nanoseconds % 1000);
}

// Up to where a slice's own arguments follow.
std::string heading_of(const Timeline::Activity& activity, const Sources& sources) {
  constexpr std::array<std::string_view, 4> kCategories = {"compute", "pack", "post", "finish"};
  const std::string_view category = kCategories.at(activity.kind);
  const Span span = activity.span;
  std::string name = profile_name(span, activity.backward, sources);
  if (!activity.collective.empty()) name += fmt::format(" [{} {}]", category, activity.collective);
  std::string text =
      fmt::format(R"("name":{},"cat":"{}","args":{{"backward":{})", json_string(name), category, activity.backward);
  if (!span.exists()) return text;
  const int line = sources.line_number(span);
  return text + fmt::format(R"(,"file":{},"line":{},"source":{})", json_string(visible(sources.name(span.source))),
                            line, json_string(one_line(sources.line(span.source, line), kWidestSource)));
}

}  // namespace

std::string profile_name(Span span, bool backward, const Sources& sources) {
  if (!span.exists()) return "set-up";
  return fmt::format("{}: {}{}", span.source == 0 ? std::to_string(sources.line_number(span)) : "lib",
                     backward ? "grad of " : "", one_line(sources.text(span), kWidestName));
}

std::string chrome_trace(const Report& report) {
  if (!report.timeline || !report.mesh) throw std::logic_error("a trace needs a timeline");
  const Mesh& mesh = *report.mesh;
  const Timeline& timeline = *report.timeline;
  std::string text = fmt::format(R"({{"displayTimeUnit":"ns","traceEvents":[)"
                                 "\n"
                                 R"({{"ph":"M","pid":1,"name":"process_name","args":{{"name":{}}}}})",
                                 json_string(visible(report.program)));
  const auto add_event = [&](int rank, const std::string& fields) {
    text += fmt::format(",\n{{\"pid\":1,\"tid\":{},{}}}", rank + 2, fields);  // thread 1 would be the process's own
  };
  std::vector<std::string> headings;
  headings.reserve(timeline.activities.size());
  for (const Timeline::Activity& activity : timeline.activities)
    headings.push_back(heading_of(activity, report.sources));

  for (int rank = 0; rank < static_cast<int>(timeline.ranks.size()); ++rank) {
    const std::string name = rank_name(mesh, rank);
    add_event(rank, fmt::format(R"("ph":"M","name":"thread_name","args":{{"name":{}}})", json_string(name)));
    add_event(rank, fmt::format(R"("ph":"M","name":"thread_sort_index","args":{{"sort_index":{}}})", rank));
    for (const Timeline::Slice& slice : timeline.ranks[rank]) {
      const bool finishes = timeline.activities[slice.activity].kind == Timeline::Activity::kFinish;
      add_event(rank, fmt::format(R"("ph":"X","ts":{},"dur":{},{},"execution":{}{}}})", microseconds(slice.begin),
                                  microseconds(slice.end - slice.begin), headings[slice.activity], slice.execution,
                                  finishes ? R"(,"waiting_us":)" + microseconds(slice.waiting) : ""));
    }
  }
  // An arrow's ends lie just inside their slices, which is what ties it to them.
  int64_t id = 0;
  for (const Timeline::Arrow& arrow : timeline.arrows) {
    const std::string flow = fmt::format(R"("name":"data","cat":"data","id":{})", ++id);
    const int64_t start = timeline.ranks[arrow.from_rank][arrow.from_slice].begin + 1;
    const int64_t end = timeline.ranks[arrow.to_rank][arrow.to_slice].end - 1;
    add_event(arrow.from_rank, fmt::format(R"("ph":"s","ts":{},{})", microseconds(start), flow));
    add_event(arrow.to_rank, fmt::format(R"("ph":"f","bp":"e","ts":{},{})", microseconds(end), flow));
  }
  return text + "\n]}\n";
}

}  // namespace spmdrun
