#pragma once

#include <cstdint>
#include <deque>
#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <type_traits>
#include <unordered_map>
#include <utility>
#include <variant>
#include <vector>

#include "interpreter/compiler/buffers.h"
#include "interpreter/compiler/fusion.h"
#include "interpreter/compiler/graph_analysis.h"
#include "interpreter/compiler/plan.h"
#include "interpreter/compiler/tensor.h"

namespace spmdrun {

constexpr int64_t kMaxTensorElements = int64_t{1} << 59;
// A tensor with more, which no machine holds, and whose sizes are not safe to compute with.
struct TooLarge : std::exception {};

struct Copy {
  Tensor from;
  Tensor to;
};

// What is left to do when an exchange has ended.
struct Unpacking {
  std::vector<Copy> copies;
  std::vector<Place> fills;  // the buffers that they write, in rising order
};

// Builds one rank's plan, and keeps track of where values lie. Exchanges end where graph.schedule says.
class Planner : public RankView {
 public:
  enum Goal { kSteps, kMemoryOnly };
  // See make_plan() for `aligned_like`.
  Planner(GraphAnalysis& analysis, int rank, Goal goal, const RankPlan* aligned_like = nullptr);

  bool keeps_steps() const { return goal_ == kSteps; }
  Buffers& buffers() { return buffers_; }
  // The steps that have been lowered, but are not in the plan yet.
  FusionGroup& fusion_group() { return fusion_group_; }
  // Whether a value that lies in the buffer is read after the instruction. One that nothing reads counts too, since
  // every step that a program has is run.
  bool is_read_after(BufferId buffer, int instruction) const { return last_reads_[buffer] > instruction; }

  // The steps added from now on belong to this instruction. Both first add the waits that are due there.
  void begin(int instruction);
  void advance_to_operand(int operand);
  uint64_t position() const { return position_; }

  const Tensor& tensor(ValueId value) const;
  Number number(ValueId value) const;
  void bind(ValueId value, Tensor tensor);
  void bind(ValueId value, Number number);
  void bind_alike(ValueId value, ValueId other);
  // Binds each result that the rank holds like the operand in its position.
  void forward_operands(const Instruction& instruction);

  Shape shape_of(ValueId value) const;
  Tensor new_tensor(DType dtype, Shape shape);
  // Binds the value to a buffer of its own.
  const Tensor& new_result(ValueId value);
  Number new_number() { return {nullptr, plan_.number_slots++}; }
  void add_input(int index, const Tensor& tensor);

  // Launches the fusion group, and then adds the step. Returns the step's index.
  int add(Action action, std::span<const Place> in = {}, const Place& out = {}, int64_t work = 1);
  // For a step that reads no result of the group. It belongs to the present instruction, unless another is given.
  void add_before_group(Action action, std::span<const Place> in = {}, std::span<const Place> out = {},
                        int64_t work = 1, std::optional<int> instruction = std::nullopt);
  // The action for a large step.
  template <class Large>
  Action boxed(Large&& large) const {
    if (!keeps_steps()) return {};
    return std::make_unique<std::decay_t<Large>>(std::forward<Large>(large));
  }

  // Each does nothing if `out` is empty.
  void launch(step::Launch launch, const Tensor& out, int64_t work);
  void copy(const Tensor& from, const Tensor& out);
  void fill_with_zeros(const Tensor& out);
  // A copy that vanishes if `from` is not needed afterwards.
  Tensor moved(const Tensor& from);
  // The tensor itself, if it is row-major and of that type.
  Tensor row_major(const Tensor& tensor, DType dtype);
  Tensor row_major(ValueId value) { return row_major(tensor(value), tensor(value).dtype); }
  bool fills_its_buffer(const Tensor& tensor) const;

  // Copies between `tensors` and `packed`, which are all kept throughout. So a plan for memory alone can leave out
  // the copies, of which there may be one for each member of a group.
  void copy_all(const std::vector<Copy>& copies, std::vector<Place> tensors, const Place& packed);

  void post(step::Post post, Unpacking unpacking, int64_t work);
  // For a replay's probes, which the schedule knows nothing of.
  void wait_for_all();

  void carry(BufferId carried, ValueId next) { next_values_[carried] = next; }
  // Where the next value for a carried buffer lies, once it has been made. Otherwise kNoBuffer.
  BufferId next_buffer_of(BufferId carried) const;
  void begin_loop(const op::For& loop, int index_slot);
  // `exit` is the loop's LoopExit step, which learns here where to jump.
  void end_loop(const op::For& loop, int index_slot, int exit);

  void begin_branch(const op::If& branch, Number condition);
  // Ends the steps for a branch that is taken, and calls `add_otherwise` to add those for one that is skipped.
  void end_branch(int region, const std::function<void()>& add_otherwise);

  RankPlan finish();

 private:
  struct InFlight {
    int slot = 0;
    ProgramPoint start;
    Place send;
    Place receive;
    Unpacking unpacking;
    bool may_be_in_place = false;
  };
  using Binding = std::variant<Tensor, Number>;

  int steps() const { return static_cast<int>(plan_.steps.size()); }
  const Binding& binding(ValueId value) const;
  void set_binding(ValueId value, const Binding& binding);
  int64_t next_misalignment();
  void require_arrived(BufferId buffer) const;
  void wait_for(ProgramPoint start);

  Goal goal_;
  const RankPlan* aligned_like_;
  size_t next_aligned_buffer_ = 0;
  std::vector<const Binding*> bound_;
  std::deque<Binding> bindings_;
  Buffers buffers_;
  std::vector<int> last_reads_;  // of each buffer
  FusionGroup fusion_group_;
  std::unordered_map<BufferId, ValueId> next_values_;
  std::vector<InFlight> in_flight_;
  std::span<const CollectiveDone> dones_;  // those still to come
  std::vector<int> moves_;
  std::vector<int> first_steps_;  // of each region
  int instruction_ = kNoInstruction;
  int operand_ = 0;
  uint64_t position_ = 0;
  int64_t time_ = 0;
  RankPlan plan_;
};

}  // namespace spmdrun
