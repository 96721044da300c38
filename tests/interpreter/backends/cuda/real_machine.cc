#include "tests/interpreter/backends/cuda/machines.h"

namespace spmdrun {

void on_each_machine(std::initializer_list<int> /*pretend_gpus*/, const std::function<void()>& test) { test(); }

}  // namespace spmdrun
