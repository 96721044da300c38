#include "interpreter/report/watch_log.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "interpreter/report/tensor_text.h"
#include "ops/ir/element.h"

namespace spmdrun {
namespace {

constexpr size_t kMaxTensorGlimpses = 16;
constexpr size_t kScalarsPrinted = 51;
constexpr size_t kTensorsPrinted = 8;
constexpr size_t kNamesPrinted = 16;

double element(const HostTensor& tensor, int64_t i) {
  return load_element<double>(tensor.dtype, tensor.bytes.data(), i);
}

std::optional<double> scalar_of(const std::optional<HostTensor>& tensor) {
  if (!tensor || !tensor->shape.empty()) return std::nullopt;
  return element(*tensor, 0);
}

std::optional<double> relative_error(const std::optional<HostTensor>& got, const std::optional<HostTensor>& want) {
  if (!got || !want || got->shape != want->shape) return std::nullopt;
  double error = 0;
  double norm = 0;
  for (int64_t i = 0, count = element_count(want->shape); i < count; ++i) {
    const double wanted = element(*want, i);
    const double difference = element(*got, i) == wanted ? 0 : element(*got, i) - wanted;
    error += difference * difference;
    if (std::isfinite(wanted)) norm += wanted * wanted;
  }
  return error == 0 ? 0 : std::sqrt(error / norm);
}

Glimpse glimpse_of(const WatchEvent& event) {
  Glimpse glimpse = {event.span,
                     event.iterations,
                     event.placement,
                     scalar_of(event.whole),
                     scalar_of(event.reference),
                     relative_error(event.whole, event.reference)};
  if (glimpse.value) return glimpse;
  glimpse.panels = panels_of(event.pieces);
  if (event.reference) glimpse.panels.push_back(panel_of("one device", *event.reference));
  if (event.whole) return glimpse;
  for (const std::optional<HostTensor>& piece : event.pieces) {
    const std::optional<double> error = relative_error(piece, event.reference);
    if (error && (std::isnan(*error) || *error >= glimpse.rel_error.value_or(0))) glimpse.rel_error = error;
  }
  return glimpse;
}

// Evenly spaced, with the first and the last.
std::vector<const Glimpse*> sample(const std::vector<Glimpse>& glimpses, size_t most) {
  const size_t stride = glimpses.size() <= most ? 1 : (glimpses.size() - 2) / (most - 1) + 1;
  std::vector<const Glimpse*> chosen;
  for (size_t i = 0; i + 1 < glimpses.size(); i += stride) chosen.push_back(&glimpses[i]);
  chosen.push_back(&glimpses.back());
  return chosen;
}

std::string iteration_text(const Glimpse& glimpse) {
  std::string text;
  for (const int64_t iteration : glimpse.iterations) text += (text.empty() ? "" : ", ") + std::to_string(iteration);
  return text;
}

// Also a varying one, whose panels are a line each.
bool is_scalar(const Glimpse& glimpse) {
  return std::all_of(glimpse.panels.begin(), glimpse.panels.end(),
                     [](const Panel& panel) { return panel.title.back() != ']'; });
}

std::string value_text(const Glimpse& glimpse) {
  if (glimpse.value) return fmt::format("{:.7g}", *glimpse.value);
  std::string text;
  for (size_t i = 0; i + (glimpse.reference ? 1 : 0) < glimpse.panels.size(); ++i) {
    text += (i > 0 ? " | " : "") + glimpse.panels[i].lines[0];
  }
  return clipped(text, 90);
}

std::string scalars_text(const std::vector<const Glimpse*>& glimpses, const Sources& sources, const TextStyle& style) {
  std::vector<std::vector<Cell>> rows = {{{"line"}, {"iteration"}, {"value"}, {"one device"}, {"rel. error"}}};
  for (const Glimpse* glimpse : glimpses) {
    rows.push_back({{std::to_string(sources.line_number(glimpse->span)), Ink::kFaint},
                    {iteration_text(*glimpse)},
                    {value_text(*glimpse)},
                    {glimpse->reference ? fmt::format("{:.7g}", *glimpse->reference) : ""},
                    {glimpse->rel_error ? fmt::format("{:.1e}", *glimpse->rel_error) : ""}});
  }
  return table_text(rows, "rrrrr", style);
}

std::string tensors_text(const std::vector<const Glimpse*>& glimpses, const Sources& sources, const TextStyle& style) {
  std::string text;
  for (const Glimpse* glimpse : glimpses) {
    text += fmt::format("line {}", sources.line_number(glimpse->span));
    if (!glimpse->iterations.empty()) text += ", iteration " + iteration_text(*glimpse);
    text += ": " + visible(glimpse->placement);
    if (glimpse->rel_error) text += fmt::format(", rel. error {:.1e}", *glimpse->rel_error);
    text += "\n" + (glimpse->value ? "  " + value_text(*glimpse) + "\n" : side_by_side(glimpse->panels, style));
  }
  return text;
}

}  // namespace

void WatchLog::add(const WatchEvent& event) {
  const auto [place, is_new] = places_.try_emplace(event.name, series_.size());
  if (is_new) series_.push_back({{event.name}});
  Series* series = &series_[place->second];
  std::vector<Glimpse>& glimpses = series->watched.glimpses;
  if (series->ends_off_stride) glimpses.pop_back();
  Glimpse glimpse = glimpse_of(event);
  if (glimpses.size() >= (is_scalar(glimpse) ? kMaxGlimpses : kMaxTensorGlimpses)) {
    for (size_t i = 2; i < glimpses.size(); i += 2) glimpses[i / 2] = std::move(glimpses[i]);
    glimpses.resize((glimpses.size() + 1) / 2);
    series->stride *= 2;
  }
  glimpses.push_back(std::move(glimpse));
  series->ends_off_stride = series->watched.bindings++ % series->stride != 0;
}

std::vector<Watched> WatchLog::finish() {
  std::vector<Watched> all;
  all.reserve(series_.size());
  for (Series& series : series_) all.push_back(std::move(series.watched));
  series_.clear();
  places_.clear();
  return all;
}

std::string watched_text(const std::vector<Watched>& watched, const Sources& sources, const TextStyle& style) {
  std::string text;
  for (size_t i = 0; i < std::min(watched.size(), kNamesPrinted); ++i) {
    const std::vector<Glimpse>& all = watched[i].glimpses;
    const bool scalars = std::all_of(all.begin(), all.end(), is_scalar);
    const std::vector<const Glimpse*> shown = sample(all, scalars ? kScalarsPrinted : kTensorsPrinted);
    text += style.paint(Ink::kBold, "watch " + clipped(watched[i].name, 60));
    text += ": bound " + counted(watched[i].bindings, "time");
    if (static_cast<int64_t>(shown.size()) < watched[i].bindings) text += fmt::format(", {} shown", shown.size());
    text += "\n" + (scalars ? scalars_text : tensors_text)(shown, sources, style) + "\n";
  }
  if (watched.size() > kNamesPrinted) {
    text += fmt::format("... and {} more watched values, which --json lists\n\n", watched.size() - kNamesPrinted);
  }
  return text;
}

}  // namespace spmdrun
