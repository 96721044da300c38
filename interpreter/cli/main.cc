#include "interpreter/cli/command_line.h"

int main(int argc, char** argv) { return spmdrun::run_command_line(argc, argv); }
