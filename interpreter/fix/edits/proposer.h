// What the kinds of edit are written with. To add a kind, write a function like those at the end of this file, and
// list it in candidates.cc.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "interpreter/fix/edits/candidate.h"
#include "interpreter/fix/outline.h"
#include "interpreter/fix/rewriter.h"

namespace spmdrun::fix {

class Proposer {
 public:
  explicit Proposer(const Outline& program);

  const Outline& outline;
  const Rewriter rewriter;
  std::vector<Candidate> candidates;

  Candidate make(EditKind kind, Span place, std::vector<Edit> edits, std::string advice) const;
  void add(EditKind kind, Span place, std::vector<Edit> edits, std::string advice);
  // The advice is `verb`, and then the new text.
  void add_replacement(EditKind kind, const Node& node, const Code& code, std::string_view verb);
  // For an edit that writes a collective. `make_with` gets "" or a further option, such as ", grad=adjoint".
  void add_with_gradient_rules(bool has_adjoint, const std::function<Candidate(const std::string& rule)>& make_with);

  // The sets of axes that have more than one rank, the whole mesh first.
  const std::vector<AxisSet>& groups() const { return groups_; }
  // "tp" or "[dp, tp]". The whole mesh is the default, so it is "".
  std::string axes_text(AxisSet axes) const;
  // ", axis=tp" or "".
  std::string axis_option(AxisSet axes) const;
  // "size(tp)"
  Code call_on_axes(std::string_view callee, AxisSet axes) const;
  // "the ranks along tp" or "all ranks".
  std::string ranks_text(AxisSet axes) const;

  // Whether it calls one of the steps that send data, or sync_grad.
  bool is_collective(const Node& node) const;
  // Whether it is a number or tensors that the program computes with, and not a constant or an option such as `dim`.
  bool is_value(const Node& node) const;
  // What an edit of its value costs more than its kind does. A person mends a value where it is made, not where it is
  // used.
  int cost_of_changing(const Node& node) const;
  // Its text for a message, or "..." if that is long.
  std::string brief(const Node& node) const;

 private:
  std::vector<AxisSet> groups_;
};

// Whether it says which dimension, axis or rule an operation should use.
bool is_option(const Node& node);
inline bool cuts(const Node& node) { return node.calls("shard") || node.calls("scatter"); }
// In backticks, on one line.
std::string as_code(std::string_view text);
inline EditKind costing_more(EditKind kind, int more) {
  kind.cost += more;
  return kind;
}

// options.cc
void change_options(Proposer& proposer, const Statement& statement);
void change_claims(Proposer& proposer, const Statement& statement);
void change_axes(Proposer& proposer, const Statement& statement);
// collectives.cc
void add_reductions(Proposer& proposer, const Statement& statement);
void add_transfers(Proposer& proposer, const Statement& statement);
void add_reducing_steps(Proposer& proposer, const Statement& statement);
void shift_other_names(Proposer& proposer, const Statement& statement);
void broadcast_inputs(Proposer& proposer, const Statement& statement);
void swap_collectives(Proposer& proposer, const Statement& statement);
// moves.cc
void remove_collectives(Proposer& proposer, const Statement& statement);
void move_collectives(Proposer& proposer, const Statement& statement);
// arithmetic.cc
void replace_literals(Proposer& proposer, const Statement& statement);
void scale_by_sizes(Proposer& proposer, const Statement& statement);
void offset_by_ranks(Proposer& proposer, const Statement& statement);
// names.cc
void use_other_names(Proposer& proposer, const Statement& statement);

}  // namespace spmdrun::fix
