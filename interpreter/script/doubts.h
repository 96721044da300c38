// The reasons for which a script's check is inconclusive. docs/scripts.md lists them.
#pragma once

#include <optional>

#include "interpreter/script/dataflow.h"
#include "interpreter/verify/cause/trail.h"

namespace spmdrun::script {

// A value that differs from one device's, and what the search for its cause found.
struct Mismatch {
  const Compared& compared;
  int node = kNone;
  cause::Recording recording;
  std::optional<cause::Trail> trail;
};

// Why the difference may come from how the ranks' inputs were joined, and not from the script.
std::optional<Diagnostic> doubt_about_mismatch(const Dataflow& dataflow, const Mismatch& mismatch, SourceMap& sources);

// Why the two runs could not be compared in full.
std::optional<Diagnostic> doubt_about_pairing(const Runs& runs, const Pairing& pairing, SourceMap& sources);

// Why values that all agree show too little.
std::optional<Diagnostic> doubt_about_agreement(const Dataflow& dataflow, const std::vector<Compared>& compared,
                                                SourceMap& sources);

// What a script that is verified may still hide.
std::vector<Diagnostic> warnings_of_agreement(const Runs& runs, const std::vector<Compared>& compared,
                                              SourceMap& sources);

// For ranks that all do the same work along these axes.
Diagnostic equal_data(const Dataflow& dataflow, AxisSet axes, SourceMap& sources);

}  // namespace spmdrun::script
