// The parts that messages about placements are made of.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "ops/ir/builder.h"
#include "support/diagnostic.h"

namespace spmdrun {

// The argument, as written, that `x` is or was made from.
Span span_of(const ValueRef& x);
std::string text_of(const ValueRef& x);

// " over tp", or nothing on a mesh of one unnamed axis.
std::string over(const Mesh& mesh, AxisSet axes);
// ", axis=tp", or nothing on a mesh of one axis.
std::string axis_option(const Mesh& mesh, AxisSet axes);
// "p is partial over tp".
std::string describe(const ValueRef& x, int axis);

// None for a number.
AxisSet partial_axes_of(const ValueRef& x);
// Whether `x` got its placement along `axis` in a backward step.
bool is_placed_by_gradient(const ValueRef& x, int axis);

// `axes`, and those that cut their blocks again. A cut can be undone only together with the later ones.
AxisSet with_later_cuts(const Layout& layout, AxisSet axes);
// The steps that make `x` replicated over `axes`, written around `text`.
std::string replicated_text(const ValueRef& x, AxisSet axes, std::string text);

// An error at the call being built.
class DiagnosticBuilder {
 public:
  DiagnosticBuilder(const Builder& builder, ErrorCode code, std::string message);

  DiagnosticBuilder& because(std::string why);
  // Points at where `x` got its placement along `axis`.
  DiagnosticBuilder& trace(const ValueRef& x, int axis);
  DiagnosticBuilder& also(Span span, std::string text);
  DiagnosticBuilder& help(std::string text);
  // The help reads "lead: " and the call with the edits made.
  DiagnosticBuilder& remedy(std::string_view lead, std::vector<Edit> edits);
  DiagnosticBuilder& remedy_by_replicating(std::string_view lead, const ValueRef& x, AxisSet axes);
  // For edits outside the call, which the help has to describe.
  DiagnosticBuilder& fix(std::vector<Edit> edits);
  DiagnosticBuilder& or_else(std::string_view text);
  [[noreturn]] void raise();

 private:
  const Builder& builder_;
  Diagnostic diagnostic_;
};

}  // namespace spmdrun
