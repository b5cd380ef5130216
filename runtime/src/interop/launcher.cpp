#include <ruda/runtime/cuda_launcher.hpp>

#include <ruda/ir/error.hpp>
#include <ruda/ir/text.hpp>

#include "deferral.hpp"
#include "interop/foreign.hpp"
#include "support/format.hpp"

namespace ruda::detail {

OutsideWork::OutsideWork(std::string name) {
  auto stand_in = std::make_shared<ProgramState>();
  stand_in->name = std::move(name);
  stand_in->tag = next_program_tag();
  stand_in_ = std::move(stand_in);
}

void OutsideWork::submit(const ComputeClient& client, const Grid& grid, const std::vector<Use>& uses,
                         std::function<int(const RudaLaunch&)> launch) const {
  const std::string call = "launcher " + ir::quote(stand_in_->name);
  ClientState& state = Access::state(client);
  check_grid(*stand_in_, state.device(), grid);
  std::vector<Buffer<u8>> buffers;
  for (const Use& use : uses) {
    check_buffer(call, state, use.buffer);
    buffers.emplace_back(use.buffer);
  }
  gpu_queue(call, state);
  if (grid.groups.count() == 0) return;

  for (const Use& use : uses) {
    if (use.is_written) announce_write(use.buffer);
  }
  const std::vector<Argument> arguments(buffers.begin(), buffers.end());
  state.launch(stand_in_, arguments, [call, grid, launch = std::move(launch)](DeviceStream& queue) {
    const auto& stream = static_cast<cuda::CudaStream&>(queue);
    // The CUDA runtime works in whichever context is current.
    const cuda::Current context(*stream.context());
    const int status = launch({{grid.groups.x, grid.groups.y, grid.groups.z},
                               {grid.units.x, grid.units.y, grid.units.z},
                               grid.shared_bytes,
                               reinterpret_cast<CUstream_st*>(stream.handle())});
    if (cuda::is_sticky(status)) cuda::throw_error(status, call);
    if (status != 0) fail<DeviceError>("{}: it returned CUDA error {}", call, status);
  });
}

}  // namespace ruda::detail
