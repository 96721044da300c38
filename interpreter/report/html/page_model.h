// What the page shows of one program. It needs neither the graph nor the run.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <vector>

#include "interpreter/frontend/sema/checked_program.h"
#include "interpreter/perf/pipeline_diagram.h"
#include "interpreter/perf/timeline.h"
#include "interpreter/report/report.h"

namespace spmdrun {
struct FinishedRun;  // interpreter/verify/verify.h
}

namespace spmdrun::page {

constexpr int kNone = -1;

// One execution of an instruction.
struct InstructionExecution {
  int instruction = kNone;
  uint64_t index = 0;  // how often it has run before

  auto operator<=>(const InstructionExecution&) const = default;
};

// One value at one time. Pictures are indices into PageModel::pictures.
struct Snapshot {
  ValueId value = kNoValue;
  std::shared_ptr<const Type> type;
  InstructionExecution made;
  std::vector<int> pieces;  // for each drawn rank; empty if nothing ran
  int whole = kNone;        // where the drawn pieces do not show it: a partial's sum
};

// A value beside what it should be.
struct Check {
  InstructionExecution probe;
  int output = kNone;  // in place of a probe
  std::optional<double> rel_error;
  std::vector<int> ranks;  // that hold the worst replica, if there are several
  Shape got_shape;
  Shape wanted_shape;
  int got = kNone;
  int wanted = kNone;
  int difference = kNone;
};

// A value that a frame reads or gives.
struct NamedValue {
  std::string name;
  ValueId value = kNoValue;
  int probe = kNone;  // the instruction at which one device has a counterpart
  int64_t bytes = 0;  // that a collective moves to give it
  // In a frame: indices into the PageModel's lists.
  int snapshot = kNone;
  int check = kNone;
  // Of a replica that the step cuts to match: the blocks that the ranks use.
  std::shared_ptr<const Type> used;
};

// A place in the program whose executions become frames.
struct FrameTemplate {
  enum Kind : uint8_t { kInput, kCompute, kCollective, kRecompute, kComparison, kOutput, kRefusal };

  Kind kind = kCompute;
  int at = 0;  // its last instruction
  Location location;
  std::vector<NamedValue> reads;  // of a collective, one for each that it gives; of a ragged one, then its counts
  std::vector<NamedValue> gives;
  int left_out = 0;  // further values that it gives
  std::optional<op::Collective> collective;
  int64_t bytes = 0;
  bool is_encoded = false;      // the collective sends what a codec made
  bool averages = false;        // the collective is the sum of an average
  bool takes_gradient = false;  // its text has a `grad` in it
  bool sends_counts = false;    // the collective tells the members of a ragged all-to-all what will come
  bool is_bound = false;        // only a run would show the collective's bytes
  bool waits = false;           // the step has a recv or a wait in it
};

// One execution of a template: a position of the stepper.
struct Frame : FrameTemplate {
  std::vector<int64_t> iterations;  // of the repeats around it, outermost first
  Span caller;                      // the innermost call of a function in the program itself
  bool follows_gap = false;
  bool is_suspect = false;  // it is at the place and the iteration of the report's cause
};

// A scalar over the iterations of a repeat.
struct Curve {
  struct Point {
    int64_t x = 0;
    std::vector<double> values;  // one, or one for each of `ranks`
    std::optional<double> reference;
  };

  std::string name;
  bool by_iteration = true;  // otherwise x counts the bindings
  bool is_running_total = false;
  std::vector<int> ranks;  // of a varying scalar
  std::vector<Point> points;
};

struct PageModel {
  std::vector<int> ranks;  // those that are drawn
  std::vector<Frame> frames;
  std::vector<std::string> omissions;  // sentences on what has no frame
  std::vector<Snapshot> snapshots;
  std::vector<Check> checks;
  std::vector<std::string> pictures;  // see pictures.h
  std::vector<Curve> curves;
  Timeline simulated;                       // of a run, as if each rank had a device to itself
  std::vector<Timeline::Label> labels;      // of each instruction, for the timeline of a plan
  std::optional<PipelineDiagram> pipeline;  // of a run that has one
};

// The inputs, steps, collectives and backward steps, in the order of their instructions. A claim or a per_rank gradient
// has a template only if it is the report's cause.
std::vector<FrameTemplate> find_frame_templates(const CheckedProgram& program, const Report& report);

// Chooses the ranks to draw, and as many frames as a page has room for, among them the report's cause.
// It has no values yet, and its cost does not grow with a loop's count.
PageModel build_frames(const CheckedProgram& program, const Report& report);

struct CaptureOptions {
  bool compares = true;              // with one device
  std::vector<std::string> follows;  // the scalars that get curves; if none, the first few that a repeat binds
};

// Fills in the pictures, checks and curves of `model` from a replay. It holds one value at a time.
void capture(PageModel& model, const FinishedRun& run, const CaptureOptions& options);

// Where a program was refused.
struct RefusalPoint {
  Span error;
  Span step;                        // the innermost that has the error, if any does
  Span operands;                    // of an added step that assigns the operands of the refused operation
  std::vector<int64_t> iterations;  // of the repeats around it, outermost first
  bool skips_steps = false;         // some steps before it could not be compiled without it
};

// `model` is that of the steps before a refusal. This removes the frames of the steps that were added to them, which
// have no place in the source, and adds a last frame for the refusal.
void end_at_refusal(PageModel& model, const RefusalPoint& point);

// Writes a run's measured and simulated timelines and its pipeline diagram, or a plan's predicted one, into the page's
// data, as `Chart`s of web/data.js.
void add_charts(const Report& report, const std::function<int(Span)>& place_of, nlohmann::ordered_json& data);

}  // namespace spmdrun::page
