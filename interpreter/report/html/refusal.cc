#include <algorithm>
#include <utility>

#include "interpreter/report/html/page_model.h"

namespace spmdrun::page {

namespace {

constexpr size_t kMaxOperandsShown = 4;

}  // namespace

void end_at_refusal(PageModel& model, const RefusalPoint& point) {
  Frame refusal = {{FrameTemplate::kRefusal, 0, {point.error, point.step.exists() ? point.step : point.error}}};
  refusal.iterations = point.iterations;
  refusal.follows_gap = point.skips_steps;
  refusal.is_suspect = true;
  const auto has_operands = [&](const Frame& frame) {
    return point.operands.exists() && frame.location.step == point.operands;
  };
  // Ranks that take different steps have a frame each.
  for (const Frame& frame : model.frames) {
    if (!has_operands(frame)) continue;
    refusal.location.per_rank = frame.location.per_rank;
    refusal.caller = frame.caller;
    for (const NamedValue& operand : frame.gives) {
      if (model.snapshots[operand.snapshot].type->is_number || refusal.reads.size() == kMaxOperandsShown) continue;
      // The added step puts a space before each name.
      refusal.reads.emplace_back(operand).name.erase(0, 1);
    }
  }
  std::erase_if(model.frames, [&](const Frame& frame) {
    return has_operands(frame) || frame.kind == FrameTemplate::kOutput || !frame.location.step.exists();
  });
  model.frames.push_back(std::move(refusal));
  model.curves.clear();
}

}  // namespace spmdrun::page
