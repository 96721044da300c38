#include "interpreter/fix/wording.h"

#include <fmt/format.h>

#include <algorithm>
#include <string_view>
#include <utility>
#include <vector>

#include "interpreter/fix/smaller.h"
#include "interpreter/report/plain_text.h"

namespace spmdrun::fix {
namespace {

std::string mesh_text(const Mesh& mesh) {
  if (mesh.axis_count() == 1) return std::to_string(mesh.ranks());
  std::vector<std::string> axes;
  for (const MeshAxis& axis : mesh.axes()) axes.push_back(fmt::format("{}: {}", axis.name, axis.size));
  return fmt::format("{{{}}}", fmt::join(axes, ", "));
}

std::string note_on(const Subject& subject, const Proof& proof, const std::string& smaller_params) {
  const char* unit = proof.meshes[0].axis_count() == 1 ? " ranks" : "";
  std::vector<std::string> meshes;
  meshes.reserve(proof.meshes.size());
  std::vector<Mesh> checked = proof.meshes;
  std::ranges::stable_sort(checked, {}, &Mesh::ranks);
  for (const Mesh& mesh : checked) meshes.push_back(mesh_text(mesh));
  const std::string where = join_words(meshes, "and") + unit;
  std::string note = fmt::format("this fix was checked: the edited program verifies on {}", where);
  if (proof.seeds.size() > 1) note += ", and with another seed";
  if (!smaller_params.empty()) {
    note += fmt::format(". That check used the smaller params {}. With the original params, the edited program {}",
                        smaller_params, can_run_real_shapes(subject) ? "verifies too" : "was only compiled");
  }
  if (proof.fails_on) {
    note += fmt::format(". The edited program does not verify on {}{}, {}", mesh_text(*proof.fails_on), unit,
                        proof.fails_for_uneven_blocks ? "where the shards differ in size"
                                                      : "perhaps because a size is written as a literal");
  }
  return note;
}

std::string note_on_traffic(const Subject& subject, const ProvenFix& fix) {
  const std::string& text = subject.sources.text(0);
  const auto before = static_cast<double>(subject.check(text, subject.overrides).total_bytes());
  const auto after = static_cast<double>(subject.check(apply_edits(text, fix.edits), subject.overrides).total_bytes());
  if (after <= 2 * before) return "";
  return fmt::format(". The fix raises the traffic from {} to {}", bytes_text(before), bytes_text(after));
}

bool are_on_one_line(const Sources& sources, Span a, Span b) {
  return a.exists() && a.source == b.source && sources.line_number(a) == sources.line_number(b);
}

// A move edits two places, and the one that the verifier blames is then as good as the other.
bool is_at_another_edit(const Sources& sources, const ProvenFix& fix, Span blamed) {
  const auto is_on_its_line = [&](Span span) { return are_on_one_line(sources, span, blamed); };
  const auto changes_it = [&](const Edit& edit) { return !edit.text.starts_with('\n') && is_on_its_line(edit.span); };
  return fix.edits.size() > 1 && !is_on_its_line(fix.place) && std::ranges::any_of(fix.edits, changes_it);
}

void move_error(const Sources& sources, const ProvenFix& fix, Diagnostic& error) {
  const Span old = error.span;
  if (!are_on_one_line(sources, old, fix.place)) {
    // Those were the calls and iterations around the old place.
    std::erase_if(error.causes, [](const Label& label) { return label.kind == Label::kCallStack; });
    // Only a message with a trail is written to stand anywhere.
    if (old.source == 0 && error.trail.empty())
      error.message = fmt::format("on line {}, {}", sources.line_number(old), error.message);
    const auto is_on_its_line = [&](const Label& label) { return are_on_one_line(sources, label.span, old); };
    if (old.exists() && std::ranges::none_of(error.trail, is_on_its_line))
      error.causes.insert(error.causes.begin(), {old, error.why.empty() ? "the difference shows here" : error.why});
  } else if (!error.why.empty()) {
    error.causes.push_back({{}, error.why});
  }
  error.span = fix.place;
  error.why = fix.fault;
}

}  // namespace

void state_fix(const Subject& subject, const ProvenFix& fix, const std::string& smaller_params, Findings& findings) {
  Diagnostic& error = findings.diagnostics.front();
  // Beside a trail, the other places that it names are only suspects.
  std::erase_if(error.causes, [&](const Label& label) {
    return !error.trail.empty() && label.kind == Label::kNote && label.span.exists();
  });
  const auto is_blamed_as_varying = [&](const InputSource& input) {
    return input.span == error.span && input.layout.axes_where(Placement::kVarying) != 0;
  };
  // An edit of the program may only make up for a mistake in a library, which the search cannot edit.
  const bool is_imported = error.span.source > 0 && subject.sources.is_user_code(error.span);
  if (is_imported) {
    error.causes.push_back(
        {{},
         fmt::format("spmdrun never edits an imported file. If the mistake is in {}, fix it there instead{}",
                     subject.sources.name(error.span.source), error.help.empty() ? "" : ": " + error.help)});
  }
  const bool stays = is_imported || std::ranges::any_of(subject.program.inputs, is_blamed_as_varying) ||
                     is_at_another_edit(subject.sources, fix, error.span);
  const Span blamed = error.span;
  if (!stays) move_error(subject.sources, fix, error);
  error.fix = fix.edits;
  error.fix_check = FixCheck::kVerifies;
  error.help = fix.advice;
  if (is_imported)
    error.help.insert(0, fmt::format("on line {} of the program, ", subject.sources.line_number(fix.place)));
  error.causes.push_back({{}, note_on(subject, fix.proof, smaller_params) + note_on_traffic(subject, fix)});
  if (!fix.if_literal_stays.empty()) {
    error.causes.push_back(
        {{},
         "that fix keeps the ranks' result and changes the single-device result. If the number is unrelated to the "
         "number of ranks, use this edit instead, which was also checked and keeps the single-device result: " +
             fix.if_literal_stays});
  }
  // Another step may be in other loops.
  const bool keeps_iterations = findings.cause && are_on_one_line(subject.sources, blamed, error.span);
  findings.cause = {error.span, error.message, keeps_iterations ? findings.cause->iterations : std::vector<int64_t>()};
  // The edit fixes the other errors too, so their own advice could only mislead.
  for (size_t i = 1; i < findings.diagnostics.size(); ++i)
    findings.diagnostics[i].help = "the fix for the first error fixes this one too";
}

}  // namespace spmdrun::fix
