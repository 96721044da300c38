// Any bytes give a tree whose spans and sites are sound, or a refusal that points into the text and has a remedy.
#include <cstdint>
#include <string_view>
#include <vector>

#include "interpreter/frontend/syntax/parse.h"
#include "interpreter/frontend/syntax/text.h"
#include "support/diagnostic.h"
#include "tools/fuzz/require.h"

namespace spmdrun::syntax {
namespace {

void check_span(const Sources& sources, Span span) {
  require(span.exists() && span.begin <= span.end && span.end <= sources.text(0).size(), "a span is within the text");
}

void check_word(const Sources& sources, std::string_view word, Span span) {
  check_span(sources, span);
  const std::string_view written = sources.text(span);
  require(written == word || written.find('\\') != std::string_view::npos, "a name's span holds that name");
}

void check_expression(const Sources& sources, const Expr& expr, int& last_site) {
  if (expr.kind == Expr::kOmitted) return;
  for (const Expr& item : expr.items) check_expression(sources, item, last_site);
  require(expr.site > last_site, "sites rise");
  last_site = expr.site;
  check_span(sources, expr.span);
  if (expr.kind == Expr::kName) check_word(sources, expr.text, expr.span);
}

void check_steps(const Sources& sources, const std::vector<Step>& steps, int& last_site) {
  for (const Step& step : steps) {
    check_span(sources, step.span);
    for (const Word& name : step.names) check_word(sources, name.text, name.span);
    for (const Expr& value : step.values) check_expression(sources, value, last_site);
    require(step.site > last_site, "sites rise");
    last_site = step.site;
    check_steps(sources, step.body, last_site);
    check_steps(sources, step.otherwise, last_site);
  }
}

void check_program(const Sources& sources, const Program& program) {
  require(!program.mesh.empty(), "there is a mesh");
  int last_site = 0;
  for (const Definition& param : program.params) check_expression(sources, param.value, last_site);
  for (const Input& input : program.inputs) {
    check_word(sources, input.name.text, input.name.span);
    require(input.shape || input.data || input.file || input.pieces || !input.fields.empty(), "an input has a source");
    require(!input.data || element_count(input.data->shape) == static_cast<int64_t>(input.data->values.size()),
            "data fills its shape");
  }
  for (const Function& function : program.functions) check_steps(sources, function.body, last_site);
  check_steps(sources, program.steps, last_site);
}

void read_program(std::string_view bytes) {
  Sources sources;
  sources.add("fuzz.yaml", normalize_text(bytes));
  try {
    check_program(sources, parse_program(sources, 0));
  } catch (const Refusal& refusal) {
    for (const Diagnostic& error : refusal.diagnostics) {
      check_span(sources, error.span);
      for (const Label& cause : error.causes) check_span(sources, cause.span);
      for (const Edit& edit : error.fix) check_span(sources, edit.span);
      require(!error.message.empty() && !error.help.empty(), "an error has a cause and a remedy");
    }
  }
}

}  // namespace
}  // namespace spmdrun::syntax

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  spmdrun::syntax::read_program({reinterpret_cast<const char*>(data), size});
  return 0;
}
