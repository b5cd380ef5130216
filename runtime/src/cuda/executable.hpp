#pragma once

#include "backend.hpp"
#include "cuda/driver.hpp"

namespace ruda::detail::cuda {

/// Has the driver compile PTX to a cubin. A `CompileError` carries its log. Empty means that it must be loaded as PTX.
std::string assemble_ptx(const PrimaryContext& context, std::string ptx, bool line_info);

class CudaExecutable final : public Executable {
 public:
  CudaExecutable(std::shared_ptr<PrimaryContext> context, const DeviceInfo& device, const std::string& code,
                 const ir::LaunchBounds& bounds, const Footprint& footprint);

  Function function() const { return function_; }
  usize dynamic_shared_bytes() const { return footprint_.dynamic_shared_bytes(); }

  u64 resident_groups(const Grid& grid) const override;
  void launch(Stream stream, const Grid& grid, std::span<const std::byte> arguments) const;

 private:
  void launch_specially(Stream stream, const Grid& grid, std::span<const std::byte> arguments) const;
  LaunchConfig config_for(const Grid& grid, Stream stream) const;

  std::shared_ptr<PrimaryContext> context_;
  std::shared_ptr<ModuleTag> module_;
  Function function_ = nullptr;
  Footprint footprint_;
  ir::LaunchBounds bounds_;
  u32 multiprocessors_;
  bool overlaps_;  // with the launch before it
  bool takes_maps_;
  std::vector<u16> offsets_;  // of the entry's parameters among the argument bytes
  std::string launching_;     // for errors
};

}  // namespace ruda::detail::cuda
