#pragma once

#include "convolution/problem.hpp"

#pragma GCC visibility push(hidden)
namespace ruda::dnn::conv {

/// How many positions of each spatial axis go together, as in a box.
using Sides = std::array<u32, max_rank>;

/// One launch of a kernel, whose parameters are some tensors, then those of any `Finisher`, and then some `u32`s.
class Launch {
 public:
  /// The kernel's code may depend only on `plan` and `finish`.
  template <class Plan>
  Launch(const Problem& problem, std::string name, const Plan& plan, std::vector<DeviceTensor> tensors,
         const Finish* finish = nullptr)
      : problem_(problem), name_(std::move(name)), key_(name_), tensors_(std::move(tensors)), finish_(finish) {
    static_assert(std::has_unique_object_representations_v<Plan>);
    append_bytes(key_, plan);
  }

  /// Each adds what the kernel declares: a number, a `Divisor`, or a `Geometry`.
  Launch& number(usize value);
  Launch& divisor(usize value);
  Launch& geometry(const Phase& phase, const Sides& sides = {1, 1, 1});

  void run(usize groups, const KernelOptions& options, const std::function<void(Parameters&)>& trace) const;

 private:
  const Problem& problem_;
  std::string name_;
  std::string key_;
  std::vector<DeviceTensor> tensors_;
  const Finish* finish_;
  std::vector<u32> numbers_;
};

/// How many boxes cover the batch, with `images` of it in each.
usize count_boxes(const Problem& problem, const Phase& phase, const Sides& sides, usize images = 1);

/// Some steps, cut into parts of which none is empty.
struct Split {
  Split(usize steps, usize wanted_parts)
      : length(divide_up(steps, std::max<usize>(wanted_parts, 1))), parts(divide_up(steps, length)) {}

  usize length;
  usize parts;
};

}  // namespace ruda::dnn::conv
#pragma GCC visibility pop
