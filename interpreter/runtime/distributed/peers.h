#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "support/source.h"

namespace spmdrun {

// What the back end of one rank knows of the processes that run the others.
class Peers {
 public:
  virtual ~Peers() = default;

  virtual int rank() const = 0;
  // Among the ranks of this host.
  virtual int local_rank() const = 0;
  virtual const std::string& host(int rank) const = 0;

  // Every process calls it, and gets what each gave, by rank.
  virtual std::vector<std::string> all_gather(const std::string& own) = 0;
  // Where this rank is, for the message about a job that runs out of time.
  virtual void publish(uint64_t position, Span step) = 0;
  // Throws if there is no use in waiting any longer: another process has failed, or is lost.
  virtual void check() = 0;
};

}  // namespace spmdrun
