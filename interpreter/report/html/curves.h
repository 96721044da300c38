#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "interpreter/report/html/page_model.h"
#include "interpreter/verify/plain/cursor.h"
#include "ops/ir/host_tensor.h"

namespace spmdrun::page {

// Follows scalars through their repeats, in bounded memory.
class CurveLog {
 public:
  // Without `names`, it chooses float scalars that the program's own steps bind often enough.
  CurveLog(const Graph& graph, const std::vector<std::string>& names);

  bool follows(int probe) const { return series_of_.contains(probe); }
  // `cursor` is at a mark that it follows.
  void add(const plain::Cursor& cursor, const Pieces& pieces, std::optional<double> reference);
  std::vector<Curve> finish();

 private:
  struct Series {
    Curve curve;
    int64_t bindings = 0;
    int64_t stride = 1;
  };

  const Graph& graph_;
  std::map<int, size_t> series_of_;
  std::vector<Series> series_;
};

}  // namespace spmdrun::page
