// Files that are written whole or not at all.
#pragma once

#include <string>
#include <string_view>

namespace spmdrun {

// Also through links, and for two names of a file that does not exist yet.
bool is_same_file(const std::string& a, const std::string& b);

// Throws a Refusal, in the words of `option`, unless write_whole() should succeed. It leaves nothing behind.
void require_writable(const std::string& path, std::string_view option);

// Replaces the file in one step, or throws a Failure and leaves it as it was. A device or a pipe is just written to.
// One thread at a time may call it.
void write_whole(const std::string& path, std::string_view bytes);

// Gives errno, or 0.
int write_all(int descriptor, std::string_view bytes);

// Removes what write_whole() has begun. A signal handler may call it.
void abandon_unfinished_file();

}  // namespace spmdrun
