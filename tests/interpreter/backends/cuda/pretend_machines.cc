#include <doctest/doctest.h>

#include "tests/interpreter/backends/cuda/machines.h"
#include "tests/interpreter/backends/cuda/stand_in/stand_in.h"

namespace spmdrun {

void on_each_machine(std::initializer_list<int> pretend_gpus, const std::function<void()>& test) {
  for (const int gpus : pretend_gpus) {
    CAPTURE(gpus);
    stand_in::reset({.devices = gpus});
    test();
    for (const std::string& violation : stand_in::take_violations()) FAIL_CHECK(violation);
    CHECK(stand_in::live_objects() == 0);
  }
}

}  // namespace spmdrun
