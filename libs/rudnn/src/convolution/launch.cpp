#include "convolution/launch.hpp"

#include <bit>

namespace ruda::dnn::conv {

Launch& Launch::number(usize value) {
  numbers_.push_back(static_cast<u32>(value));
  return *this;
}

Launch& Launch::divisor(usize value) {
  const usize safe = std::max<usize>(value, 1);
  const usize shift = std::bit_width(safe - 1);
  return number(value).number((((usize{1} << shift) - safe) << 32) / safe + 1).number(shift);
}

Launch& Launch::geometry(const Phase& phase, const Sides& sides) {
  for (usize i = 0; i < phase.size(); ++i) {
    const Axis& axis = phase[i];
    divisor(divide_up(axis.targets.count, sides.at(i))).divisor(axis.taps.count);
    number(static_cast<usize>(axis.first)).number(axis.stride).number(static_cast<usize>(axis.dilation));
    number(axis.extent).number(axis.targets.first).number(axis.targets.step).number(axis.targets.count);
  }
  return *this;
}

void Launch::run(usize groups, const KernelOptions& options, const std::function<void(Parameters&)>& trace) const {
  static library::Kernels<std::string> kernels;
  if (groups >= usize{1} << 31) refuse(problem_.op, format("it has {} tiles, and at most 2^31 fit", groups));
  std::vector<Argument> arguments(tensors_.begin(), tensors_.end());
  std::string key = key_;
  if (finish_ != nullptr) describe(*finish_, arguments, key);
  for (const u32& value : numbers_) arguments.emplace_back(value);
  const Program& program = kernels.get(key, [&] { return trace_program(name_, options, trace); });
  library::launch(problem_.client, program, {.groups = groups, .units = options.max_units}, arguments);
}

usize count_boxes(const Problem& problem, const Phase& phase, const Sides& sides, usize images) {
  usize count = divide_up(problem.batch(), images);
  for (usize i = 0; i < phase.size(); ++i) count *= divide_up(phase[i].targets.count, sides.at(i));
  return count;
}

}  // namespace ruda::dnn::conv
