// Turns the recorder's places into spans, and reads each Python file when one is first needed.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "interpreter/script/recording.h"
#include "support/diagnostic.h"

namespace spmdrun::script {

class SourceMap {
 public:
  // The script becomes source 0. Throws a Refusal if it cannot be read.
  SourceMap(const std::string& script, Sources& sources);

  // Of the innermost frame whose file can be read.
  Span span(const ProcessRecording& process, int site);
  // The frames around that one.
  std::vector<Label> callers(const ProcessRecording& process, int site);
  const Sources& sources() const { return sources_; }

 private:
  Span span(const Frame& frame);

  Sources& sources_;
  std::map<std::string, int> known_;  // by absolute path; kNone if it cannot be read
};

}  // namespace spmdrun::script
