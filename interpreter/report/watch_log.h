// What --watch keeps and prints. Neither grows with the length of a run.
#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "interpreter/report/downsampler.h"
#include "interpreter/report/plain_text.h"
#include "interpreter/report/report.h"

namespace spmdrun {

class WatchLog {
 public:
  static constexpr size_t kMaxSamples = 1024;

  void add(const WatchEvent& event);
  // Call it once, at the end. The names are in the order in which they were first bound.
  std::vector<Watched> finish();

 private:
  struct Series {
    Watched watched;
    Downsampler<WatchSample> samples;
  };
  std::vector<Series> series_;
  std::unordered_map<std::string, size_t> places_;  // in `series_`, by name
};

std::string watched_text(const std::vector<Watched>& watched, const Sources& sources, const TextStyle& style);

}  // namespace spmdrun
