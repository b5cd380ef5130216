#pragma once

#include <functional>

#include <ruda/tensor/tensor.hpp>

namespace ruda::optim {

/// Gives the factor of the rate from the number of steps taken before, an `f64` tensor. Its ops run on the device, so
/// each replay of a graph gets its own rate, and a checkpoint needs nothing but the optimiser's state.
using Schedule = std::function<Tensor(const Tensor& steps)>;

/// Rises as `1 / steps`, `2 / steps` and so on to 1. From there `then` follows, counting from 0, or the factor stays.
Schedule warm_up(usize steps, Schedule then = {});

/// Falls from 1 along half a cosine, reaches `last` after `steps`, and stays there.
Schedule cosine_decay(usize steps, f64 last = 0);

/// Starts at 1, and is multiplied by `factor` after every `period` steps.
Schedule step_decay(usize period, f64 factor = 0.1);

}  // namespace ruda::optim
