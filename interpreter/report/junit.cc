#include "interpreter/report/junit.h"

#include <fmt/core.h>

#include <string_view>

#include "interpreter/report/log_commands.h"
#include "interpreter/report/plain_text.h"

namespace spmdrun {
namespace {

// Of text that is already visible.
std::string xml(std::string_view text) {
  return escape_inline_commands(replaced(text, {{'&', "&amp;"}, {'<', "&lt;"}, {'>', "&gt;"}, {'"', "&quot;"}}),
                                "&#91;");
}

}  // namespace

std::string junit_document(const std::vector<JunitCase>& cases) {
  std::string body;
  int failures = 0;
  int errors = 0;
  double seconds = 0;
  for (const JunitCase& each : cases) {
    seconds += each.seconds;
    body += fmt::format(R"(    <testcase classname="spmdrun" name="{}" file="{}" time="{:.6f}")",
                        xml(visible(each.name)), xml(visible(each.file)), each.seconds);
    if (!each.failure) {
      body += "/>\n";
      continue;
    }
    const JunitFailure& failure = *each.failure;
    ++(failure.is_error ? errors : failures);
    body += fmt::format(">\n      <{0} type=\"{1}\" message=\"{2}\">{3}</{0}>\n    </testcase>\n",
                        failure.is_error ? "error" : "failure", failure.type, xml(visible(failure.message)),
                        xml(text_for_logs(failure.text)));
  }
  const std::string totals = fmt::format(R"(name="spmdrun" tests="{}" failures="{}" errors="{}" time="{:.6f}")",
                                         cases.size(), failures, errors, seconds);
  return fmt::format(
      "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites {0}>\n  <testsuite {0}>\n{1}  "
      "</testsuite>\n</testsuites>\n",
      totals, body);
}

}  // namespace spmdrun
