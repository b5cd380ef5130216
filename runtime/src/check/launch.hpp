#pragma once

#include <cstring>
#include <unordered_map>

#include "check/findings.hpp"
#include "check/history.hpp"
#include "check/report.hpp"
#include "check/written.hpp"
#include "cpu/model/model.hpp"

namespace ruda::detail::check {

using Buffers = std::vector<std::shared_ptr<TrackedBuffer>>;

/// What the checker remembers of shared or of global memory.
struct Space {
  Histories histories;
  std::unordered_map<u64, Signal> signals;  ///< By address.
};

/// What the groups of one launch share. They all run on one thread.
struct Launch {
  Launch(const CheckedKernel& checked, const cpu::ModelledKernel& for_model, const Grid& whole_grid,
         const std::byte* argument_bytes, abi::HostEntry code, usize unit_stack_bytes)
      : kernel(checked),
        modelled(for_model),
        grid(whole_grid),
        arguments(argument_bytes),
        entry(code),
        stack_bytes(unit_stack_bytes) {}

  /// Where the buffer of a parameter starts.
  u64 address_of(ir::Id param) const {
    u64 address = 0;
    std::memcpy(&address, arguments + kernel.program.footprint.params[param].offset, sizeof address);
    return address;
  }

  const CheckedKernel& kernel;
  const cpu::ModelledKernel& modelled;
  Grid grid;
  const std::byte* arguments;
  abi::HostEntry entry;
  usize stack_bytes;

  Findings findings{kernel, grid};
  Space global;
  Buffers buffers;  ///< By parameter.
  u64 changes = 0;  ///< Grows with whatever might let a waiting unit go on.
};

}  // namespace ruda::detail::check
