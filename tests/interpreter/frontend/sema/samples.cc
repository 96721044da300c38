#include "tests/interpreter/frontend/sema/samples.h"

namespace spmdrun::testing {

std::string sample(const std::string& steps, const std::string& mesh) {
  std::string program = "mesh: " + mesh + R"(
inputs:
  first: {shape: [4, 6]}
  last: {shape: [4, 6], placement: on(1)}
  whole: {shape: [4, 6], placement: replicated}
  half: {shape: [4, 6], placement: replicated, dtype: bf16}
  rows: {shape: [4, 6], placement: {a: sharded(0)}}
  rows_b: {shape: [4, 6], placement: {b: sharded(0)}}
  rows_ab: {shape: [4, 6], placement: sharded(0)}
  rows_ba: {shape: [4, 6], placement: {b: sharded(0), a: sharded(0)}}
  cols: {shape: [4, 6], placement: {a: sharded(1)}}
  tiles: {shape: [4, 6], placement: {a: sharded(0), b: sharded(1)}}
  row: {shape: [1, 6], placement: {a: sharded(0)}}
  terms: {shape: [4, 6], placement: {a: partial}}
  terms_ab: {shape: [4, 6], placement: partial}
  tops: {shape: [4, 6], placement: {a: partial(max)}}
  ids: {shape: [3], init: randint, high: 4, placement: replicated}
steps:
)";
  std::string indent = "  - ";
  program += steps[0] == '|' ? "" : indent;
  for (size_t i = 0; i < steps.size(); ++i) {
    if (steps[i] == '|') {
      program += "\n  - per_rank:";
      indent = "      - ";
    }
    program += steps[i] == ';' || steps[i] == '|' ? "\n" + indent : std::string(1, steps[i]);
    if ((steps[i] == ';' || steps[i] == '|') && steps[i + 1] == ' ') ++i;
  }
  return program + "\noutputs: [y]\n";
}

std::string expecting(const std::string& program, const std::string& placement) {
  return program + "expect:\n  y:\n    placement: " + placement + "\n";
}

std::string outcome_of(const Report& report) {
  return report.first_error() != nullptr ? name_of(report.first_error()->code) : report.values[0].placement;
}

std::string collectives_of(const Report& report) {
  std::string text;
  for (const TrafficRow& row : report.communication)
    text += (text.empty() ? "" : " ") + row.collective + (row.backward ? "'" : "");
  return text;
}

}  // namespace spmdrun::testing
