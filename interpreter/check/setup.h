// What is settled before the steps, once, for the ranks and the reference alike.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "interpreter/check/check.h"
#include "ops/families/object.h"
#include "ops/input.h"

namespace spmdrun {

struct NamedInput {
  static constexpr int kRefused = -1;

  syntax::Word name;
  int first = 0;             // in Setup::inputs
  std::optional<int> count;  // of a list
};

struct Setup {
  const syntax::Program& program;
  Sources& sources;
  Mesh mesh;
  DType default_float = DType::kF32;
  std::map<std::string, Object> params;
  std::set<std::string> params_that_are_sizes;
  std::vector<InputSource> inputs;
  std::vector<NamedInput> named_inputs;
  std::optional<std::vector<syntax::Function>> library;  // read when a name is first looked up in it
};

class Elaborator;

// These evaluate expressions with `constants`, which also collects their errors.
void evaluate_params(Setup& setup, const Overrides& overrides, Elaborator& constants);
void describe_inputs(Setup& setup, const Overrides& overrides, Elaborator& constants);
// Each axis with its placement, in the order in which they cut.
std::vector<std::pair<int, Placement>> evaluate_placements(const syntax::Placements& written, int ndim,
                                                           Elaborator& constants);
Shape evaluate_shape(const syntax::Expr& written, Elaborator& constants);
StoredTensor find_file(const syntax::FileReference& file, const Overrides& overrides);

// The layout that written pieces make under these placements.
Layout layout_of_pieces(const Mesh& mesh, const WrittenPieces& pieces,
                        const std::vector<std::pair<int, Placement>>& placements, Span span);

}  // namespace spmdrun
