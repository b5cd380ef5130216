#include "common/checks.hpp"

namespace ruda::common {

void refuse(std::string_view op, std::string_view problem) { throw ArgumentError(format("{}: {}", op, problem)); }

void require_on(const ComputeClient& client, std::string_view op, std::string_view name, const DeviceTensor& tensor) {
  if (tensor.storage().size_bytes() == 0 || tensor.device().id == client.device().id) return;
  refuse(op, format("{}, {}, is on {}, but the client is on {}", name, to_string(tensor), tensor.device().id,
                    client.device().id));
}

void require_output(const ComputeClient& client, std::string_view op, std::string_view name,
                    const DeviceTensor& output) {
  require_on(client, op, name, output);
  if (!library::may_overlap_itself(output)) return;
  refuse(op, format("{}, {} with strides {}, has elements that share an address", name, to_string(output),
                    to_string(output.strides())));
}

void require_apart(std::string_view op, std::string_view output_name, const DeviceTensor& output,
                   std::string_view input_name, const DeviceTensor& input) {
  if (!library::may_overlap(output, input)) return;
  refuse(op, format("{}, {} at {:#x}, overlaps {}, {} at {:#x}; give it memory of its own", output_name,
                    to_string(output), output.address(), input_name, to_string(input), input.address()));
}

usize require_axis(std::string_view op, const DeviceTensor& tensor, int axis) {
  const int rank = static_cast<int>(tensor.rank());
  if (axis < -rank || axis >= rank) refuse(op, format("{} has no axis {}", to_string(tensor), axis));
  return static_cast<usize>(axis < 0 ? axis + rank : axis);
}

}  // namespace ruda::common
