#include "common/launch_order.hpp"

#include <ruda/dsl/sync.hpp>
#include <ruda/dsl/target.hpp>

namespace ruda::common {

void follow_previous_launch() {
  if_target(Feature::dependent_launch, [] {
    wait_for_previous_launch();
    allow_next_launch();
  });
}

}  // namespace ruda::common
