#pragma once

#include <array>

#include <ruda/ir/hardware.hpp>
#include <ruda/ir/message.hpp>

// The memory that compiled kernels and the runtime both read. It is internal, and the cache key follows its changes.
namespace ruda::detail::abi {

inline constexpr u32 plane_size = 32;

/// The first failed check or assertion since the host last looked.
struct Failure {
  u32 tag;   ///< Names the kernel. Zero means that nothing has failed.
  u32 site;  ///< The instruction, in the canonical function.
  u64 group;
  u64 unit;
  std::array<u64, ir::max_fail_values> values;  ///< An access gives index, length and axis; a slice begin, length, end.
};

/// What went wrong at a hardware instruction. Only the CPU device finds those after `bad_group`.
enum class Fault : u8 {
  out_of_bounds,
  misaligned,
  own_group,
  bad_group,
  deadlock,
  partial_plane,
  barrier_not_made,
  barrier_overflow,
  group_has_ended,
  outside_shared,
  bad_register_limit,
};

/// The third value of a hardware instruction's `Failure`. `operand` is where the place starts.
struct FaultCode {
  Fault fault = Fault::out_of_bounds;
  u64 operand = 0;
  u64 axis = 0;

  constexpr u64 pack() const { return operand << 16 | static_cast<u64>(fault) << 8 | axis; }
  static constexpr FaultCode unpack(u64 word) { return {static_cast<Fault>(word >> 8), word >> 16, word & 0xff}; }
};

/// What kernels tell the host. It is host memory that the device can write, so looking at it costs no copy.
struct Mailbox {
  static constexpr u32 print_words = 1U << 17;

  Failure failure;
  u64 prints_dropped;  ///< Not zero if some record did not fit.
  /// Records of one word (the tag below the site) and then one word for each value. A zero word ends them.
  std::array<u64, print_words + 1> prints;
};

/// Device memory through which units take turns at the mailbox.
struct Status {
  u32 failure_claimed;
  u32 print_cursor;
  u64 mailbox;
};

struct HostGroup;

/// What code that was compiled with `Probes` tells the checker. A `site` is an instruction of the canonical function.
struct HostProbes {
  /// Before a load or a store. `base` is the start of the parameter or the allocation.
  void (*access)(HostGroup*, u32 site, u64 address, u64 base);
  /// After an atomic operation, with the bits that it found and those that a `compare_exchange` wanted.
  void (*atomic)(HostGroup*, u32 site, u64 address, u64 base, u64 found, u64 expected);
  /// Before anything that waits for other units, a `return`, and a `local`.
  void (*reach)(HostGroup*, u32 site);
  /// Between two iterations of a `loop`. `changed` is zero if the variables from outside it are as they were.
  void (*repeat)(HostGroup*, u32 site, u32 changed);
  /// With the values of a `Failure`. Unless it returns zero, the client hears of the failure too.
  u32 (*failure)(HostGroup*, u32 site, u64 first, u64 second, u64 third);
  /// After an operation that made a NaN from numbers, or an atomic or an access to global memory that met one.
  void (*nan)(HostGroup*, u32 site);
};

/// How a unit on the CPU device learns where it is and waits for others.
struct HostGroup {
  const void* arguments;
  void* shared;
  std::array<u32, 3> group_pos;
  std::array<u32, 3> group_count;
  std::array<u32, 3> group_dim;
  u32 dynamic_shared_bytes;
  /// From an address in this group's shared memory to the same place in each group of its cluster.
  std::array<i64, ir::max_cluster_size> peer_offsets;

  void (*sync_group)(HostGroup*);
  /// Waits for the lanes of `mask`. The low half of the result is the value that lane `source` brought, and the high
  /// half has a bit for each lane that brought something other than zero.
  u64 (*exchange)(HostGroup*, u32 mask, u32 value, u32 source);
  /// Lets the group's other units run, as one that is polling must.
  void (*yield)(HostGroup*);
  /// Runs the model of a hardware instruction. Each operand has a word: a scalar's bits, or else the address of the
  /// place, the variable or the vector. A last word is the address for the result. See `HardwareCall` for `is_dropped`.
  void (*hardware)(HostGroup*, u32 site, const u64* words, u32 is_dropped);

  HostProbes probes;
};

/// Runs the units from `begin` up to `end`, in order.
using HostEntry = void (*)(HostGroup* group, u32 begin, u32 end);

}  // namespace ruda::detail::abi
