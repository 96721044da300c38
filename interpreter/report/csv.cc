#include "interpreter/report/csv.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <optional>

#include "interpreter/perf/accounts.h"
#include "interpreter/perf/predict.h"
#include "interpreter/report/log_commands.h"
#include "interpreter/report/plain_text.h"

namespace spmdrun {
namespace {

enum Column {
  kMesh,
  kLevel,
  kLine,
  kStep,
  kBackward,
  kCollective,
  kAxes,
  kTensor,
  kIteration,
  kInnerIterations,
  kRank,
  kCalls,
  kBytes,
  kSeconds,
  kWaitingSeconds,
  kBusBandwidth,
  kPlainBytes,
  kRatio,
  kRelError,
  kEncodeSeconds,
  kDecodeSeconds,
  kColumnCount
};
using Row = std::array<std::string, kColumnCount>;

constexpr int kWidestStep = 200;

bool has_word(std::string_view words, const std::string& word) {
  return words.find(" " + word + " ") != std::string_view::npos;
}

bool would_be_misread(std::string text) {
  for (char& c : text) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  if (text.find_first_of("=+-@'.($# 0123456789") == 0) return true;
  if (has_word(" true false nan na null none inf infinity ", text)) return true;
  // "dec1" would become the first of December.
  const size_t digits = text.find_first_of("0123456789");
  return digits != std::string::npos && text.find_first_not_of("0123456789", digits) == std::string::npos &&
         has_word(
             " jan feb mar apr may jun jul aug sep sept oct nov dec january february march april june july august "
             "september october november december ",
             text.substr(0, text.find_first_of("0123456789 -")));
}

std::string number(const std::optional<double>& value) { return value ? fmt::format("{:.9g}", *value) : ""; }

void append(const Row& row, std::string& table) {
  for (const std::string& cell : row) table.append(cell).push_back(',');
  table.back() = '\n';
}

class Table {
 public:
  Table(const Report& report, std::string& text) : report_(report), text_(text) {}

  void add(const TrafficRow& traffic) {
    Row row = start(traffic.level_name(), traffic.span);
    row[kBackward] = traffic.backward ? "true" : "false";
    row[kCollective] = traffic.collective;
    row[kAxes] = csv_text(traffic.axes_text());
    row[kTensor] = csv_text(traffic.tensor);
    if (traffic.level == TrafficRow::kIteration) row[kStep].clear();
    if (!traffic.iterations.empty()) row[kIteration] = std::to_string(traffic.iterations[0]);
    std::string inner;
    for (size_t i = 1; i < traffic.iterations.size(); ++i) inner += fmt::format("[{}]", traffic.iterations[i]);
    row[kInnerIterations] = inner;
    row[kSeconds] = number(traffic.seconds);
    if (traffic.level != TrafficRow::kCompute) {
      row[kCalls] = std::to_string(traffic.calls);
      row[kBytes] = std::to_string(traffic.bytes);
      row[kWaitingSeconds] = number(traffic.waiting_seconds);
      row[kBusBandwidth] = number(traffic.bus_bandwidth());
    }
    append(row, text_);
  }

  void add(const CodecAccount& codec) {
    Row row = start("codec", codec.span);
    row[kBackward] = codec.backward ? "true" : "false";
    row[kTensor] = csv_text(codec.tensor);
    row[kCalls] = std::to_string(codec.calls);
    row[kBytes] = std::to_string(codec.encoded_bytes);
    row[kPlainBytes] = std::to_string(codec.plain_bytes);
    row[kRatio] = number(codec.ratio());
    row[kRelError] = number(codec.rel_error);
    row[kEncodeSeconds] = number(codec.encode_seconds);
    row[kDecodeSeconds] = number(codec.decode_seconds);
    append(row, text_);
  }

  void add_totals() {
    Row total = start("total", {});
    total[kCalls] = std::to_string(report_.total_calls());
    total[kBytes] = std::to_string(report_.total_bytes());
    if (report_.ran()) total[kSeconds] = number(report_.median_seconds());
    if (report_.prediction) total[kSeconds] = number(report_.prediction->seconds);
    append(total, text_);
    Row row = start("memory", {});
    for (size_t rank = 0; rank < report_.peak_bytes.size(); ++rank) {
      row[kRank] = std::to_string(rank);
      row[kBytes] = std::to_string(report_.peak_bytes[rank]);
      append(row, text_);
    }
  }

 private:
  Row start(std::string_view level, Span span) const {
    Row row = {mesh_, std::string(level)};
    if (span.source == 0) row[kLine] = std::to_string(report_.sources.line_number(span));
    if (span.exists()) row[kStep] = csv_text(one_line(report_.sources.text(span), kWidestStep));
    return row;
  }

  std::string mesh_cell() const {
    std::string text;
    if (!report_.mesh) return text;
    for (const MeshAxis& axis : report_.mesh->axes()) {
      text += fmt::format("{}{}={}", text.empty() ? "" : ",", axis.name, axis.size);
    }
    return csv_text(text);
  }

  const Report& report_;
  std::string& text_;
  std::string mesh_ = mesh_cell();
};

}  // namespace

std::string csv_text(std::string_view text) {
  if (text.empty()) return "";
  const std::string shown = escape_inline_commands(visible(text), "\\x5b");
  std::string cell = would_be_misread(shown) ? "\"'" : "\"";
  for (const char c : shown) cell.append(c == '"' ? 2 : 1, c);
  return cell + '"';
}

std::string accounts_csv(std::span<const Report> reports) {
  const bool predicted = std::any_of(reports.begin(), reports.end(), [](const Report& r) { return !!r.prediction; });
  std::string text = fmt::format(
      "mesh,level,line,step,backward,collective,axes,tensor,iteration,inner_iterations,rank,calls,bytes,{0}seconds,"
      "{0}waiting_seconds,{0}bus_bytes_per_second,plain_bytes,ratio,rel_error,{0}encode_seconds,{0}decode_seconds\n",
      predicted ? "predicted_" : "");
  for (const Report& report : reports) {
    if (!report.accounts) continue;
    Table table(report, text);
    for (const TrafficRow& row : report.accounts->rows) table.add(row);
    for (const CodecAccount& codec : report.accounts->codecs) table.add(codec);
    table.add_totals();
  }
  return text;
}

}  // namespace spmdrun
