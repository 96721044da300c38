// A random program in the making. It tracks placements by the language's rules on its own, so that a refusal of the
// finished program is a finding too.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <map>
#include <string>
#include <vector>

#include "placement/mesh.h"
#include "placement/placement.h"
#include "placement/shape.h"

namespace spmdrun::soundness {

// SplitMix64, which gives the same numbers with every standard library.
class Rng {
 public:
  explicit Rng(uint64_t seed) : state_(seed * 0xd1342543de82ef95U) {}

  // From `low` to `high`, both included.
  int between(int64_t low, int64_t high);
  bool one_in(int count) { return between(1, count) == 1; }
  std::string pick(std::initializer_list<const char*> words);

 private:
  uint64_t state_;
};

using Placements = std::vector<Placement>;

// A float tensor. No dimension is cut by two axes, and all blocks are the default ones.
struct Tensor {
  std::string name;
  Shape shape;
  Placements placements;

  int ndim() const { return static_cast<int>(shape.size()); }
  // The axis that shards `dim`, or -1.
  int cutter(int dim) const;
  // Keeps the placements in line with a dimension that comes or goes.
  void insert_dim(int dim, int64_t size);
  void remove_dim(int dim);
};

// A name that the program compares.
struct Result {
  std::string name;
  std::string formula;                        // its value on one device, written another way; may be empty
  std::map<std::string, std::string> expect;  // by key
  bool is_listed = true;                      // under `outputs`
};

class Draft {
 public:
  explicit Draft(uint64_t seed);

  Rng rng;
  Mesh mesh;
  std::string dtype;
  std::vector<std::string> weights;  // the float inputs
  std::vector<Result> results;

  int64_t some_size();
  int some_axis() { return rng.between(0, mesh.axis_count() - 1); }
  int some_index(int axis) { return rng.between(0, mesh.size(axis) - 1); }
  Placements replicated() const { return Placements(mesh.axis_count()); }

  std::string float_input(const Shape& shape, const Placements& placements, double deviation = 1);
  std::string index_input(const Shape& shape, int64_t limit);
  std::string zero_input(const Shape& shape);
  // A number of rows that divides evenly over `axis`: a literal, or a param that follows size().
  std::string batch_rows(int axis);
  // A matrix whose rows are sharded over `axis`.
  std::string batch_input(const std::string& rows, int64_t width, int axis);

  // Declares a param, and returns its name.
  std::string param(const std::string& name, const std::string& expression);
  // `factor` over the number of ranks along `axis`, by size() or by a param. On one device it is `factor`.
  std::string divided_by_size(const std::string& factor, int axis);

  // If it is partial, it is reduced or its placement is stated.
  void add_output(Tensor tensor, const std::string& formula = "");
  // For a value whose placement the draft does not track.
  void add_reduced_output(const std::string& name, ReduceOp op = ReduceOp::kSum);

  std::string fresh_name();
  // A line of `steps`, indented `depth` blocks further.
  void write(const std::string& step, int depth = 0);
  std::string bind(const std::string& expression);
  // Gives `tensor` a new name, for the value of `expression`.
  void update(Tensor& tensor, const std::string& expression) { tensor.name = bind(expression); }
  // Applies a communication step over one axis, after which `tensor` lies there as `result`.
  void move(Tensor& tensor, const char* step, int axis, const std::string& options, Placement result);

  // These add whatever communication it takes.
  void finish_sums(Tensor& tensor);
  void make_whole(Tensor& tensor, int dim);
  void make_replicated(Tensor& tensor, int axis);
  void make_all_replicated(Tensor& tensor);
  // A dimension that no axis shards, or -1.
  int free_dim(const Tensor& tensor);

  // The keywords with which `assume` claims `placements`, each after a comma.
  std::string claim(const Placements& placements) const;
  std::string text() const;

 private:
  std::string placement_map(const Placements& placements) const;
  std::string size_call(int axis);
  std::string declare_input(char prefix, const std::string& shape, const std::string& source,
                            const Placements& placements);
  std::string random_input(const std::string& shape, const Placements& placements, double deviation);

  int input_seed_ = 0;
  // Once an input depends on size(), a param that is just size() may not scale a tensor. So a draft has one kind.
  bool inputs_follow_size_ = false;
  std::map<std::string, std::string> params_;
  std::string inputs_;
  std::string steps_;
  int names_ = 0;
};

}  // namespace spmdrun::soundness
