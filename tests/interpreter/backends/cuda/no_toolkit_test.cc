#include <doctest/doctest.h>

#include "interpreter/backends/cuda/cuda_backend.h"
#include "support/diagnostic.h"

namespace spmdrun {

TEST_CASE("a build without the toolkit says so when it is asked for a GPU") {
  CHECK(usable_gpu_count() == 0);
  CHECK_THROWS_WITH_AS(CudaContext().open(Mesh({{"world", 2}})),
                       "the cuda back end cannot run: this spmdrun was built without the CUDA Toolkit", Failure);
}

}  // namespace spmdrun
