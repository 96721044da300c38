// Records scalars over the iterations of their repeats, in bounded memory.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "interpreter/report/downsampler.h"
#include "interpreter/report/html/page_model.h"
#include "interpreter/verify/inspect.h"
#include "ops/ir/cursor.h"

namespace spmdrun::page {

// Whether the ranks' local tensors make one whole value.
inline bool has_whole(const Layout& layout) {
  return layout.axes_where(Placement::kVarying) == 0 && layout.ranks.is_all();
}

class CurveLog {
 public:
  // Without `names`, it chooses float scalars that the program's own steps assign often enough, but no running total.
  CurveLog(const CheckedProgram& program, const std::vector<std::string>& names);

  bool empty() const { return series_.empty(); }
  bool follows(int probe) const { return series_of_.contains(probe); }

  // `cursor` is at a probe that it follows. An iteration's last binding stands for it.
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
