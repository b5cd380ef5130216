#pragma once

#include <string_view>

#include <ruda/dsl/library.hpp>
#include <ruda/ir/error.hpp>

#include "support/format.hpp"

// What every op checks before it launches anything. Each throws `ArgumentError`, starting with the op.
#pragma GCC visibility push(hidden)
namespace ruda::common {

using ruda::detail::format;

[[noreturn]] void refuse(std::string_view op, std::string_view problem);

void require_on(const ComputeClient& client, std::string_view op, std::string_view name, const DeviceTensor& tensor);

/// On the client's device, and no two of its elements are at one address.
void require_output(const ComputeClient& client, std::string_view op, std::string_view name,
                    const DeviceTensor& output);

void require_apart(std::string_view op, std::string_view output_name, const DeviceTensor& output,
                   std::string_view input_name, const DeviceTensor& input);

/// `axis` counted from the front. A negative one counts from the end.
usize require_axis(std::string_view op, const DeviceTensor& tensor, int axis);

constexpr usize divide_up(usize value, usize divisor) { return (value + divisor - 1) / divisor; }

}  // namespace ruda::common
#pragma GCC visibility pop

namespace ruda::blas {
using namespace common;
}
namespace ruda::dnn {
using namespace common;
}
namespace ruda::fft {
using namespace common;
}
namespace ruda::prim {
using namespace common;
}
namespace ruda::prng {
using namespace common;
}
namespace ruda::sparse {
using namespace common;
}
