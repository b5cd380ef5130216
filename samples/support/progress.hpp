#pragma once

#include <chrono>
#include <cstdio>
#include <string>

namespace sample {

/// Prints a training's progress, its speed since the last line, and the time that remains at that speed.
class Progress {
 public:
  /// Each step takes `items`, which are called `unit`.
  Progress(std::size_t first_step, std::size_t steps, std::size_t items, std::string unit)
      : last_step_(first_step), steps_(steps), items_(items), unit_(std::move(unit)) {}

  /// Call it once the device has finished `step`, which reading the loss sees to.
  void show(std::size_t step, double loss) {
    const Clock::time_point now = Clock::now();
    const double each =
        std::chrono::duration<double>(now - last_time_).count() / static_cast<double>(step - last_step_);
    const auto left = static_cast<std::size_t>(each * static_cast<double>(steps_ - step));
    std::printf("step %zu/%zu  loss %.6f  %.0f %s/s  %zu:%02zu left\n", step, steps_, loss,
                static_cast<double>(items_) / each, unit_.c_str(), left / 60, left % 60);
    std::fflush(stdout);
    last_time_ = now;
    last_step_ = step;
  }

 private:
  using Clock = std::chrono::steady_clock;

  Clock::time_point last_time_ = Clock::now();
  std::size_t last_step_;
  std::size_t steps_;
  std::size_t items_;
  std::string unit_;
};

}  // namespace sample
