// Partition refinement: all ranks start in one class, which each thing in the graph that a plan depends on may split.
#include <map>
#include <set>
#include <unordered_map>
#include <utility>

#include "interpreter/compiler/graph_analysis.h"
#include "interpreter/compiler/table_ids.h"

namespace spmdrun {
namespace {

class Classifier {
 public:
  explicit Classifier(const Mesh& mesh) : mesh_(mesh), class_of_rank_(mesh.ranks()) {}

  std::vector<int> take() { return std::move(class_of_rank_); }

  void split_by_holding(const Holders& holders) {
    if (seen_holders_.insert(holders).second) split([&](int rank) { return is_among(holders, mesh_, rank) ? 1 : 0; });
  }

  // By what the rank's whole group over `axes` has of `size`.
  void split_by_size(const Extent& size, AxisSet axes) {
    const AxisSet within = size.axes() & axes;
    const AxisSet between = size.axes() & ~axes;
    if (between == 0 || !seen_sizes_.emplace(tables_.id(size), within).second) return;
    std::map<std::vector<int64_t>, int> rows;
    const auto row_ids = PerRank<int>::tabulate(mesh_, between, [&](int rank) {
      std::vector<int64_t> row;
      for (const int member : mesh_.group(rank, within)) row.push_back(size.at(member));
      return rows.try_emplace(std::move(row), static_cast<int>(rows.size())).first->second;
    });
    split([&](int rank) { return row_ids.at(rank); });
  }

  void split_by_route(const op::Collective& collective, const Layout& operand, const Layout& result) {
    const AxisSet axes = crossed_axes(collective, operand);
    if (axes != collective.axes) split_by_holding(holders_of(result, ~axes));
    if (!splits_operand(collective.kind) && !joins_result(collective.kind)) return;
    for (const Layout* layout : {&operand, &result}) {
      for (const Dim& dim : layout->dims) {
        for (const Cut& cut : dim.cuts) split_by_size(cut.size, axes);
      }
    }
    if (is_nested(mesh_, operand, result, axes)) return;
    split_by_index(operand.axes_where(Placement::kSharded) | result.axes_where(Placement::kSharded));
  }

 private:
  void split_by_index(AxisSet axes) {
    if ((axes & ~seen_axes_) != 0) split([&](int rank) { return mesh_.index_in_group(rank, axes); });
    seen_axes_ |= axes;
  }

  template <class Feature>
  void split(const Feature& feature) {
    if (class_of_rank_.back() == mesh_.ranks() - 1) return;  // each rank has a class of its own
    std::unordered_map<int64_t, int> ids;
    for (int rank = 0; rank < mesh_.ranks(); ++rank) {
      const int64_t key = int64_t{class_of_rank_[rank]} * (int64_t{mesh_.ranks()} + 1) + feature(rank);
      class_of_rank_[rank] = ids.try_emplace(key, static_cast<int>(ids.size())).first->second;
    }
  }

  const Mesh& mesh_;
  std::vector<int> class_of_rank_;
  TableIds tables_;
  std::set<Holders> seen_holders_;
  std::set<std::pair<int, AxisSet>> seen_sizes_;
  AxisSet seen_axes_ = 0;
};

}  // namespace

std::vector<int> classify_ranks(const GraphAnalysis& analysis) {
  const Graph& graph = analysis.graph;
  Classifier classifier(graph.mesh);
  for (const RankSet& holders : analysis.holder_sets) classifier.split_by_size(holders.table(), 0);
  for (const Value& value : graph.values) {
    for (const Dim& dim : value.type->layout.dims) classifier.split_by_size(dim.local(), 0);
  }
  for (const Instruction& instruction : graph.instructions) {
    if (const auto* mask = std::get_if<op::MaskToRank>(&instruction.op)) {
      Holders kept_on(graph.mesh.axis_count(), kEveryIndex);
      kept_on[mask->axis] = mask->index;
      classifier.split_by_holding(kept_on);
    } else if (const auto* select = std::get_if<op::SelectByRank>(&instruction.op)) {
      classifier.split_by_size(select->operand, 0);
    } else if (const auto* wait = std::get_if<op::Wait>(&instruction.op)) {
      classifier.split_by_size(wait->ranks.table(), 0);
    } else if (const auto* collective = std::get_if<op::Collective>(&instruction.op)) {
      for (size_t i = 0; i < instruction.operands.size(); ++i) {
        classifier.split_by_route(*collective, graph.layout(instruction.operands[i]),
                                  graph.layout(instruction.results[i]));
      }
    }
  }
  return classifier.take();
}

}  // namespace spmdrun
