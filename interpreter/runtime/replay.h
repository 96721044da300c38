// Running a program again to look at its intermediate values. A first run keeps none of them, so that it stays fast.
#pragma once

#include <algorithm>
#include <functional>
#include <memory>
#include <vector>

#include "ops/ir/cursor.h"
#include "ops/ir/host_tensor.h"

namespace spmdrun {

// A run that pauses at chosen instructions. On a deterministic back end it has the same bits as the first run.
class Replay {
 public:
  virtual ~Replay() = default;

  // Runs on to the next execution of a probed instruction, which the caller knows to be `instruction`. Returns its
  // results, or the operand of a Probe or an If. A number comes as a tensor without dimensions.
  virtual std::vector<Pieces> next(int instruction) = 0;
};

// `probed` has an entry for each instruction of the graph. For and Yield cannot be probed.
using StartReplay = std::function<std::unique_ptr<Replay>(const std::vector<bool>& probed)>;

class ReplayObserver {
 public:
  virtual ~ReplayObserver() = default;

  // Asked once for each instruction, before the replay starts.
  virtual bool wants(int instruction) const = 0;
  // Called after each execution of a wanted instruction, with what Replay::next() gave. `cursor` is at the instruction.
  virtual void observe(const Cursor& cursor, std::vector<Pieces> values) = 0;
  // True ends the replay early.
  virtual bool has_seen_enough() const { return false; }
};

// Replays `graph` for `observer`. Nothing runs if it wants no instruction.
inline void observe_replay(const Graph& graph, const StartReplay& start, ReplayObserver& observer) {
  std::vector<bool> probed(graph.size());
  for (int at = 0; at < graph.size(); ++at) probed[at] = observer.wants(at);
  if (std::find(probed.begin(), probed.end(), true) == probed.end()) return;
  // The replay is asked which branches it takes, since it need not have the first run's bits.
  for (const Region& region : graph.regions) {
    if (region.is_branch) probed[region.begin] = true;
  }
  const std::unique_ptr<Replay> replay = start(probed);
  for (Cursor cursor(graph); !cursor.done() && !observer.has_seen_enough();) {
    const int at = cursor.at();
    if (std::holds_alternative<op::If>(graph.instructions[at].op)) {
      cursor.advance(replay->next(at).at(0).at(0).value().bytes.at(0) != std::byte{0});
      continue;
    }
    if (probed[at]) observer.observe(cursor, replay->next(at));
    cursor.advance();
  }
}

}  // namespace spmdrun
