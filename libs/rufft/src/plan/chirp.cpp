#include "plan/chirp.hpp"

#include <tuple>

#include "axis.hpp"
#include "common/checks.hpp"
#include "plan/recent.hpp"
#include "plan/route.hpp"
#include "trace/kernels.hpp"

namespace ruda::fft {
namespace {

using Key = std::tuple<std::string, DType, u64>;

Recent<Key, Chirp>& chirps() {
  static Recent<Key, Chirp> recent(usize{128} << 20);
  return recent;
}

Chirp make_chirp(const ComputeClient& client, DType real, u64 points) {
  const u64 length = convolution_length(points);
  const Chirp made{client.empty_tensor({2 * points}, real), client.empty_tensor({2 * length}, real)};
  const DeviceTensor response = client.empty_tensor({2 * length}, real);
  const Turn turn = Turn::one_over(2 * points);
  library::launch(client, chirp_kernel(real),
                  {.groups = divide_up(length, single_point_units), .units = single_point_units},
                  std::array<Argument, 4>{made.chirp, response, turn.high, turn.low});
  const auto as_complex = [&](const DeviceTensor& reals) {
    return DeviceTensor(reals.storage(), complex_of(real), {length});
  };
  Launcher launcher(client, {});
  transform_axis(launcher, as_complex(response), as_complex(made.filter),
                 {.length = length, .scale = 1 / static_cast<f64>(length)});
  launcher.flush();
  return made;
}

}  // namespace

Chirp chirp_for(const ComputeClient& client, DType real, u64 points) {
  // Within `library::plan` nothing runs, so there is nothing to keep.
  if (&library::device_of(client) != &client.device()) return make_chirp(client, real, points);
  return chirps().get({client.device().id, real, points}, [&] {
    // The client's own stream may be long, or in a capture, where the work would not run until a replay.
    const ComputeClient aside = client.new_stream();
    Chirp made = make_chirp(aside, real, points);
    aside.sync();
    return made;
  });
}

void clear_chirps() { chirps().clear(); }

}  // namespace ruda::fft
