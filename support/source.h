#pragma once

#include <compare>
#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <vector>

namespace spmdrun {

// A stretch of a source's text, in bytes. The default span points nowhere.
struct Span {
  int source = -1;
  uint32_t begin = 0;
  uint32_t end = 0;

  bool exists() const { return source >= 0; }
  bool contains(Span inner) const {
    return exists() && source == inner.source && begin <= inner.begin && inner.end <= end;
  }
  auto operator<=>(const Span&) const = default;
};

// Counts from 1; columns count characters. Both are 0 for a span that points nowhere.
struct Position {
  int line = 0;
  int column = 0;
};

// The texts that spans point into, as UTF-8 with "\n" line ends. The program is source 0.
class Sources {
 public:
  int add(std::string name, std::string text);

  const std::string& name(int source) const { return files_[source].name; }
  const std::string& text(int source) const { return files_[source].text; }
  std::string_view text(Span span) const;
  // Without its line end.
  std::string_view line(int source, int number) const;
  Position position(Span span) const;
  // The position's line, at a cost that does not grow with the length of that line.
  int line_number(Span span) const;

 private:
  struct File {
    std::string name;
    std::string text;
    std::vector<uint32_t> line_starts;
  };
  std::deque<File> files_;
};

}  // namespace spmdrun
