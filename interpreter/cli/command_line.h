#pragma once

namespace spmdrun {

// The whole `spmdrun` command. Returns its exit status.
int run_command_line(int argc, char** argv);

}  // namespace spmdrun
