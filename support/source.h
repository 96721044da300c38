#pragma once

#include <compare>
#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <utility>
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

// The texts that spans point into, as UTF-8 with "\n" line ends. The program is source 0, and the files that it
// imports follow it.
class Sources {
 public:
  int add(std::string name, std::string text);
  int add_import(std::string path, std::string text) { return last_import_ = add(std::move(path), std::move(text)); }

  // 0 if there is none.
  int last_import() const { return last_import_; }
  // In the program or a file that it imports, as opposed to the built-in library or the value of an option.
  bool is_user_code(Span span) const { return span.exists() && span.source <= last_import_; }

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
  int last_import_ = 0;
};

}  // namespace spmdrun
