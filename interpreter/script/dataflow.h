// One graph for all the processes: a node is the same value on each rank and on one device.
#pragma once

#include <functional>
#include <vector>

#include "interpreter/script/compare.h"
#include "interpreter/verify/cause/recording.h"

namespace spmdrun::script {

struct Node {
  std::vector<int> on_ranks;  // the value in each rank's recording, or kNone
  int on_one_device = kNone;
  int first_rank = 0;         // that has it
  std::vector<int> operands;  // earlier nodes
};

// It has only what some compared value depends on. So a draw that a broadcast overwrites is on the root alone.
class Dataflow {
 public:
  Dataflow(const Runs& runs, const Mesh& mesh, const std::vector<Compared>& compared);

  const Runs& runs() const { return runs_; }
  const Mesh& mesh() const { return mesh_; }
  const std::vector<Node>& nodes() const { return nodes_; }
  // As a pipeline's stages and experts do, which have weights of their own.
  bool exchanges_activations() const;
  // kNone if no rank has a value for it.
  int node_of(const Compared& compared) const;

  const ProcessRecording& process(int node) const { return runs_.ranks[nodes_[node].first_rank]; }
  const Value& value(int node) const { return process(node).values[nodes_[node].on_ranks[nodes_[node].first_rank]]; }
  // Null unless one device got the value as an input.
  const Join* join(int node) const;
  // Null unless a collective or a message gave the value.
  const Call* call(int node) const;
  std::vector<LocalTensor> load(int node) const;
  // The axes along which the ranks differ, or along which only some have it.
  AxisSet unequal_axes(int node) const;
  // Whether each rank that has it has one device's shape.
  bool has_whole_shape(int node) const;
  // Whether it is made from a gradient of its own step.
  bool follows_backward_pass(int node) const { return follows_backward_pass_[node]; }
  // The node, and those before it that it depends on through nodes that pass the test. The latest is first.
  std::vector<int> ancestors(int node, const std::function<bool(int)>& goes_on) const;

  // For the search for a cause, with a value for each node up to `wrong`. Only those that it depends on are filled in:
  // Adam hides a wrong gradient so well that the weights would seem to excuse it.
  cause::Recording relate(int wrong, SourceMap& sources) const;
  cause::Relation relation_of(int node) const;

 private:
  const Runs& runs_;
  const Mesh& mesh_;
  std::vector<Node> nodes_;
  std::vector<bool> follows_backward_pass_;
  std::vector<std::vector<int>> node_of_;  // for each value of each rank
};

}  // namespace spmdrun::script
