// Says where each rank is stuck, and for whom it waits, once a Matcher can pair up no more calls.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "placement/matcher.h"
#include "support/diagnostic.h"

namespace spmdrun {

// Ranks that can go no further.
struct StuckRanks {
  RankSet ranks;
  int call = -1;  // the matcher's call that they wait for; none if they have ended
  Span span;      // of the wait, or of the last thing that they did
};

struct CallSite {
  std::string name;
  std::string group;  // such as " over tp"
  Span span;
};

struct HangWording {
  std::function<CallSite(int call)> site_of;
  std::string_view end;  // finishes "rank 1 makes no call"
};

struct Hang {
  enum Kind : uint8_t {
    kNeverCalled,  // in these three, some ranks have ended without making their call
    kNeverReceived,
    kNeverSent,
    kOwnPeer,  // the rest are cycles
    kAllSend,
    kAllReceive,
    kSomeMessages,
    kOnlyCollectives,
  };
  Kind kind = kNeverCalled;
  Diagnostic diagnostic;  // without a remedy, since that depends on the language
  int call = 0;           // that the error stands at
  int rank = 0;           // that makes it
  int absent = 0;         // the first rank that never makes its own
};

// Some call has no match, and none is matched for only some of the ranks that wait for it.
Hang describe_hang(const Mesh& mesh, const Matcher& matcher, std::vector<StuckRanks> stuck, const HangWording& wording);

}  // namespace spmdrun
