// Puts a disagreement into words.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "interpreter/verify/compare/tolerance.h"

namespace spmdrun::verification {

struct Description {
  std::string text;  // the ranks, the worst element and any pattern
  std::string help;
  std::optional<double> ratio;
};

// `got` is `value` of `graph`.
Description describe(const Disagreement& found, const Side& got, const Side& want, const Graph& graph, ValueId value);

// `found` is between `got` and its own first replica.
std::string describe_replicas(const Disagreement& found, const Side& got);

// Whether it is the size of an axis or of the mesh, its square, or the reciprocal of one of those.
bool is_mesh_factor(std::optional<double> ratio, const Mesh& mesh);
Description describe_factor(double ratio, const Mesh& mesh);
// The size of an axis or of the mesh, or its reciprocal, if `got` is within 10% of `want` times that.
std::optional<double> rough_mesh_factor(const Side& got, const Side& want, const Mesh& mesh);
// The factor, if every replica is the same multiple of `want` and that is not 1.
std::optional<double> constant_ratio(const Side& got, const Side& want);

// "[2, 3]", or "the value" of a tensor without dimensions.
std::string element_text(int64_t element, const Shape& shape);
// With enough digits to tell it from `other`.
std::string number_text(double value, double other);
// " in iteration 3", or nothing outside a loop.
std::string iteration_text(const std::vector<int64_t>& iterations);

}  // namespace spmdrun::verification
