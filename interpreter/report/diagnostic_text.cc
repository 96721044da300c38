#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <string_view>
#include <tuple>
#include <utility>

#include "interpreter/report/diff.h"
#include "interpreter/report/text.h"

namespace spmdrun {
namespace {

constexpr int kLongestMessage = 2000;
constexpr size_t kMaxDiagnostics = 30;

struct Marker {
  Span span;
  int line = 0;
  std::string_view text;
  bool primary = false;
};

LineExcerpt excerpt_of(const Marker& marker, const Sources& sources) {
  const std::string_view line = sources.line(marker.span.source, marker.line);
  const size_t line_start = line.data() - sources.text(marker.span.source).data();
  return excerpt_around(line, marker.span.begin - line_start,
                        std::max(marker.span.begin, marker.span.end) - line_start);
}

// The carets and their label. A label that does not fit beside the carets goes under them.
std::vector<std::string> underline_lines(const Marker& marker, const LineExcerpt& excerpt, int width) {
  const std::string carets =
      std::string(excerpt.mark_start, ' ').append(excerpt.mark_width, marker.primary ? '^' : '-');
  if (marker.text.empty()) return {carets};
  const std::string label = clipped(marker.text, kLongestMessage);
  if (std::ssize(carets) + 1 + display_width(label) <= width) return {carets + " " + label};
  const int indent = std::min(excerpt.mark_start, std::max(width - display_width(label), width / 4));
  return lines_of(carets + "\n" + wrapped(std::string(indent, ' ') + label, width, indent));
}

std::string snippet(std::vector<Marker> markers, Ink ink, const Sources& sources, const TextStyle& style) {
  if (markers.empty()) return "";
  const Span headline = markers.front().span;
  // The primary marker's file comes first, and each file is in the order of its lines.
  std::ranges::stable_sort(markers, {}, [&](const Marker& marker) {
    return std::tuple(marker.span.source != headline.source, marker.span.source, marker.span.begin);
  });
  size_t digits = 2;
  for (const Marker& marker : markers) digits = std::max(digits, std::to_string(marker.line).size());
  const auto gutter = [&](std::string_view number) {
    return style.paint(Ink::kBlue, fmt::format("{:>{}} |", number, digits));
  };
  const int room = style.width - static_cast<int>(digits) - 3;

  std::string text;
  std::string printed;
  const Marker* previous = nullptr;
  for (const Marker& marker : markers) {
    const bool new_file = previous == nullptr || previous->span.source != marker.span.source;
    if (new_file) {
      const Position at = sources.position(previous == nullptr ? headline : marker.span);
      text += fmt::format("{}{} {}:{}:{}\n{}\n", std::string(digits, ' '),
                          style.paint(Ink::kBlue, previous == nullptr ? "-->" : ":::"),
                          visible(sources.name(marker.span.source)), at.line, at.column, gutter(""));
    } else if (marker.line > previous->line + 1) {
      text += style.paint(Ink::kBlue, "...") + "\n";
    }
    const LineExcerpt excerpt = narrowed(excerpt_of(marker, sources), room);
    if (new_file || marker.line != previous->line || excerpt.text != printed) {
      text +=
          fmt::format("{}{}{}\n", gutter(std::to_string(marker.line)), excerpt.text.empty() ? "" : " ", excerpt.text);
      printed = excerpt.text;
    }
    for (const std::string& line : underline_lines(marker, excerpt, room)) {
      const size_t indent = std::min(line.find_first_not_of(' '), line.size());
      text += fmt::format("{} {}{}\n", gutter(""), line.substr(0, indent),
                          style.paint(marker.primary ? ink : Ink::kBlue, line.substr(indent)));
    }
    previous = &marker;
  }
  return text;
}

std::string trail_text(const std::vector<Label>& trail, const Sources& sources, const TextStyle& style) {
  if (trail.empty()) return "";
  const auto place_of = [&](const Label& entry) -> std::string {
    if (!entry.span.exists()) return "";
    return line_name(entry.span, sources) + ":";
  };
  size_t width = 0;
  for (const Label& entry : trail) width = std::max(width, place_of(entry).size());
  std::string text = style.paint(Ink::kBold, "trail:") + "\n";
  for (const Label& entry : trail) {
    const std::string place = place_of(entry);
    const size_t indent = width == 0 ? 0 : width + 1;
    text += wrapped(fmt::format("  {}{}{}\n", style.paint(Ink::kBlue, place), std::string(indent - place.size(), ' '),
                                clipped(entry.text, kLongestMessage)),
                    style.width, static_cast<int>(2 + indent));
  }
  return text;
}

std::string traceback_text(std::string_view traceback, const TextStyle& style) {
  std::string text;
  for (const std::string& line : lines_of(traceback)) {
    const std::string shown = "  " + clipped(line, kLongestMessage) + "\n";
    // Editors look for a file and its line number on one line.
    text += line.starts_with("  File \"") ? shown : wrapped(shown, style.width, 8);
  }
  return text;
}

// "help: text", with later lines under the start of the text.
std::string labelled(std::string_view label, Ink ink, std::string_view text, const TextStyle& style) {
  return wrapped(fmt::format("{} {}\n", style.paint(ink, label), clipped(text, kLongestMessage)), style.width,
                 static_cast<int>(label.size()) + 1);
}

// Users copy the code of a changed line, so only its comment may be cut short.
std::string fitted_diff_line(const DiffLine& line, int width) {
  if (display_width(line.text) <= width) return line.text;
  if (line.sign == DiffLine::kKept) return clipped(line.text, width);
  const size_t comment = line.text.find(" # ");
  const auto is_quoted = [&](char quote) { return std::ranges::count(line.text.substr(0, comment), quote) % 2 == 1; };
  if (comment == std::string::npos || is_quoted('"') || is_quoted('\'')) return line.text;
  constexpr std::string_view kCutComment = " # ...";
  const std::string code = line.text.substr(0, comment);
  if (display_width(code) + std::ssize(kCutComment) <= width) return clipped(line.text, width);
  return code.substr(0, code.find_last_not_of(' ') + 1).append(kCutComment);
}

std::string fix_text(const Diagnostic& diagnostic, const Sources& sources, const TextStyle& style) {
  const std::vector<DiffLine> lines = fix_diff(diagnostic, sources);
  if (lines.empty()) return "";
  size_t digits = 2;
  for (const DiffLine& line : lines) digits = std::max(digits, std::to_string(line.number).size());
  std::string text =
      wrapped(style.paint(Ink::kCyan, fmt::format("{}:", fix_heading(diagnostic.fix_check))) + "\n", style.width, 4);
  for (const DiffLine& line : lines) {
    const std::string number = fmt::format("{:>{}} ", line.number, digits);
    const std::string rest =
        line.text.empty() ? "" : " " + fitted_diff_line(line, style.width - static_cast<int>(digits) - 3);
    if (line.sign == DiffLine::kGap) {
      text += style.paint(Ink::kBlue, "...");
    } else if (line.sign == DiffLine::kKept) {
      text += style.paint(Ink::kBlue, number + "|") + rest;
    } else {
      text += style.paint(Ink::kBlue, number);
      text += style.paint(line.sign == DiffLine::kAdded ? Ink::kGreen : Ink::kRed, static_cast<char>(line.sign) + rest);
    }
    text += "\n";
  }
  return text;
}

std::string headed(std::string_view head, Ink ink, const Diagnostic& diagnostic, const Sources& sources,
                   const TextStyle& style) {
  std::vector<Marker> markers;
  std::string notes;
  const auto add = [&](Span span, std::string_view label, bool primary) {
    if (span.exists()) {
      markers.push_back({span, sources.line_number(span), label, primary});
    } else if (!label.empty()) {
      notes += labelled("note:", Ink::kBold, label, style);
    }
  };
  add(diagnostic.span, diagnostic.why, true);
  for (const Label& cause : diagnostic.causes) add(cause.span, cause.text, false);

  std::string text =
      wrapped(style.paint(ink, head) + style.paint(Ink::kBold, ": " + clipped(diagnostic.message, kLongestMessage)),
              style.width, 4);
  text += "\n" + snippet(markers, ink, sources, style) + trail_text(diagnostic.trail, sources, style) +
          traceback_text(diagnostic.traceback, style);
  // The notes of a checked fix tell of that check, so they follow it.
  if (diagnostic.fix_check == FixCheck::kNone) text += std::exchange(notes, "");
  if (!diagnostic.help.empty()) text += labelled("help:", Ink::kCyan, diagnostic.help, style);
  return text + fix_text(diagnostic, sources, style) + notes;
}

}  // namespace

std::string diagnostic_text(const Diagnostic& diagnostic, const Sources& sources, const TextStyle& style) {
  const bool error = diagnostic.severity == Diagnostic::kError;
  return headed(fmt::format("{}[{}]", error ? "error" : "warning", name_of(diagnostic.code)),
                error ? Ink::kRed : Ink::kYellow, diagnostic, sources, style);
}

std::string diagnostics_text(const std::vector<Diagnostic>& diagnostics, const Sources& sources,
                             const TextStyle& style) {
  std::set<ErrorCode> seen;
  std::string text;
  for (size_t i = 0; i < std::min(diagnostics.size(), kMaxDiagnostics); ++i) {
    text += diagnostic_text(diagnostics[i], sources, style);
    if (style.has_example != nullptr && seen.insert(diagnostics[i].code).second &&
        style.has_example(diagnostics[i].code)) {
      text += wrapped(style.paint(Ink::kFaint, "more: spmdrun explain " + name_of(diagnostics[i].code)) + "\n",
                      style.width, 6);
    }
    text += "\n";
  }
  return text + and_more(diagnostics.size(), kMaxDiagnostics, ", which --json lists\n\n");
}

std::string cause_text(const Report& report, const TextStyle& style) {
  const std::optional<Cause>& cause = report.cause;
  const Diagnostic* error = report.first_error();
  if (!cause || (error != nullptr && error->span == cause->span)) return "";
  return headed("cause", Ink::kRed, {.message = cause->message, .span = cause->span}, report.sources, style) + "\n";
}

}  // namespace spmdrun
