// Describes a disagreement, and recognises common patterns in it: a constant factor, blocks in the wrong order, and
// replicas that differ.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "interpreter/verify/compare/tolerance.h"

namespace spmdrun::verification {

// The relative error within which a pattern must fit; loose enough for an expectation that was computed in f32.
constexpr double kPatternTolerance = 1e-5;

struct Description {
  std::string text;  // the ranks, the worst element and any pattern
  std::string help;
  std::optional<double> ratio;
};

// `layout` is that of `got`. It is not read if each replica is on one rank.
Description describe(const Disagreement& found, const Comparand& got, const Comparand& want, const Mesh& mesh,
                     const Layout& layout);
inline Description describe(const Disagreement& found, const Comparand& got, const Comparand& want, const Graph& graph,
                            ValueId value) {
  return describe(found, got, want, graph.mesh, graph.layout(value));
}

// `found` is between `got` and its own first replica.
std::string describe_replicas(const Disagreement& found, const Comparand& got);

// Whether it is the size of an axis or of the mesh, its square, or the reciprocal of one of those.
bool is_mesh_factor(std::optional<double> ratio, const Mesh& mesh);
// Any number is a multiple of any other, and so is a tensor whose nonzero elements have one size. There only a mesh
// factor says something.
bool is_meaningful_factor(std::optional<double> ratio, const Comparand& want, const Mesh& mesh);
Description describe_factor(double ratio, const Mesh& mesh);
// The size of an axis or of the mesh, or its reciprocal, if `got` is within 10% of `want` times that.
std::optional<double> rough_mesh_factor(const Comparand& got, const Comparand& want, const Mesh& mesh);
// The factor, if every replica is the same multiple of `want` and that is not 1.
std::optional<double> constant_ratio(const Comparand& got, const Comparand& want);

// "[2, 3]", or "the value" of a tensor without dimensions.
std::string element_text(int64_t element, const Shape& shape);
// With enough digits to tell it from `other`.
std::string number_text(double value, double other);
// " in iteration 3", or nothing outside a loop.
std::string iteration_text(const std::vector<int64_t>& iterations);

}  // namespace spmdrun::verification
