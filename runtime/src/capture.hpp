#pragma once

#include <functional>
#include <mutex>
#include <vector>

#include <ruda/runtime/buffer.hpp>

#include "profile/trace_file.hpp"
#include "program_state.hpp"

namespace ruda::detail {

/// The work that a capture has collected, and all that it needs in order to run. The driver sees the work only when it
/// is complete, so nothing that happens during a capture, be it an allocation or an error, can spoil a stream.
struct Capture {
  /// What it takes to submit a command by itself.
  struct Step {
    profile::Work work;
    std::shared_ptr<const ProgramState> program;  ///< Null unless it is a launch.
  };

  std::vector<Command> commands;
  std::vector<Step> steps;  ///< One for each command with `RUDA_SYNC`, and else none.
  std::vector<RawBuffer> buffers;
  std::vector<std::shared_ptr<const ProgramState>> programs;

  /// What runs on the host before each replay. The mutex keeps each replay next to its own.
  std::vector<std::function<void()>> preludes;
  mutable std::mutex replaying;

  /// Null if there are no commands.
  std::unique_ptr<DeviceGraph> graph;
};

}  // namespace ruda::detail
