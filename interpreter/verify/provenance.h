// Turns the probes of a graph, as it is evaluated, into the dataflow graph of a cause::Recording.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "interpreter/frontend/sema/checked_program.h"
#include "interpreter/verify/cause/recording.h"

namespace spmdrun::verification {

// Where in the program a recorded value was made.
struct RecordedPoint {
  const Location* location = nullptr;
  std::vector<int64_t> iterations;
};

struct ProgramRecording {
  cause::Recording recording;
  std::vector<RecordedPoint> points;  // one for each value
  // The output that was asked for. It is missing if the recording reached its limit first, if one device's value is
  // not what the output should be either, or if the output is right in f64.
  std::optional<int> output;
};

class ProvenanceTracker {
 public:
  ProvenanceTracker(const CheckedProgram& program, ProgramRecording& recorded)
      : program_(program), recorded_(recorded) {}

  // Call it for each executed instruction.
  void follow(const Instruction& instruction);

  // These two give all that is known of a value before it is compared. A probe gives nothing if it only names the
  // gradient or the claim that its own step has just recorded.
  cause::RecordedValue describe(ValueId value, cause::RecordedValue::Role role, std::string name, Span span) const;
  std::optional<cause::RecordedValue> visit_probe(const Instruction& probe);

  // Later values then come from this one. `probe` is null for an input or an output.
  int add(ValueId value, cause::RecordedValue recorded, RecordedPoint point, const op::Probe* probe = nullptr);

 private:
  // The nearest recorded values that a value comes from, and what was done to them since.
  struct Provenance {
    std::vector<int> sources;
    cause::Effects effects;
  };

  Provenance merge(const std::vector<Provenance>& given) const;
  void add_arguments_of_grad(const Location& grad, cause::RecordedValue& recorded) const;
  std::set<std::string> names_used_in(Span step) const;
  int scope_of(const Location& location) const;
  void add_numbers(const std::set<std::string>& names, const Location& location, cause::RecordedValue& recorded) const;
  int as_named(const std::set<std::string>& used, int operand) const;
  bool takes_name(ValueId value, const Location& location, const std::string& name);

  const CheckedProgram& program_;
  const Graph& graph_ = program_.graph;
  ProgramRecording& recorded_;
  std::vector<cause::RecordedValue>& values_ = recorded_.recording.values;
  std::vector<Provenance> provenance_ = std::vector<Provenance>(graph_.values.size());
  std::map<std::pair<int, std::string>, int> latest_by_name_;  // in each scope
  std::set<int> unnamed_;                                      // gradients and claims, known only by their text
};

}  // namespace spmdrun::verification
