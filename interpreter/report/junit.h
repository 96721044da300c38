// JUnit XML, as CI systems read it.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace spmdrun {

struct JunitFailure {
  bool is_error = false;  // the machine's fault, and not the test's
  std::string type;
  std::string message;
  std::string text;  // lines that are already visible
};

struct JunitCase {
  std::string name;
  std::string file;
  double seconds = 0;
  std::optional<JunitFailure> failure;
};

std::string junit_document(const std::vector<JunitCase>& cases);

}  // namespace spmdrun
