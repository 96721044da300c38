#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "interpreter/report/json_writer.h"
#include "support/source.h"

namespace spmdrun::page {

// The parts of the sources that the page points to and shows. All text is visible(), and columns count its characters.
class Excerpts {
 public:
  explicit Excerpts(const Sources& sources) : sources_(sources) {}

  // An index into places(), or -1 for a span that points nowhere.
  int place_of(Span span);
  // `Place`s of web/data.js.
  const Json& places() const { return places_; }
  // The program's lines by number, or as many as there is room for: first those around the places, in their order.
  std::map<int, std::string> program_lines() const;

 private:
  Json position_of(int source, uint32_t offset) const;

  const Sources& sources_;
  std::map<Span, int> known_;
  Json places_ = Json::array();
  std::vector<int> lines_;  // where the places in the program begin
};

}  // namespace spmdrun::page
