// The parts of the public header that link the CUDA back end and the report writers.
#include "interpreter/api/spmdrun.h"

#include "interpreter/api/local_executor.h"
#include "interpreter/report/formats.h"
#include "interpreter/report/text.h"

namespace spmdrun {

std::shared_ptr<Executor> local_executor(const std::string& backend) {
  return std::make_shared<LocalExecutor>(backend);
}

std::string to_text(const Report& report) { return report_text(report).all(); }
std::string to_json(const Report& report) { return report_json(report); }

}  // namespace spmdrun
