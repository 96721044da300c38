// Which back end runs, and `spmdrun devices`.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "interpreter/backends/cuda/cuda_backend.h"
#include "interpreter/runtime/backend.h"

namespace spmdrun {

struct BackendChoice {
  std::string name;  // "cpu" or "cuda"
  std::string note;  // why `auto` leaves GPUs unused, if it does
};

// For "cpu", "cuda" or "auto", by the GPUs and libraries that are here.
BackendChoice choose_backend(const std::string& asked, bool needs_nccl);

// Opens the back ends of a process that runs all the ranks.
class LocalBackends {
 public:
  explicit LocalBackends(std::string asked) : asked_(std::move(asked)) {}

  // The first call makes it, and `auto` tries a GPU out for that. Opening a back end may add a note.
  const BackendChoice& choice();
  // `runs` at once share the cores. With CUDA there must be only one.
  std::unique_ptr<Backend> open(const Mesh& mesh, int runs);
  // Empty until a choice has been made.
  std::string note() const { return choice_ ? choice_->note : ""; }
  void close() { cuda_.close(); }

 private:
  std::string asked_;
  std::optional<BackendChoice> choice_;
  std::optional<bool> gpus_are_usable_together_;
  CudaContext cuda_;
};

// Those that this process may run on.
int usable_cores();

std::string devices_text();

}  // namespace spmdrun
