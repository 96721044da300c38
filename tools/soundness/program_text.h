// Just enough of a program's syntax to change it. The trials do not use the front end, which they test.
#pragma once

#include <cstddef>
#include <string>
#include <utility>
#include <vector>

#include "tools/soundness/generator.h"

namespace spmdrun::soundness {

// A line of `steps` or `functions`, without its comment.
struct StepLine {
  int number = 0;
  size_t start = 0;
  std::string text;
  bool is_per_rank = false;
};

std::vector<StepLine> step_lines_of(const std::string& text);

// A call that lies within one line.
struct CallText {
  size_t begin = 0;  // in the line
  size_t end = 0;
  std::string name;
  std::vector<std::string> operands;
  std::vector<std::pair<std::string, std::string>> options;

  bool is_collective() const;
  std::string option(const std::string& key) const;
  // An empty value drops the option.
  CallText with(const std::string& key, const std::string& value) const;
  std::string text() const;
};

// From left to right.
std::vector<CallText> calls_in(const StepLine& line);

// A text that takes the place of another.
struct Variant {
  std::string kind;
  std::string change;
  std::string text;
};

// The program `text`, with the variant in the place of the line's columns from `begin` to `end`.
Mutant mutated(const std::string& text, const StepLine& line, size_t begin, size_t end, const Variant& variant);

}  // namespace spmdrun::soundness
