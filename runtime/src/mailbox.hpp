#pragma once

#include <exception>
#include <functional>

#include "access.hpp"
#include "program_state.hpp"

namespace ruda::detail {

class DeviceState;

/// The `site` of a failure that the CPU device found: the units of a group were all waiting for each other.
inline constexpr u32 deadlock_site = ~u32{0};

/// "read of in[9], but its length is 8", for the access or slice that failed its check.
std::string describe_bad_access(const ProgramState& program, const ir::Inst& access, const abi::Failure& failure);

/// Where one client's kernels leave their failures and prints.
class Mailbox {
 public:
  using FindProgram = std::function<const ProgramState*(u32 tag)>;

  Mailbox(DeviceState& device, Stream& stream);

  /// Of the `abi::Status` that launches pass.
  u64 status_address() const { return status_.address(); }

  bool has_mail() const;

  /// Writes the prints to standard output, empties the mailbox, and returns the failure if there is one. None of the
  /// client's kernels may be running.
  std::exception_ptr collect(const FindProgram& find);

 private:
  abi::Mailbox& mail() const { return *static_cast<abi::Mailbox*>(host_pointer(mapped_)); }
  void reset_status();
  void write_prints(const FindProgram& find) const;

  DeviceState& device_;
  Stream& stream_;
  RawBuffer status_;
  RawBuffer mapped_;
};

}  // namespace ruda::detail
