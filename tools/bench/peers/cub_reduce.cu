#include "peers/cub_reduce.hpp"

#include <cub/device/device_reduce.cuh>

namespace bench::peers {

void sum(void* scratch, std::size_t& bytes, const std::uint32_t* x, std::uint32_t* total, int count) {
  require(cub::DeviceReduce::Sum(scratch, bytes, x, total, count, peer_stream()));
}

}  // namespace bench::peers
