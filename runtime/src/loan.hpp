#pragma once

#include "device_state.hpp"

// What other code owns and our streams use: its memory, or a module. It goes back once the device has finished with it.
namespace ruda::detail {

/// A buffer on memory that `owner` keeps alive. When the last handle goes, so does `owner` if no work uses the memory,
/// and otherwise a later `release_finished_loans` drops it. Neither waits.
RawBuffer borrow(std::shared_ptr<DeviceState> device, u64 address, usize size, MemoryKind kind,
                 std::shared_ptr<const void> owner);

/// Drops the owners whose memory is no longer in use. They run users' code, so the caller must hold no lock.
void release_finished_loans() noexcept;

/// Leaves it to the next `release_finished_loans`. It does not call the driver.
void release_later(std::shared_ptr<const void> owner);

}  // namespace ruda::detail
