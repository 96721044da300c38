#pragma once

#include <doctest/doctest.h>

#include <string>
#include <string_view>
#include <vector>

#include "interpreter/report/report.h"
#include "ops/ir/element.h"

namespace spmdrun {

inline bool has(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

inline Span span_of(const Sources& sources, int source, std::string_view part) {
  const size_t at = sources.text(source).find(part);
  REQUIRE(at != std::string::npos);
  return {source, static_cast<uint32_t>(at), static_cast<uint32_t>(at + part.size())};
}

// first, first + 1, ...
inline HostTensor counting(const Shape& shape, double first = 0, DType dtype = DType::kF32) {
  HostTensor tensor = HostTensor::zeros(dtype, shape);
  for (int64_t i = 0; i < element_count(shape); ++i) {
    store_element(dtype, tensor.bytes.data(), i, first + static_cast<double>(i));
  }
  return tensor;
}

// A mismatch on two ranks, in which every text of the user's is `text`.
inline Report mismatch_with(const std::string& text) {
  Report report = {.verdict = Verdict::kMismatch, .program = text};
  report.sources.add(text, "steps:\n  - y: all_reduce(x)  # " + text + "\n");
  const Span call = span_of(report.sources, 0, "all_reduce(x)");
  report.mesh = Mesh({{"world", 2}});
  report.backend = "cpu";
  report.backend_description = "2 ranks on 1 thread";
  report.diagnostics = {{.code = ErrorCode::kRedundantSync,
                         .message = text,
                         .span = call,
                         .help = text,
                         .severity = Diagnostic::kWarning}};
  report.communication = {{call, "all_reduce", false, {"world"}, 3, 48, {{text, 48}}, 0.5, 0.25}};
  report.steps = {
      {span_of(report.sources, 0, "y: all_reduce(x)"), false, 0, 3, {{"y", "[2]", "f32", "replicated"}}, {0}}};
  report.values = {{text, {2}, "replicated", {counting({2}), std::nullopt}}};
  report.outputs = {{.name = text, .shape = {2}, .rel_error = 0.75, .tolerance = 2e-6, .ratio = 0.25, .detail = text}};
  report.cause = {call, "it is divided twice", {2}};
  report.peak_bytes = {96, 48};
  report.run_seconds = {3, 1, 10, 2};
  return report;
}

// The same run, with an error that has a trail and a proven fix.
inline Report fixed_mismatch_with(const std::string& text) {
  Report report = mismatch_with(text);
  const Span call = report.cause->span;
  report.diagnostics = {{.code = ErrorCode::kDiffersFromOneDevice,
                         .message = report.cause->message,
                         .span = call,
                         .fix = {{call, text}},
                         .fix_check = FixCheck::kVerifies,
                         .trail = {{call, text}, {{}, "it stays so"}}}};
  return report;
}

// The same run, with nothing shown to be wrong.
inline Report inconclusive_with(const std::string& text) {
  Report report = mismatch_with(text);
  report.verdict = Verdict::kInconclusive;
  report.outputs = {{.name = text, .shape = {2}, .is_inconclusive = true, .rel_error = 1, .tolerance = 2e-6}};
  report.cause->message = "rounding decides this result";
  report.diagnostics = {{ErrorCode::kLostPrecision, report.cause->message, report.cause->span, "use f64"}};
  return report;
}

}  // namespace spmdrun
