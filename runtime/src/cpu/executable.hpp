#pragma once

#include <ruda/codegen/detail/host_module.hpp>

#include "backend.hpp"
#include "cpu/resident_groups.hpp"
#include "cpu/workers.hpp"

namespace ruda::detail::cpu {

class CpuExecutable : public Executable {
 public:
  CpuExecutable(const std::string& object_code, const ir::Function& function, const Footprint& footprint);

  /// Called when a launch is submitted. The task runs the whole grid, and waits.
  virtual std::function<void()> task(Workers& workers, const Grid& grid, std::vector<std::byte> arguments) const;

  u64 resident_groups(const Grid& grid) const override;

 protected:
  abi::HostEntry entry() const { return module_.entry(); }
  const ModelledKernel& modelled() const { return kernel_; }
  usize stack_bytes() const { return stack_bytes_; }

 private:
  void run(Workers& workers, const Grid& grid, const std::byte* arguments) const;
  void report(const std::byte* arguments, abi::Failure failure) const;

  HostModule module_;
  ModelledKernel kernel_;
  usize stack_bytes_;
};

}  // namespace ruda::detail::cpu
