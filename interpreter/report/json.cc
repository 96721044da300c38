#include "interpreter/report/json.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <optional>

#include "interpreter/perf/accounts.h"
#include "interpreter/perf/prediction.h"
#include "interpreter/report/log_commands.h"
#include "ops/ir/element.h"

namespace spmdrun {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kVersion = 1;
constexpr int64_t kMaxElementsShown = 4096;

Json maybe(const std::optional<double>& number) { return number ? Json(*number) : Json(); }

class Writer {
 public:
  explicit Writer(const Report& report) : report_(report) {}

  Json write(bool show_pieces) const {
    Json json;
    json["version"] = kVersion;
    json["verdict"] = name_of(report_.verdict);
    json["program"] = report_.program;
    json["backend"] = report_.backend;
    json["backend_description"] = report_.backend_description;
    if (!report_.backend_note.empty()) json["backend_note"] = report_.backend_note;
    json["ranks"] = report_.mesh ? report_.mesh->ranks() : 0;
    json["mesh"] = Json::object();
    if (report_.mesh) {
      for (const MeshAxis& axis : report_.mesh->axes()) json["mesh"][axis.name] = axis.size;
    }
    json["diagnostics"] = list(report_.diagnostics);
    json["outputs"] = outputs(show_pieces);
    if (report_.cause) {
      json["cause"] = place(report_.cause->span, true);
      json["cause"]["message"] = report_.cause->message;
      json["cause"]["iterations"] = report_.cause->iterations;
    }
    json["communication"] = list(report_.communication);
    for (const Process& process : report_.processes) {
      json["processes"].push_back({{"host", process.host}, {"device", process.device}});
    }
    json["peak_bytes"] = report_.peak_bytes;
    json["timing"]["median_seconds"] = report_.ran() ? Json(report_.median_seconds()) : Json();
    json["timing"]["seconds"] = report_.run_seconds;
    json["steps"] = list(report_.steps);
    if (report_.accounts) {
      json["accounts"] = list(report_.accounts->rows);
      json["codecs"] = list(report_.accounts->codecs);
    }
    if (report_.prediction) json["prediction"] = of(*report_.prediction);
    if (!report_.watched.empty()) json["watch"] = list(report_.watched);
    if (!report_.listing.empty()) json["ir"] = report_.listing;
    return json;
  }

 private:
  template <class Item>
  Json list(const std::vector<Item>& items) const {
    Json array = Json::array();
    for (const Item& item : items) array.push_back(of(item));
    return array;
  }

  // `file` is there for a span outside the program: in a library function, or in the value of an option.
  Json place(Span span, bool with_column, Json json = Json::object()) const {
    if (span.source > 0) json["file"] = report_.sources.name(span.source);
    json["line"] = span.exists() ? Json(report_.sources.line_number(span)) : Json();
    if (with_column) json["column"] = span.exists() ? Json(report_.sources.position(span).column) : Json();
    return json;
  }

  Json of(const Label& label) const {
    Json json = place(label.span, true);
    json["message"] = label.text;
    return json;
  }

  Json of(const Edit& edit) const {
    Json json = place(edit.span, true);
    json["old"] = report_.sources.text(edit.span);
    json["new"] = edit.text;
    return json;
  }

  Json of(const Diagnostic& diagnostic) const {
    Json json;
    json["severity"] = diagnostic.severity == Diagnostic::kError ? "error" : "warning";
    json["code"] = name_of(diagnostic.code);
    json = place(diagnostic.span, true, json);
    json["message"] = diagnostic.message;
    json["help"] = diagnostic.help;
    json["why"] = diagnostic.why;
    json["causes"] = list(diagnostic.causes);
    json["fix"] = list(diagnostic.fix);
    return json;
  }

  Json of(const Communication& row) const {
    Json json = place(row.span, false);
    json["collective"] = row.collective;
    json["backward"] = row.backward;
    json["axes"] = row.axes;
    json["calls"] = row.calls;
    json["bytes"] = row.bytes;
    json["seconds"] = maybe(row.seconds);
    json["waiting_seconds"] = maybe(row.waiting_seconds);
    // The names are distinct, and to insert them one by one would search an ordered object for each.
    json["tensors"] = Json::object_t(row.tensors.begin(), row.tensors.end());
    return json;
  }

  // The key of a time.
  std::string timed(const char* key) const {
    return std::string(report_.accounts->predicted ? "predicted_" : "") + key;
  }

  Json of(const Account& row) const {
    Json json;
    json["level"] = row.level_name();
    json = place(row.span, false, json);
    json["backward"] = row.backward;
    json[timed("seconds")] = maybe(row.seconds);
    if (row.level == Account::kCompute) return json;
    json["collective"] = row.collective;
    json["axes"] = row.axes;
    json["tensor"] = row.tensor;
    json["iterations"] = row.iterations;
    json["calls"] = row.calls;
    json["bytes"] = row.bytes;
    json[timed("waiting_seconds")] = maybe(row.waiting_seconds);
    json[timed("bus_bytes_per_second")] = maybe(row.bus_bandwidth());
    return json;
  }

  Json of(const CodecAccount& codec) const {
    Json json = place(codec.span, false);
    json["backward"] = codec.backward;
    json["tensor"] = codec.tensor;
    json["calls"] = codec.calls;
    json["plain_bytes"] = codec.plain_bytes;
    json["encoded_bytes"] = codec.encoded_bytes;
    json["ratio"] = codec.ratio();
    json["rel_error"] = maybe(codec.rel_error);
    json[timed("encode_seconds")] = maybe(codec.encode_seconds);
    json[timed("decode_seconds")] = maybe(codec.decode_seconds);
    return json;
  }

  static Json of(const Prediction& prediction) {
    Json json;
    json["hardware"] = prediction.hardware;
    json["seconds"] = prediction.seconds;
    json["bound"] = prediction.bound();
    json["busiest_rank"] = prediction.rank;
    json["compute_seconds"] = prediction.compute_seconds;
    json["communication_seconds"] = prediction.communication_seconds;
    json["idle_seconds"] = prediction.idle_seconds;
    json["product_operations"] = prediction.product_operations;
    json["other_operations"] = prediction.other_operations;
    json["memory_bytes"] = prediction.memory_bytes;
    return json;
  }

  static Json of(const StepResult& result) {
    Json json;
    if (!result.name.empty()) json["name"] = result.name;
    json["shape"] = result.shape;
    json["dtype"] = result.dtype;
    json["placement"] = result.placement;
    return json;
  }

  Json of(const BackwardStep& step) const {
    Json json = place(step.span, false);
    json["text"] = report_.sources.text(step.span);
    json["gradients"] = list(step.gradients);
    json["communication"] = step.sends;
    json["reason"] = step.reason;
    return json;
  }

  Json of(const StepRow& row) const {
    Json json = place(row.span, false);
    json["text"] = row.is_input ? "input" : report_.sources.text(row.span);
    json["count"] = row.count;
    json["results"] = list(row.results);
    if (!row.sends.empty()) json["communication"] = row.sends;
    if (!row.backward.empty()) json["backward"] = list(row.backward);
    return json;
  }

  Json of(const Glimpse& glimpse) const {
    Json json = place(glimpse.span, false);
    json["iterations"] = glimpse.iterations;
    json["placement"] = glimpse.placement;
    json["value"] = maybe(glimpse.value);
    json["reference"] = maybe(glimpse.reference);
    json["rel_error"] = maybe(glimpse.rel_error);
    return json;
  }

  Json of(const Watched& watched) const {
    Json json;
    json["name"] = watched.name;
    json["bindings"] = watched.bindings;
    json["values"] = list(watched.glimpses);
    return json;
  }

  static Json of(const std::optional<HostTensor>& piece) {
    Json json;
    if (!piece) return json;
    json["shape"] = piece->shape;
    json["dtype"] = name_of(piece->dtype);
    Json& values = json["values"] = Json::array();
    for (int64_t i = 0; i < std::min(element_count(piece->shape), kMaxElementsShown); ++i) {
      values.push_back(is_float(piece->dtype) ? Json(load_element<double>(piece->dtype, piece->bytes.data(), i))
                                              : Json(load_element<int64_t>(piece->dtype, piece->bytes.data(), i)));
    }
    return json;
  }

  // Comparisons, where there are any, are in the order of the values.
  Json outputs(bool show_pieces) const {
    Json array = Json::array();
    for (size_t i = 0; i < std::max(report_.values.size(), report_.outputs.size()); ++i) {
      Json json;
      for (const char* key : {"name", "shape", "ok", "inconclusive", "passed_by", "rel_error", "tolerance"}) {
        json[key] = nullptr;
      }
      if (i < report_.values.size()) {
        const OutputValue& value = report_.values[i];
        json["name"] = value.name;
        json["shape"] = value.shape;
        json["placement"] = value.placement;
        if (show_pieces) json["pieces"] = list(value.pieces);
      }
      if (i < report_.outputs.size()) add_comparison(report_.outputs[i], json);
      array.push_back(std::move(json));
    }
    return array;
  }

  static void add_comparison(const Comparison& output, Json& json) {
    json["name"] = output.name;
    json["shape"] = output.shape;
    json["ok"] = output.ok;
    json["inconclusive"] = output.is_inconclusive;
    if (output.passed_by != Criterion::kNone) json["passed_by"] = name_of(output.passed_by);
    json["rel_error"] = output.rel_error;
    json["tolerance"] = output.tolerance;
    if (output.ratio) json["ratio"] = *output.ratio;
    if (!output.detail.empty()) json["detail"] = output.detail;
  }

  const Report& report_;
};

std::string dumped(const Json& json) {
  return json_for_logs(json.dump(-1, ' ', true, Json::error_handler_t::replace)) + "\n";
}

}  // namespace

std::string report_json(const Report& report, bool show_pieces) { return dumped(Writer(report).write(show_pieces)); }

std::string plans_json(const std::vector<Report>& plans) {
  Json json;
  json["version"] = kVersion;
  json["verdict"] = name_of(worst_verdict(plans));
  json["plans"] = Json::array();
  for (const Report& plan : plans) json["plans"].push_back(Writer(plan).write(false));
  return dumped(json);
}

std::string suite_json(const std::vector<TestResult>& results) {
  Json tests = Json::array();
  size_t passed = 0;
  for (const TestResult& result : results) {
    Json test;
    test["name"] = result.name();
    test["passed"] = result.passed();
    test["expected_verdict"] = result.expected_verdict;
    test["seconds"] = result.seconds;
    test["report"] = Writer(result.report).write(false);
    tests.push_back(std::move(test));
    passed += result.passed() ? 1 : 0;
  }
  Json json;
  json["version"] = kVersion;
  json["verdict"] = name_of(suite_verdict(results));
  json["passed"] = passed;
  json["failed"] = results.size() - passed;
  json["tests"] = std::move(tests);
  return dumped(json);
}

}  // namespace spmdrun
