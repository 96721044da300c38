// Until its users have moved.
#include "interpreter/backends/mpi/mpi_backend.h"
