#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "interpreter/frontend/sema/gradient_probes.h"
#include "interpreter/frontend/sema/liveness.h"
#include "interpreter/frontend/sema/pending_calls.h"
#include "interpreter/frontend/sema/random_keys.h"
#include "interpreter/frontend/sema/setup.h"
#include "ops/library/operation.h"

namespace spmdrun {

// What has been learnt about a program's loops in earlier passes over it, and what those have cost.
struct Unrolling {
  std::set<int> sites;
  int64_t up_to_count = 2;  // shorter loops are always unrolled
  int64_t work = 0;
  bool spells_out_attention = false;
};

// Ends the pass: the program is too long once its functions and loops are written out.
struct ExpansionLimitExceeded {
  Diagnostic diagnostic;
};

inline bool is_none(const Object& object) {
  return object.kind() == Object::kWord && is_among(object.text(), {"None", "none"});
}

inline bool is_reported(const Diagnostic& diagnostic, const std::vector<Diagnostic>& earlier) {
  return std::ranges::any_of(
      earlier, [&](const Diagnostic& other) { return other.span == diagnostic.span && other.code == diagnostic.code; });
}

// One pass over the syntax tree, which gives names, functions and loops their meaning and builds a graph.
class Elaborator {
 public:
  enum Role : uint8_t {
    kConstants,           // params, shapes and placements: size() is that of the real mesh
    kOneDeviceConstants,  // params again: size() counts only along the axes on whose sizes an input depends
    kRanks,
    kReference,
  };
  Elaborator(Setup& setup, Role role, Unrolling& unrolling);

  Builder builder;
  std::vector<Diagnostic> errors;
  std::map<Span, std::string> name_uses;
  std::set<Span> rank_and_size_uses;
  bool uses_mesh_size = false;  // a step has used a number that is another on one device

  // Binds the inputs and runs the steps. A MustUnroll that escapes asks for another pass.
  void run_program();
  // After the outputs have been looked up, since a handle among them has a better error.
  void require_all_waited_for();
  [[noreturn]] void refuse_handle_as_output(const Object& handle, const std::string& name, Span span) const;
  int site_of_loop(int loop_begin) const { return loop_sites_.at(loop_begin); }

  Object evaluate(const syntax::Expr& expr);
  // Where an option or a placement is expected.
  Object evaluate_word(const syntax::Expr& expr);
  Object look_up(const syntax::Word& name);
  bool is_bound(const std::string& name) const { return find(name) != nullptr; }
  // Makes `span` the location of what is built next.
  void set_location(Span span);

  // Records a refusal in `errors`, so that checking goes on. Returns whether there was none.
  bool attempt(const std::function<void()>& work);

 private:
  class Divergence;
  class Loop;
  class Mapping;
  // What a block may change: names, and what codecs remember. The keys of those start with kMemoryPrefix.
  using State = std::map<std::string, Object>;
  static constexpr char kMemoryPrefix = ' ';
  using Bindings = std::unordered_map<std::string, Object>;
  // evaluate(), or one of its kin that takes a name for a word.
  using Evaluator = Object (Elaborator::*)(const syntax::Expr&);

  // Where in the program the pass is. It is restored when a call or block is left, however that happens.
  struct Position {
    Bindings* scope = nullptr;
    const syntax::Function* function = nullptr;
    const Position* caller = nullptr;
    int frame = 0;
    int depth = 0;
    Span step;
    bool per_rank = false;
    bool in_recompute = false;
    bool is_continued = false;      // more per_rank code may follow the present list of steps, with none other between
    bool takes_one_holder = false;  // in an argument that may be on(i), although the other ranks have no such name
  };
  class PositionGuard {
   public:
    explicit PositionGuard(Elaborator& elaborator, Span span);
    PositionGuard(const PositionGuard&) = delete;
    PositionGuard& operator=(const PositionGuard&) = delete;
    ~PositionGuard() { elaborator_.at_ = outside; }
    const Position outside;

   private:
    Elaborator& elaborator_;
  };

  struct Checkpoint {
    Builder::Checkpoint builder;
    PendingCalls::Checkpoint calls;
    size_t errors;
  };

  bool evaluates_constants() const { return role_ == kConstants || role_ == kOneDeviceConstants; }

  const std::vector<syntax::Step>& own_steps() const {
    return role_ == kReference && setup_.has_own_reference() ? setup_.program.reference : setup_.program.steps;
  }

  // steps.cc
  // The names that a step binds, or the steps inside it.
  static std::set<std::string> names_bound_by(const syntax::Step& step);
  static std::set<std::string> names_bound_by(std::span<const syntax::Step> steps);
  // These two return what a `return` among the steps gives.
  std::optional<Object> run_steps(const std::vector<syntax::Step>& steps);
  std::optional<Object> run_step_of(const std::vector<syntax::Step>& steps, size_t index);
  Checkpoint checkpoint() const { return {builder.checkpoint(), calls_.checkpoint(), errors.size()}; }
  void roll_back(const Checkpoint& to);
  Object evaluate_all(const std::vector<syntax::Expr>& values);
  void run_step(const syntax::Step& step);
  void bind(const syntax::Step& step);
  void assign(const std::string& name, Object value);
  State state_of(const std::set<std::string>& names) const;
  void restore(const std::set<std::string>& names, const State& state);
  void probe_binding(const std::string& name, const Object& value, const Object& earlier, int site, int& part);
  void enter_frame(CallFrame frame);
  void charge(int64_t work, Span span);
  int64_t instruction_limit() const;

  // divergence.cc
  // Whether the step is nothing but per_rank code.
  bool is_per_rank(const syntax::Step& step) const;
  // Runs the step `next` on all ranks as one. If they cannot take it so, they go on apart until they can converge.
  std::optional<Object> run_together_or_apart(const std::vector<syntax::Step>& steps, size_t& next);
  // `undo` goes back to the start of that step.
  std::optional<Object> run_apart(const std::vector<syntax::Step>& steps, size_t& next, MustDiverge needed,
                                  const std::function<void()>& undo);

  // by_rank.cc
  using RankObject = std::pair<RankSet, Object>;
  // One object for what the active ranks have. It is a kByRank if they make no one value.
  Object merge_by_rank(const std::vector<RankObject>& given);
  // That one value, if there is one. Unless `is_on_all`, some ranks have nothing, and it is on(i).
  std::optional<Object> select_object_by_rank(const std::vector<RankObject>& alternatives, bool is_on_all);
  std::optional<Object> select_term_by_rank(const std::vector<RankObject>& alternatives, bool is_on_all);
  // What a name's value is for the active ranks.
  Object own_value(const Object& value, const syntax::Word& name);
  // Does that for each name in a class's copy of the scope, where that is certain.
  void keep_own_alternatives();
  void place_names_of_some_ranks(std::span<const syntax::Step> steps);
  // Nothing if a tensor decides it. Throws MustDiverge or MustUnroll if a loop does.
  std::optional<PerRank<Scalar>> number_by_rank(const ValueRef& number) const;
  // In per_rank, throws MustDiverge if the active ranks differ in a whole number in `value`.
  void diverge_on(const Object& value) const;

  // loop.cc
  void run_loop(const syntax::Step& step);

  // branch.cc
  // A name that only some branches bind has a number beside it, under this key, which says whether it is bound.
  static std::string bound_key(const std::string& name) { return name + "?"; }
  void run_if(const syntax::Step& step);
  // A bool number that is the same on all ranks, from a scalar condition that is not known. `site` is its expression's.
  ValueRef decide(const Argument& condition, int site);
  // In per_rank: a bool piece, if each rank has to decide a scalar condition for itself.
  std::optional<ValueRef> own_truth(const Argument& condition);
  // An expression with two sides, as two branches.
  Object evaluate_branches(const ValueRef& is_true, Span span, const std::function<Argument()>& if_true,
                           const std::function<Argument()>& if_false);
  // Runs each side as a branch of the IR, or predicated if `is_true` is a tensor. They may bind `names`, of which the
  // `live` ones then have the value from the side that ran.
  using Side = std::function<void()>;
  void run_branches(const ValueRef& is_true, const Side& if_true, const Side& if_false,
                    const std::set<std::string>& names, const std::set<std::string>& live);
  State run_branch(const ValueRef& condition, const Side& side, const std::set<std::string>& live);
  Object merge(const ValueRef& is_true, const std::string& name, const Object& a, const Object& b);
  void require_bound(const syntax::Word& name);

  // assertion.cc
  void run_assert(const syntax::Step& step);
  std::string describe_numbers(const syntax::Expr& condition);

  // expressions.cc
  const Object* find(const std::string& name) const;
  [[noreturn]] void refuse_name(const syntax::Word& name) const;
  Object evaluate_list(const std::vector<syntax::Expr>& list, Span span, Evaluator evaluate_item);
  Object evaluate_by_kind(const syntax::Expr& expr);
  Object evaluate_operator(const syntax::Expr& expr);
  Object evaluate_argument(const syntax::Expr& expr);
  Object checked_tree(Object tree, Span span);

  // conditions.cc
  // Whether a condition holds, if that is known before the run and is the same on all ranks. Refuses a tensor with
  // several elements.
  std::optional<bool> known_truth(const Argument& condition);
  // What one of the two sides gives. A side is evaluated only if it may be needed.
  Object choose(const Argument& condition, const syntax::Expr& whole, const std::function<Argument()>& if_true,
                const std::function<Argument()>& if_false);
  // In per_rank: the active ranks for which a number that differs by rank is true, if that is known.
  std::optional<RankSet> ranks_where(const ValueRef& condition) const;
  // choose(), where each rank evaluates its own side.
  Object choose_by_rank(const RankSet& where_true, Span span, const std::function<Argument()>& if_true,
                        const std::function<Argument()>& if_false);
  // choose(), for a tensor on which the ranks may disagree. All ranks evaluate both sides.
  Object choose_by_data(const Argument& condition, const syntax::Expr& whole, const std::function<Argument()>& if_true,
                        const std::function<Argument()>& if_false);
  // Whether `where` can choose between each pair of leaves, and give just what is chosen.
  static bool are_alike(const Object& a, const Object& b);
  // `where` on each pair of leaves.
  Object select_leaves(const Argument& condition, const Argument& a, const Argument& b, Span span);
  Argument scalar_condition(const Argument& condition);
  Object evaluate_conditional(const syntax::Expr& expr, Evaluator evaluate_side);
  Object evaluate_condition(const syntax::Expr& expr);
  Object evaluate_logical(const syntax::Expr& expr);

  // subscripts.cc
  Object evaluate_field(const syntax::Expr& expr);
  Object field_of(const Object& object, const syntax::Expr& expr);
  Object evaluate_index(const syntax::Expr& expr);
  Object evaluate_subscript(const syntax::Expr& index);
  Object entry_of_list(const Object& list, const Object& index, const syntax::Expr& expr);

  // trees.cc
  // `record`, `leaves` and `map`. They are no operations, since they give the very values that they are given.
  std::optional<Object> evaluate_tree_call(const syntax::Expr& call);

  // calls.cc
  Object evaluate_call(const syntax::Expr& call);
  // These two take a call, or the name that `map` is given.
  const syntax::Function* find_function(const syntax::Expr& call);
  [[noreturn]] void refuse_callee(const syntax::Expr& call);
  std::vector<Argument> evaluate_arguments(const syntax::Function& function, std::span<const syntax::Expr> items,
                                           Span call);
  std::vector<Argument> evaluate_arguments(const Operation& operation, std::span<const syntax::Expr> items);
  // `written` is what the program has in place of `given`: under `map`, the whole trees.
  Object call_function(const syntax::Function& function, const CallFrame& call, const std::vector<Argument>& given,
                       const std::vector<Argument>& written);
  Object call_operation(const Operation& operation, const syntax::Expr& call);
  Object recompute(const Operation& operation, const syntax::Expr& call);
  Object apply(const Operation& operation, const syntax::Expr& call, std::vector<Argument> arguments);

  Setup& setup_;
  const Role role_;
  const Params& params_;
  Unrolling& unrolling_;
  Bindings globals_;
  Position at_;
  std::unordered_map<std::string, const syntax::Function*> functions_;
  // Only the submission's own calls see these, so that it cannot change what the exercise computes.
  std::unordered_map<std::string, const syntax::Function*> submitted_functions_;
  std::map<std::string, ValueRef> step_memory_;
  std::map<int, int> loop_sites_;  // by For
  PendingCalls calls_{builder, errors};
  bool has_names_by_rank_ = false;
  GradientProbes gradient_probes_;
  RandomKeys random_keys_{setup_};
  Liveness liveness_{setup_.program};
  std::set<std::string> merged_names_;  // that have taken their value from the branch that ran
};

}  // namespace spmdrun
