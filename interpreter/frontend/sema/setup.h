// What is settled before the steps: the mesh, the params and the inputs.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "interpreter/frontend/sema/check.h"
#include "ops/ir/input.h"
#include "ops/library/call.h"

namespace spmdrun {

// An input, or a part of one.
struct InputTree {
  Object::Kind kind = Object::kBroken;  // unless it was refused: a term, a list or a record
  int index = 0;                        // of a term, in Setup::inputs
  std::vector<InputTree> items;
  std::vector<std::string> fields;

  // The same tree around what `leaf` makes of each index.
  Object to_object(const std::function<Object(int)>& leaf) const;
};

struct NamedInput {
  syntax::Word name;
  InputTree tree;
  AxisSet sizes_read = 0;  // the axes on whose sizes it depends
};

struct Param {
  Object value;
  AxisSet sizes_read = 0;          // the axes on whose sizes it depends
  std::vector<Diagnostic> errors;  // if it has a value on the real mesh, but none on one device
};
using Params = std::map<std::string, Param>;

struct Setup {
  const syntax::Program& program;
  Sources& sources;
  Mesh mesh;
  DType default_float = DType::kF32;
  CheckOptions options;
  uint64_t seed = 0;
  std::map<std::string, syntax::Expr> replaced_params;  // by --set
  Params params;
  Params one_device_params;        // in which size() counts only along `axes_sizing_inputs`
  AxisSet axes_sizing_inputs = 0;  // the axes on whose sizes some input depends
  std::vector<InputSource> inputs;
  std::vector<NamedInput> named_inputs;
  std::vector<Diagnostic> input_warnings;
  std::optional<std::vector<syntax::Function>> library;  // read when a name is first looked up in it

  bool has_own_reference() const { return !program.reference.empty(); }
  bool is_submitted(Span span) const { return program.submission && span.source == 0; }
  bool is_in_library(Span span) const { return library && span.source == library->front().name.span.source; }
  // Whether a call may mean `function` rather than a built-in one. A file's calls mean what they do in any program.
  bool is_visible(const syntax::Function& function, Span call) const {
    const auto visible = program.visible_sources.find(call.source);
    return visible == program.visible_sources.end() ? !is_in_library(call)
                                                    : visible->second.contains(function.name.span.source);
  }
};

class Elaborator;

// These evaluate expressions with `constants`, which also collects their errors.
void evaluate_params(Setup& setup, const Overrides& overrides, Elaborator& constants);
void describe_inputs(Setup& setup, const Overrides& overrides, Elaborator& constants);
// After the inputs. An error is kept with its param, since it matters only if one device uses that.
void evaluate_one_device_params(Setup& setup, Elaborator& constants);
// Each axis with its placement, in the order in which they cut.
Claims evaluate_placements(const syntax::Placements& written, int ndim, Elaborator& constants);
Shape evaluate_shape(const syntax::Expr& written, Elaborator& constants);

// A param that is size(..), and that keeps its value on one device, may not scale a tensor: a wrong factor would be
// the same in the reference, and no comparison could show it. These functions follow such numbers.

// While params are evaluated: the SizeFactor of a result that is still just size(..) or its reciprocal.
SizeFactor size_factor_in_params(std::string_view operation, const std::vector<Argument>& arguments);
// Notes in each such number of `value` the param that holds it.
Object through_param(const Object& value, Span name);

// In the ranks' steps: the SizeFactor of a result that has such a param as a factor. Refuses an operation that scales a
// tensor by one.
SizeFactor size_factor_in_steps(std::string_view operation, const std::vector<Argument>& arguments, const Setup& setup,
                                const Builder& builder);

}  // namespace spmdrun
