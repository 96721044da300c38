#include "ops/ir/verifier.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "support/diagnostic.h"
#include "support/saturating.h"

namespace spmdrun {
namespace {

class GraphVerifier {
 public:
  explicit GraphVerifier(const Graph& graph) : graph_(graph), region_of_value_(graph.values.size(), kUndefined) {}

  void run() {
    for (at_ = 0; at_ < graph_.size(); ++at_) {
      const Instruction& instruction = graph_.instructions[at_];
      require(is_index(instruction.location, graph_.locations), "it has no location");
      require(instruction.region == region_, "it is not in the region that is open");
      verify_scope(instruction.scope);
      for (const ValueId operand : instruction.operands) verify_use(operand);
      verify_float8_use(instruction);
      if (const auto* loop = std::get_if<op::For>(&instruction.op)) open_region(*loop);
      if (const auto* branch = std::get_if<op::If>(&instruction.op)) open_region(*branch, instruction.operands);
      if (closes_region(instruction.op)) close_region(instruction);
      for (const ValueId result : instruction.results) verify_definition(result);
      if (std::holds_alternative<op::Yield>(instruction.op)) verify_carried_values(instruction);
      if (const auto* collective = std::get_if<op::Collective>(&instruction.op)) verify(instruction, *collective);
      if (const auto* wait = std::get_if<op::Wait>(&instruction.op)) verify(*wait);
    }
    require(region_ == 0, "a loop has no yield, or a branch no end");
    require(std::ranges::count(region_of_value_, kUndefined) == 0, "a value has no instruction that defines it");
    for (const std::vector<CollectiveDone>& dones : graph_.schedule.classes) verify_schedule(dones);
  }

 private:
  static constexpr int kUndefined = -1;

  static bool is_index(int index, const auto& table) { return index >= 0 && index < std::ssize(table); }

  void require(bool holds, std::string_view otherwise) const {
    if (holds) return;
    fail(ErrorCode::kInternalError, {}, fmt::format("invalid IR at instruction {}: {}", at_, otherwise));
  }

  void verify_scope(int innermost) const {
    require(is_index(innermost, graph_.scopes), "it has no scope");
    for (int at = innermost; at != 0; at = graph_.scopes[at].parent) {
      const Scope& scope = graph_.scopes[at];
      require(scope.parent >= 0 && scope.parent < at, "its scopes do not nest");
      require(scope.begin <= at_ && at_ < scope.end, "it lies outside its scope");
    }
  }

  // The kernels for products, sorts and attention do not know these types.
  void verify_float8_use(const Instruction& instruction) const {
    const OpTraits::Kind kind = traits_of(instruction.op).kind;
    if (kind != OpTraits::kSum && kind != OpTraits::kSort && kind != OpTraits::kAttention) return;
    const auto is_narrow = [&](ValueId value) { return is_float8(graph_.type(value).dtype); };
    require(
        std::holds_alternative<op::Collective>(instruction.op) || std::ranges::none_of(instruction.operands, is_narrow),
        "it sums or sorts 8-bit floats");
  }

  // A value can be used in the region that defines it, and in those inside that one. A branch may also use the values
  // of an earlier branch.
  void verify_use(ValueId value) const {
    require(is_index(value, graph_.values) && region_of_value_[value] != kUndefined, "it uses an undefined value");
    for (int region = region_of_value_[value]; region != 0 && at_ > graph_.regions[region].end;
         region = graph_.regions[region].parent) {
      require(graph_.regions[region].is_branch, "it uses a value from inside a loop that has ended");
      require(graph_.branch_around(region_) != nullptr, "it uses a value from a branch that may not have run");
    }
  }

  void verify_definition(ValueId value) {
    require(is_index(value, graph_.values) && region_of_value_[value] == kUndefined, "it defines a value again");
    require(graph_.values[value].definer == at_, "its result names another instruction as its definer");
    region_of_value_[value] = region_;
    const Layout& layout = graph_.layout(value);
    require(!graph_.type(value).is_number || layout.dims.empty(), "a number has dimensions");
    require(std::ssize(layout.placements) == graph_.mesh.axis_count(), "it needs one placement for each mesh axis");
    AxisSet cut = 0;
    for (int d = 0; d < layout.ndim(); ++d) {
      for (const Cut& each : layout.dims[d].cuts) {
        require(layout.placements[each.axis] == Placement::sharded(d), "a dimension is cut but not sharded");
        cut |= only_axis(each.axis);
      }
    }
    require(cut == layout.axes_where(Placement::kSharded), "a dimension is sharded but not cut");
  }

  void open_region(const op::For& loop) {
    require(loop.count >= 1 && is_index(loop.body, graph_.regions), "the loop has no body, or never runs it");
    const Region& body = graph_.regions[loop.body];
    const Region& outer = graph_.regions[region_];
    require(body.begin == at_ && body.parent == region_ && body.depth == outer.depth + 1, "its body does not nest");
    require(body.executions == saturating_multiply(outer.executions, loop.count), "its body's count is wrong");
    region_ = loop.body;
  }

  void open_region(const op::If& branch, const std::vector<ValueId>& operands) {
    require(is_index(branch.body, graph_.regions) && operands.size() == 1, "the branch has no body, or no condition");
    const Region& body = graph_.regions[branch.body];
    const Type& condition = graph_.type(operands[0]);
    require(body.is_branch && body.begin == at_ && body.parent == region_, "its body does not nest");
    require(
        condition.is_number && condition.dtype == DType::kBool && condition.layout.axes_where(Placement::kVarying) == 0,
        "its condition is not one truth value for all ranks");
    region_ = branch.body;
  }

  void close_region(const Instruction& end) {
    const Region& body = graph_.regions[region_];
    require(region_ != 0 && body.end == at_ && body.is_branch == std::holds_alternative<op::EndIf>(end.op),
            "the yield does not end a loop's body, or the end_if a branch");
    const auto is_from_inside = [&](ValueId value) { return graph_.values[value].definer > body.begin; };
    require(!body.is_branch || std::ranges::all_of(end.operands, is_from_inside),
            "the branch gives a value from outside");
    region_ = graph_.regions[region_].parent;
  }

  void verify_carried_values(const Instruction& yield) const {
    const Instruction& loop = graph_.instructions[graph_.body(yield).begin];
    const size_t count = loop.operands.size();
    require(loop.results.size() == count + 1 && yield.operands.size() == count && yield.results.size() == count,
            "the loop and its yield carry different numbers of values");
    for (size_t i = 0; i < count; ++i) {
      const Type& carried = graph_.type(loop.results[i + 1]);
      for (const ValueId value : {loop.operands[i], yield.operands[i], yield.results[i]}) {
        const Type& type = graph_.type(value);
        require(type.dtype == carried.dtype && type.is_number == carried.is_number &&
                    type.layout.equals(graph_.mesh, carried.layout),
                "a carried value changes its type");
      }
    }
  }

  void verify(const Instruction& instruction, const op::Collective& collective) const {
    require((collective.axes & ~graph_.mesh.all_axes()) == 0, "the collective is over an axis that the mesh lacks");
    const auto is_same_dtype = [&](ValueId a, ValueId b) { return graph_.type(a).dtype == graph_.type(b).dtype; };
    require(std::ranges::equal(instruction.operands, instruction.results, is_same_dtype),
            "the collective needs a result of the same type for each operand");
  }

  void verify(const op::Wait& wait) const {
    const auto is_start = [&](int at) {
      return at >= 0 && at < at_ && std::holds_alternative<op::Collective>(graph_.instructions[at].op);
    };
    require(std::ranges::all_of(wait.starts, is_start), "it waits for something other than an earlier collective");
  }

  void verify_schedule(const std::vector<CollectiveDone>& dones) {
    require(std::ranges::is_sorted(dones, {}, &CollectiveDone::before), "the schedule is out of order");
    std::set<ProgramPoint> ended;
    for (const auto& [start, before] : dones) {
      at_ = start.instruction;
      require(is_index(at_, graph_.instructions) && start < before && before.instruction <= graph_.size(),
              "it ends before it starts, or outside the program");
      const Instruction& collective = graph_.instructions[at_];
      require(std::holds_alternative<op::Collective>(collective.op) && is_index(start.operand, collective.operands),
              "it has an end, but starts no exchange");
      require(ended.insert(start).second, "it ends twice");
      const int region = before.instruction == graph_.size() ? 0 : graph_.instructions[before.instruction].region;
      require(region == collective.region, "it ends in another region");
    }
  }

  const Graph& graph_;
  std::vector<int> region_of_value_;
  int at_ = 0;
  int region_ = 0;
};

}  // namespace

void verify_graph(const Graph& graph) { GraphVerifier(graph).run(); }

}  // namespace spmdrun
