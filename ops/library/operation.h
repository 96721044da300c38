// The registry of everything that a program can call.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "ops/ir/builder.h"
#include "ops/library/object.h"

namespace spmdrun {

class Call;

inline bool is_among(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::find(names, name) != names.end();
}

struct Parameter {
  std::string_view name;
  bool is_optional = false;
  bool is_variadic = false;  // takes all further positional arguments
};

struct Operation {
  std::string_view name;
  std::string_view signature;  // "x, dim=-1"; "values..." is variadic, and "axis=placement..." takes any keyword
  std::string_view summary;
  // Expressions over the example_inputs(). The manual shows the first, and the tests run them all.
  std::vector<std::string_view> examples;
  std::function<Object(Call&)> build;

  // Filled in by the registry.
  std::vector<Parameter> parameters;
  bool takes_any_keyword = false;
  bool is_maths = false;   // in per_rank, it sees each piece as a whole tensor
  bool is_random = false;  // it needs StepMemory::random_key

  // The parameter that an argument is for, if any. `position` counts the arguments without a keyword.
  const Parameter* parameter_for(size_t position, std::string_view keyword) const;
  // Whether that argument is a bare word, such as `max` in `op=max`.
  bool takes_word(size_t position, std::string_view keyword) const;
};

struct Family {
  enum Kind : uint8_t { kMaths, kPlain, kPerRank, kRandom };
  std::string_view title;
  Kind kind = kMaths;
  std::vector<Operation> operations;
};

struct ExampleInput {
  std::string_view name;
  std::string_view definition;
};
const std::vector<ExampleInput>& example_inputs();

const std::vector<Family>& families();
// Operators go by their symbols, and "negate".
const Operation* find_operation(std::string_view name);
// How this language spells what PyTorch, NCCL, MPI or JAX call `name`, or "".
std::string own_name_for(std::string_view name);

struct Argument {
  Object value;
  Span span;
  std::string keyword;
  Span keyword_span;
  std::vector<Span> item_spans;     // if it is written as a list
  std::vector<std::string> leaves;  // if it is only a part of what `span` has: the name of each of its leaves

  // Visits each leaf in order, with its name as the program would write it: "layers[3].up".
  void for_each_leaf(const Sources& sources, const std::function<void(const std::string&, const Object&)>& visit) const;
};

// What one step carries from an iteration to the next, apart from names: a codec's residual.
struct StepMemory {
  std::map<std::string, ValueRef>& all;
  std::string step;
  ValueRef random_key = 0;  // of a random step: an integer that stands for the seed, the call and the iteration
};

// Refuses a value with a handle in it. `span` is where it is written.
void require_no_handle(const Object& value, Span span, const Sources& sources);

// Builds one call, at the builder's present location.
Object invoke(Builder& builder, const Operation& operation, std::vector<Argument> arguments, StepMemory memory);

}  // namespace spmdrun
