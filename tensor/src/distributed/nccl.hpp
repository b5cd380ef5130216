#pragma once

#include <ruda/distributed/world.hpp>
#include <ruda/runtime/cuda_launcher.hpp>

namespace ruda::distributed {

/// Why NCCL cannot be loaded, or an empty string.
const std::string& why_no_nccl();

/// A communicator of NCCL. Its calls are queued on a client's stream, and take contiguous tensors.
class Nccl {
 public:
  /// Waits for the other ranks.
  Nccl(const ComputeClient& client, Transport& transport);

  void reduce(const ComputeClient& client, const std::vector<DeviceTensor>& from, const std::vector<DeviceTensor>& to,
              bool averages) const;
  void broadcast(const ComputeClient& client, const DeviceTensor& tensor, usize root) const;

 private:
  using Uses = std::vector<detail::OutsideWork::Use>;

  /// Has NCCL merge `count` calls, each of which gives its status.
  void submit_group(const ComputeClient& client, const Uses& uses, usize count,
                    std::function<int(usize index, void* communicator, CUstream_st* stream)> call) const;

  detail::OutsideWork work_{"nccl"};
  std::shared_ptr<void> communicator_;
};

}  // namespace ruda::distributed
