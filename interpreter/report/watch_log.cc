#include "interpreter/report/watch_log.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "interpreter/report/tensor_text.h"

namespace spmdrun {
namespace {

constexpr size_t kMaxTensorSamples = 16;
constexpr size_t kScalarsPrinted = 51;
constexpr size_t kTensorsPrinted = 8;
constexpr size_t kNamesPrinted = 16;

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

WatchSample sample_of(const WatchEvent& event) {
  WatchSample sample = {event.span,
                        event.iterations,
                        event.placement,
                        scalar_of(event.whole),
                        scalar_of(event.reference),
                        relative_error(event.whole, event.reference)};
  if (sample.value) return sample;
  const auto has_dims = [](const std::optional<HostTensor>& tensor) { return tensor && !tensor->shape.empty(); };
  sample.is_scalar = !has_dims(event.reference) && std::ranges::none_of(event.pieces, has_dims);
  sample.panels = panels_of(event.pieces);
  if (event.reference) sample.panels.push_back(panel_of("reference", *event.reference));
  if (event.whole) return sample;
  for (const std::optional<HostTensor>& piece : event.pieces) {
    const std::optional<double> error = relative_error(piece, event.reference);
    if (error && (std::isnan(*error) || *error >= sample.rel_error.value_or(0))) sample.rel_error = error;
  }
  return sample;
}

// The rows that are printed: evenly spaced, with the first and the last.
std::vector<const WatchSample*> rows_to_print(const std::vector<WatchSample>& samples, size_t most) {
  const size_t stride = samples.size() <= most ? 1 : (samples.size() - 2) / (most - 1) + 1;
  std::vector<const WatchSample*> chosen;
  for (size_t i = 0; i + 1 < samples.size(); i += stride) chosen.push_back(&samples[i]);
  chosen.push_back(&samples.back());
  return chosen;
}

std::string iteration_text(const WatchSample& sample) { return fmt::format("{}", fmt::join(sample.iterations, ", ")); }

std::string value_text(const WatchSample& sample) {
  if (sample.value) return fmt::format("{:.7g}", *sample.value);
  std::string text;
  for (size_t i = 0; i + (sample.reference ? 1 : 0) < sample.panels.size(); ++i) {
    text += (i > 0 ? " | " : "") + sample.panels[i].lines[0];
  }
  return text;
}

std::string scalars_text(const std::vector<const WatchSample*>& samples, const Sources& sources,
                         const TextStyle& style) {
  std::vector<std::vector<Cell>> rows = {{{"line"}, {"iteration"}, {"value"}, {"reference"}, {"rel. error"}}};
  for (const WatchSample* sample : samples) {
    rows.push_back({{line_label(sample->span, sources), Ink::kFaint},
                    {iteration_text(*sample)},
                    {value_text(*sample)},
                    {sample->reference ? fmt::format("{:.7g}", *sample->reference) : ""},
                    {sample->rel_error ? fmt::format("{:.1e}", *sample->rel_error) : ""}});
  }
  // The values of many ranks are wrapped, which only a left-aligned column allows.
  const bool is_by_rank = std::ranges::any_of(samples, [](const WatchSample* each) { return each->panels.size() > 3; });
  return table_text(rows, is_by_rank ? "rrlrr" : "rrrrr", style, {.key_columns = 2, .main_column = 2});
}

std::string tensors_text(const std::vector<const WatchSample*>& samples, const Sources& sources,
                         const TextStyle& style) {
  std::string text;
  for (const WatchSample* sample : samples) {
    std::string title = line_name(sample->span, sources);
    if (!sample->iterations.empty()) title += ", iteration " + iteration_text(*sample);
    title += ": " + visible(sample->placement);
    if (sample->rel_error) title += fmt::format(", rel. error {:.1e}", *sample->rel_error);
    text += wrapped(title + "\n", style.width, 4);
    text += sample->value ? "  " + value_text(*sample) + "\n" : side_by_side(sample->panels, style);
  }
  return text;
}

}  // namespace

void WatchLog::add(const WatchEvent& event) {
  const auto [place, is_new] = places_.try_emplace(event.name, series_.size());
  if (is_new) series_.push_back({{event.name}});
  Series& series = series_[place->second];
  WatchSample sample = sample_of(event);
  const size_t capacity = sample.is_scalar ? kMaxSamples : kMaxTensorSamples;
  series.samples.add(series.watched.bindings++, std::move(sample), capacity);
}

std::vector<Watched> WatchLog::finish() {
  std::vector<Watched> all;
  for (Series& series : series_) all.emplace_back(std::move(series.watched)).samples = series.samples.take();
  return all;
}

std::string watched_text(const std::vector<Watched>& watched, const Sources& sources, const TextStyle& style) {
  std::string text;
  for (size_t i = 0; i < std::min(watched.size(), kNamesPrinted); ++i) {
    const std::vector<WatchSample>& all = watched[i].samples;
    const bool scalars = std::ranges::all_of(all, [](const WatchSample& sample) { return sample.is_scalar; });
    const std::vector<const WatchSample*> shown = rows_to_print(all, scalars ? kScalarsPrinted : kTensorsPrinted);
    std::string title = style.paint(Ink::kBold, "watch " + clipped(watched[i].name, 60));
    title += ": assigned " + counted(watched[i].bindings, "time");
    if (static_cast<int64_t>(shown.size()) < watched[i].bindings) title += fmt::format(", {} shown", shown.size());
    text +=
        wrapped(title + "\n", style.width, 4) + (scalars ? scalars_text : tensors_text)(shown, sources, style) + "\n";
  }
  return text +
         wrapped(and_more(watched.size(), kNamesPrinted, " watched values, which --json lists\n\n"), style.width, 4);
}

}  // namespace spmdrun
