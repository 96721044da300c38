// Writes the data that web/data.js describes.
#include "interpreter/report/html/html.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include "interpreter/perf/predict.h"
#include "interpreter/report/diff.h"
#include "interpreter/report/html/page_model.h"
#include "interpreter/report/json_writer.h"
#include "interpreter/report/plain_text.h"

namespace spmdrun::page {
namespace {

constexpr std::string_view kMarker = "@DATA@";
constexpr int kWidestMessage = 1000;
constexpr int kWidestName = 80;
constexpr size_t kMaxDiagnostics = 30;
constexpr size_t kMaxLabels = 6;
constexpr size_t kMaxTrail = 16;
constexpr size_t kMaxRows = 100;
constexpr size_t kMaxIterations = 8;
constexpr int kWidestLine = 400;
constexpr int kWidestText = 120;
constexpr size_t kMaxBytesRead = 4 * size_t{kWidestLine} + 4;
constexpr size_t kMaxLines = 3000;
constexpr size_t kMaxProgramBytes = 300'000;
constexpr int kLinesAround = 2;

std::string name(std::string_view text) { return clipped(text, kWidestName); }
std::string prose(std::string_view text) { return one_line(text, kWidestMessage); }

// JSON has no NaN and no infinities.
Json number(double value) {
  if (std::isfinite(value)) return value;
  return std::isnan(value) ? "nan" : (value > 0 ? "inf" : "-inf");
}
Json number(const std::optional<double>& value) { return value ? number(*value) : Json(); }

// JSON, and the script element around it, write some characters as several.
size_t bytes_on_page(const std::string& text) {
  return text.size() + 5 * std::ranges::count_if(text, [](char c) { return c == '<' || c == '"' || c == '\\'; });
}

// The parts of the sources that the page points to and shows. All text is visible(), and columns count its characters.
class Excerpts {
 public:
  explicit Excerpts(const Sources& sources) : sources_(sources) {}

  const Json& places() const { return places_; }

  // An index into places(), or -1 for a span that points nowhere.
  int place_of(Span span) {
    if (!span.exists()) return -1;
    const auto [entry, is_new] = known_.try_emplace(span, static_cast<int>(places_.size()));
    if (!is_new) return entry->second;
    places_.push_back({{"file", span.source == 0 ? "" : name(sources_.name(span.source))},
                       {"label", name(line_name(span, sources_))},
                       {"from", position_of(span.source, span.begin)},
                       {"to", position_of(span.source, span.end)},
                       {"text", one_line(sources_.text(span).substr(0, kMaxBytesRead), kWidestText)}});
    if (span.source == 0) lines_.push_back(sources_.line_number(span));
    return entry->second;
  }

  // The program's lines by number, or as many as there is room for: first those around the places, in their order.
  std::map<int, std::string> program_lines() const {
    const std::string& text = sources_.text(0);
    const auto size = static_cast<uint32_t>(text.size() - (text.ends_with('\n') ? 1 : 0));
    const int last = sources_.line_number({0, size, size});
    std::map<int, std::string> lines;
    size_t bytes = 0;
    const auto add = [&](int number) {
      if (number < 1 || number > last || lines.contains(number)) return;
      if (lines.size() == kMaxLines || bytes > kMaxProgramBytes) return;
      bytes += bytes_on_page(lines[number] = clipped(sources_.line(0, number).substr(0, kMaxBytesRead), kWidestLine));
    };
    for (const int line : lines_) {
      for (int away = -kLinesAround; away <= kLinesAround; ++away) add(line + away);
    }
    for (int number = 1; number <= last; ++number) add(number);
    return lines;
  }

 private:
  Json position_of(int source, uint32_t offset) const {
    const int line = sources_.line_number({source, offset, offset});
    const std::string_view text = sources_.line(source, line);
    const size_t start = text.data() - sources_.text(source).data();
    const std::string before = visible(text.substr(0, std::min<size_t>(offset - start, kMaxBytesRead)));
    const auto characters = std::ranges::count_if(before, [](char c) { return (c & 0xc0) != 0x80; });
    return {line, characters + 1};
  }

  const Sources& sources_;
  std::map<Span, int> known_;
  Json places_ = Json::array();
  std::vector<int> lines_;  // where the places in the program begin
};

class PageWriter {
 public:
  explicit PageWriter(const Report& report)
      : report_(report), model_(report.model ? *report.model : no_model_), excerpts_(report.sources) {}

  Json write() {
    Json json = summary();
    json["diagnostics"] = json_array(*this, report_.diagnostics, kMaxDiagnostics);
    if (report_.cause) json["cause"] = of(Label{report_.cause->span, report_.cause->message});
    json["frames"] = json_array(*this, model_.frames);
    json["snapshots"] = json_array(*this, model_.snapshots);
    json["types"] = std::move(types_);
    json["checks"] = json_array(*this, model_.checks);
    json["pictures"] = model_.pictures;
    json["omissions"] = model_.omissions;
    json["outputs"] = outputs();
    json["traffic"] = traffic();
    json["curves"] = json_array(*this, model_.curves);
    add_charts(report_, std::bind_front(&Excerpts::place_of, &excerpts_), json);
    json["places"] = excerpts_.places();
    const bool was_read = report_.mesh || !excerpts_.places().empty();
    json["lines"] = was_read ? Json(excerpts_.program_lines()) : Json::array();
    return json;
  }

  Json summary() {
    Json json = {{"program", prose(report_.program)},
                 {"verdict", name_of(report_.verdict)},
                 {"backend", prose(report_.backend_description)},
                 {"mesh", report_.mesh ? json_array(*this, report_.mesh->axes()) : Json::array()},
                 {"ranks", model_.ranks},
                 {"bytes", report_.total_bytes()},
                 {"calls", report_.total_calls()},
                 {"seconds", report_.ran() ? Json(report_.median_seconds()) : Json()},
                 {"memory", Json::array()}};
    if (const auto& plan = report_.prediction) {
      json["prediction"] = {{"hardware", name(plan->hardware)},
                            {"seconds", plan->seconds},
                            {"mfu", plan->mfu},
                            {"bubble", plan->bubble()},
                            {"capacity", plan->memory_bytes},
                            {"ranks", json_array(*this, plan->drawn)}};
      if (plan->tokens_per_second) json["prediction"]["tokensPerSecond"] = *plan->tokens_per_second;
    }
    if (report_.peak_bytes.empty()) return json;
    for (const int rank : model_.ranks) json["memory"].push_back(report_.peak_bytes[rank]);
    json["peak"] = std::ranges::max(report_.peak_bytes);
    return json;
  }

  Json of(Span span) { return excerpts_.place_of(span); }
  static Json of(const MeshAxis& axis) { return {{"name", name(axis.name)}, {"size", axis.size}}; }
  static Json of(const PredictedRank& drawn) {
    const PeakMemory& memory = drawn.memory;
    return {{"rank", drawn.rank},
            {"idleSeconds", drawn.idle_seconds},
            {"parts", {memory.input_bytes, memory.activation_bytes, memory.other_bytes, memory.prefetch_bytes}}};
  }
  Json of(const Label& label) { return {{"place", of(label.span)}, {"text", prose(label.text)}}; }

  Json of(const StuckRank& stuck) {
    return {{"rank", stuck.rank}, {"call", name(stuck.call)}, {"place", of(stuck.span)}};
  }

  Json of(const Diagnostic& diagnostic) {
    return {{"severity", diagnostic.severity == Diagnostic::kError ? "error" : "warning"},
            {"code", name_of(diagnostic.code)},
            {"place", of(diagnostic.span)},
            {"message", prose(diagnostic.message)},
            {"why", prose(diagnostic.why)},
            {"help", prose(diagnostic.help)},
            {"causes", json_array(*this, diagnostic.causes, kMaxLabels)},
            {"trail", json_array(*this, diagnostic.trail, kMaxTrail)},
            {"cycle", json_array(*this, diagnostic.cycle)},
            {"cycleLength", diagnostic.cycle_length},
            {"fix", json_array(*this, fix_diff(diagnostic, report_.sources))},
            {"fixHeading", fix_heading(diagnostic.fix_check)}};
  }

  static Json of(const DiffLine& line) {
    return {{"sign", std::string(1, line.sign)}, {"number", line.number}, {"text", line.text}};
  }

  // One number, or one for each drawn rank.
  Json of(const Extent& extent) const {
    if (extent.same_everywhere()) return extent.at(0);
    Json array = Json::array();
    for (const int rank : model_.ranks) array.push_back(extent.at(rank));
    return array;
  }

  Json of(const Dim& dim) const {
    return {{"whole", of(dim.whole)}, {"offset", of(dim.offset())}, {"size", of(dim.local())}};
  }

  static Json of(const Placement& placement) {
    constexpr std::array<const char*, 5> kKinds = {"replicated", "sharded", "partial", "on", "varying"};
    return {{"kind", kKinds.at(placement.kind)}, {"op", name_of(placement.op)}, {"index", placement.index}};
  }

  // An index into the types.
  Json of(const Type& described) {
    const Layout& layout = described.layout;
    Json type = {{"dtype", name_of(described.dtype)},
                 {"elementBytes", byte_size(described.dtype)},
                 {"shape", layout.shape_text()},
                 {"placement", name(layout.placement_text(*report_.mesh))},
                 {"held", of(layout.ranks.table())},
                 {"holders", layout.ranks.is_all() ? "" : layout.ranks.to_string(*report_.mesh)},
                 {"axes", json_array(*this, layout.placements)},
                 {"dims", json_array(*this, layout.dims)}};
    const auto [entry, is_new] = type_indices_.try_emplace(type.dump(), types_.size());
    if (is_new) types_.push_back(std::move(type));
    return entry->second;
  }

  Json of(const Snapshot& snapshot) {
    return {{"type", of(*snapshot.type)}, {"pieces", snapshot.pieces}, {"whole", snapshot.whole}};
  }

  static Json of(const Check& check) {
    Json json = {{"error", number(check.rel_error)}};
    if (check.got == kNone) return json;
    json["drawn"] = {{"got", check.got},
                     {"wanted", check.wanted},
                     {"difference", check.difference},
                     {"gotShape", check.got_shape},
                     {"wantedShape", check.wanted_shape},
                     {"rank", check.ranks.empty() ? kNone : check.ranks[0]},
                     {"rankCount", check.ranks.size()}};
    return json;
  }

  Json of(const NamedValue& named) {
    return {{"used", named.used ? of(*named.used) : Json(kNone)},
            {"name", name(named.name)},
            {"snapshot", named.snapshot},
            {"check", named.check},
            {"bytes", named.bytes}};
  }

  static Json of(int64_t iteration) { return iteration; }
  static Json of(double value) { return number(value); }

  Json of(const Frame& frame) {
    constexpr std::array<const char*, 7> kKinds = {"input",      "compute", "collective", "recompute",
                                                   "comparison", "output",  "refusal"};
    Json json = {{"kind", kKinds.at(frame.kind)},
                 {"place", of(frame.location.span)},
                 {"step", of(frame.location.step)},
                 {"caller", of(frame.location.backward ? frame.location.grad : frame.caller)},
                 {"backward", frame.location.backward},
                 {"perRank", frame.location.per_rank},
                 {"reason", prose(frame.location.reason)},
                 {"iterations", json_array(*this, frame.iterations, kMaxIterations)},
                 {"reads", json_array(*this, frame.reads)},
                 {"gives", json_array(*this, frame.gives)},
                 {"takesGradient", frame.takes_gradient},
                 {"waits", frame.waits},
                 {"leftOut", frame.left_out},
                 {"followsGap", frame.follows_gap},
                 {"suspect", frame.is_suspect}};
    if (const std::optional<op::Collective>& collective = frame.collective) {
      const bool is_shift = collective->kind == CollectiveKind::kShift && !collective->is_message;
      // A message or a barrier has a Wait of its own even if the program's call blocks.
      const bool is_async =
          collective->is_async && !collective->is_message && collective->kind != CollectiveKind::kBarrier;
      json["collective"] = {{"kind", is_shift ? "shift" : name_of(collective->kind)},
                            {"axes", axes_in(collective->axes)},
                            {"op", name_of(collective->op)},
                            {"source", of(collective->source)},
                            {"bytes", frame.bytes},
                            {"message", collective->is_message},
                            {"async", is_async},
                            {"ragged", collective->kind == CollectiveKind::kRaggedAllToAll},
                            {"sendsCounts", frame.sends_counts},
                            {"isBound", frame.is_bound},
                            {"encoded", frame.is_encoded},
                            {"averages", frame.averages}};
    }
    return json;
  }

  // The rows of the outputs that have frames.
  Json outputs() const {
    Json array = Json::array();
    for (const Check& check : model_.checks) {
      if (check.output == kNone || report_.outputs.empty()) continue;
      const Comparison& output = report_.outputs[check.output];
      array.push_back({{"name", name(output.name)},
                       {"ok", output.ok},
                       {"inconclusive", output.is_inconclusive},
                       {"reason", reason_for_pass(output.passed_by)},
                       {"error", number(output.rel_error)},
                       {"tolerance", number(output.tolerance)},
                       {"detail", prose(output.detail)},
                       {"check", &check - model_.checks.data()}});
    }
    return array;
  }

  // The largest first.
  Json traffic() {
    std::vector<std::pair<const TrafficRow*, const std::pair<std::string, int64_t>*>> rows;
    for (const TrafficRow& step : report_.communication) {
      for (const auto& tensor : step.tensors) rows.emplace_back(&step, &tensor);
    }
    std::ranges::stable_sort(rows, std::greater(), [](auto row) { return row.second->second; });
    rows.resize(std::min(rows.size(), kMaxRows));
    Json array = Json::array();
    for (const auto& [step, tensor] : rows) {
      array.push_back({{"tensor", one_line(tensor->first, kWidestName)},
                       {"bytes", tensor->second},
                       {"place", of(step->span)},
                       {"collective", step->collective},
                       {"axes", name(join_words(step->axes, "and"))},
                       {"backward", step->backward}});
    }
    return array;
  }

  Json of(const Curve::Point& point) {
    return {{"x", point.x}, {"values", json_array(*this, point.values)}, {"reference", number(point.reference)}};
  }

  Json of(const Curve& curve) {
    return {{"name", name(curve.name)},
            {"byIteration", curve.by_iteration},
            {"isRunningTotal", curve.is_running_total},
            {"ranks", curve.ranks},
            {"points", json_array(*this, curve.points)}};
  }

 private:
  const PageModel no_model_ = {};
  const Report& report_;
  const PageModel& model_;
  Excerpts excerpts_;
  Json types_ = Json::array();
  std::map<std::string, size_t> type_indices_;
};

}  // namespace

std::string report_html(const Report& report) {
  const std::string_view page = page_template();
  const size_t marker = page.find(kMarker);
  // Without a "<", no text can end the script element that holds the data.
  const std::string data = replaced(json_text(PageWriter(report).write(), Charset::kUtf8), {{'<', "\\u003c"}});
  return std::string(page.substr(0, marker)).append(data).append(page.substr(marker + kMarker.size()));
}

}  // namespace spmdrun::page
