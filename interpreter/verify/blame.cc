#include "interpreter/verify/blame.h"

#include <fmt/core.h>

#include <algorithm>

#include "interpreter/verify/cause/trail.h"
#include "interpreter/verify/recorder.h"

namespace spmdrun::verification {
namespace {

// Whether the error is that the ranks compute something else than they should, in exact arithmetic too.
bool is_about_values(ErrorCode code) {
  using enum ErrorCode;
  return code == kDiffersFromOneDevice || code == kFalseClaim || code == kUnmetExpectation || code == kReplicasDiffer ||
         code == kBeyondRelError || code == kHiddenFault;
}

class Blamer {
 public:
  Blamer(Context& context, const Mismatch& mismatch, const std::vector<Fault>& false_claims)
      : program_(context.program()), mismatch_(mismatch), false_claims_(false_claims) {
    if (is_about_values(mismatch.fault.diagnostic.code)) recorded_ = record_program(context, mismatch.output);
  }

  std::vector<Fault> run() const {
    std::optional<cause::Trail> trail = recorded_ ? trail_from(recorded_->output) : std::nullopt;
    if (!trail && !mismatch_.output && !false_claims_.empty()) trail = trail_from(value_at(false_claims_[0]));
    // An output that the recording shows to be right enough owes its error to rounding, or to its expectation.
    if (!trail && mismatch_.fault.diagnostic.code != ErrorCode::kBeyondRelError &&
        mismatch_.fault.diagnostic.code != ErrorCode::kUnmetExpectation)
      trail = trail_from(value_at(mismatch_.fault));
    std::vector<Fault> faults = {trail ? at_cause(*trail) : mismatch_.fault};
    for (const Fault& claim : false_claims_) {
      if (!follows_from(claim, faults[0], trail)) faults.push_back(claim);
    }
    for (Fault& fault : faults) add_general_help(fault.diagnostic, &fault == faults.data() ? trail : std::nullopt);
    return faults;
  }

 private:
  const cause::RecordedValue& value(int at) const { return recorded_->recording.values[at]; }

  std::optional<cause::Trail> trail_from(std::optional<int> wrong) const {
    return wrong ? cause::find_trail(recorded_->recording, *wrong) : std::nullopt;
  }

  bool is_at(const Fault& fault, int at) const {
    const RecordedPoint& point = recorded_->points[at];
    return point.iterations == fault.iterations &&
           (point.location->span == fault.diagnostic.span || value(at).span == fault.diagnostic.span);
  }

  // The first value at the fault's place that is wrong.
  std::optional<int> value_at(const Fault& fault) const {
    for (int at = 0; recorded_ && at < std::ssize(recorded_->points); ++at) {
      const cause::Relation& relation = value(at).relation;
      const bool differs = relation.kind == cause::Relation::kNone || (relation.factor != 1 && relation.terms == 0);
      if (is_at(fault, at) && (value(at).is_misplaced || differs)) return at;
    }
    return std::nullopt;
  }

  bool follows_from(const Fault& claim, const Fault& first, const std::optional<cause::Trail>& trail) const {
    if (first.diagnostic.span.contains(claim.diagnostic.span) && first.iterations == claim.iterations) return true;
    const std::optional<cause::Trail> own = trail ? trail_from(value_at(claim)) : std::nullopt;
    return own && value(own->cause()).span == value(trail->cause()).span;
  }

  // What shows the mistake: a false claim or a difference at the cause itself, or else the output or a later claim.
  Fault symptom(const cause::Trail& trail) const {
    const int at = trail.cause();
    const bool may_be_claim = trail.kind == cause::Trail::kMisplaced || !mismatch_.output;
    for (const Fault& claim : false_claims_) {
      if (may_be_claim && is_at(claim, at)) return claim;
    }
    Fault fault = mismatch_.fault;
    Diagnostic& error = fault.diagnostic;
    if (error.code != ErrorCode::kFalseClaim && is_at(fault, at)) {
      // The comparison knows a gradient only by its call, which may give a whole list.
      if (error.span != value(at).span)
        error.message += fmt::format("; this value is assigned to `{}`", value(at).name);
      return fault;
    }
    const bool is_input = value(at).role == cause::RecordedValue::kInput;
    const std::string origin =
        fmt::format("{} `{}`{}", is_input ? "the input" : "the step that computes", value(at).name, value(at).when);
    error.why.clear();
    if (error.code == ErrorCode::kFalseClaim) error.code = ErrorCode::kDiffersFromOneDevice;
    if (error.code == ErrorCode::kDiffersFromOneDevice && mismatch_.output) {
      const Output& output = program_.outputs[*mismatch_.output];
      const char* other = program_.has_own_reference ? "the result of `reference`" : "the single-device result";
      const bool is_the_output =
          !is_input && value(at).name == output.name && value(at).when == value(trail.path.back()).when;
      error.message = fmt::format("{} differs from {}{}: {}", output.name, other,
                                  is_the_output ? "" : " (the difference starts at " + origin + ")", mismatch_.detail);
    } else {
      if (!mismatch_.output && !false_claims_.empty()) error.message = false_claims_[0].diagnostic.message;
      error.message += "; the difference starts at " + origin;
    }
    return fault;
  }

  // A varying output may be a shard that was not gathered, for which the trail has better advice.
  bool has_other_dimensions() const {
    if (!mismatch_.output || !program_.has_own_reference) return false;
    const Output& output = program_.outputs[*mismatch_.output];
    const Layout& layout = program_.graph.layout(output.value);
    return output.reference != kNoValue && layout.axes_where(Placement::kVarying) == 0 &&
           layout.ndim() != program_.reference.layout(output.reference).ndim();
  }

  Fault at_cause(const cause::Trail& trail) const {
    Fault fault = symptom(trail);
    const RecordedPoint& point = recorded_->points[trail.cause()];
    cause::Explanation explanation = cause::explain(recorded_->recording, trail);
    Diagnostic& error = fault.diagnostic;
    if (error.code != ErrorCode::kFalseClaim) error.span = value(trail.cause()).span;
    fault.iterations = point.iterations;
    error.help = has_other_dimensions()
                     ? "the shape is wrong, so check the dim= of each reduction, and each step that reshapes"
                     : std::move(explanation.help);
    error.trail = std::move(explanation.trail);
    error.causes.insert(error.causes.end(), explanation.suspects.begin(), explanation.suspects.end());
    const std::vector<CallFrame>& frames = program_.graph.frames;
    for (int frame = point.location->frame; frame != 0; frame = frames[frame].parent) {
      if (!frames[frame].is_repeat)
        error.causes.push_back({frames[frame].span, frames[frame].label(), Label::kCallStack});
    }
    return fault;
  }

  // A difference that fits no pattern may be what the algorithm is meant to give.
  bool may_be_meant(const cause::Trail& trail) const {
    const auto is_lost = [&](int at) { return value(at).relation.kind == cause::Relation::kNone; };
    return trail.kind != cause::Trail::kScaled && value(trail.cause()).role != cause::RecordedValue::kInput &&
           std::ranges::any_of(trail.path, is_lost);
  }

  void add_general_help(Diagnostic& error, const std::optional<cause::Trail>& trail) const {
    const bool is_claim = error.code == ErrorCode::kFalseClaim;
    const bool compares = is_claim || error.code == ErrorCode::kDiffersFromOneDevice;
    const bool misses_equals = error.code == ErrorCode::kUnmetExpectation && mismatch_.output &&
                               program_.outputs[*mismatch_.output].equals != kNoValue;
    const bool involves_one_device = compares || trail || misses_equals || error.code == ErrorCode::kHiddenFault;
    if (involves_one_device && !program_.has_own_reference && !program_.rank_and_size_uses.empty())
      error.message += ". The single-device run used rank() = 0 and size() = 1";
    if (!compares) return;
    const bool has_pattern = trail ? is_claim || !may_be_meant(*trail) : !error.help.empty();
    if (error.help.empty()) {
      error.help = is_claim ? "check the steps that compute the value, and the placement that `assume` claims"
                            : "check what each rank computes here";
    }
    if (has_pattern || program_.has_own_reference) return;
    const auto is_only_on_ranks = [&](int at) { return value(at).is_only_on_ranks; };
    if (program_.uses_mesh_size && (!trail || std::ranges::any_of(trail->path, is_only_on_ranks)))
      error.help +=
          ". If a count is part of the model, such as the number of pipeline stages, write it as a literal and not "
          "with size()";
    error.help +=
        ". If the algorithm is meant to depend on the number of ranks, as local SGD does, state the single-device "
        "computation under a top-level `reference:`";
  }

  const CheckedProgram& program_;
  const Mismatch& mismatch_;
  const std::vector<Fault>& false_claims_;
  std::optional<ProgramRecording> recorded_;
};

}  // namespace

std::vector<Fault> blame(Context& context, const Mismatch& mismatch, const std::vector<Fault>& false_claims) {
  return Blamer(context, mismatch, false_claims).run();
}

}  // namespace spmdrun::verification
