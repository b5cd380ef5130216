#pragma once

#pragma GCC visibility push(hidden)
namespace ruda::common {

/// In a kernel, before it touches global memory: lets it start while the previous launch ends, and the next likewise.
void follow_previous_launch();

}  // namespace ruda::common
#pragma GCC visibility pop
