#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "interpreter/report/downsampler.h"
#include "interpreter/report/html/page_model.h"
#include "ops/ir/cursor.h"
#include "ops/ir/host_tensor.h"

namespace spmdrun::page {

// Records scalars over the iterations of their repeats, in bounded memory.
class CurveLog {
 public:
  // Without `names`, it chooses float scalars that the program's own steps bind often enough.
  CurveLog(const Graph& graph, const std::vector<std::string>& names);

  bool empty() const { return series_.empty(); }
  bool follows(int probe) const { return series_of_.contains(probe); }
  // `cursor` is at a probe that it follows.
  void add(const Cursor& cursor, const Pieces& pieces, std::optional<double> reference);
  std::vector<Curve> finish();

 private:
  struct Series {
    Curve curve;
    int64_t bindings = 0;
    Downsampler<Curve::Point> points;
  };

  const Graph& graph_;
  std::map<int, size_t> series_of_;
  std::vector<Series> series_;
};

}  // namespace spmdrun::page
