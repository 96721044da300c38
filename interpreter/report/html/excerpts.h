#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "support/source.h"

namespace spmdrun::page {

// The parts of the sources that the page points to and shows. All text is visible(), and columns count its characters.
class Excerpts {
 public:
  struct Place {
    int source = 0;
    Position begin;
    Position end;
    std::string text;
  };
  using Lines = std::map<int, std::string>;  // by number

  explicit Excerpts(const Sources& sources) : sources_(sources) {}

  // An index into places(), or -1 for a span that points nowhere.
  int place_of(Span span);
  const std::vector<Place>& places() const { return places_; }
  // The program, or as much as there is room for: first the lines around the places, in their order.
  Lines program_lines() const;

 private:
  Position position_of(int source, uint32_t offset) const;

  const Sources& sources_;
  std::map<Span, int> known_;
  std::vector<Place> places_;
};

}  // namespace spmdrun::page
