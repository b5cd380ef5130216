#include "fuzz/targets.hpp"

#include <ruda/ir/text.hpp>
#include <ruda/runtime/program.hpp>

namespace ruda::test {

// `tools/sanitize fuzz` goes much deeper.
TEST_CASE("each parser accepts its seeds, and survives damage to them", "[fuzz]") {
  detail::observe_programs(nullptr);  // Other tests' kernels go to ptxas, which damaged PTX would not pass.
  std::minstd_rand random(1);         // NOLINT(*-random-generator-seed, cert-msc*): every run is the same
  for (const FuzzTarget& target : fuzz_targets()) {
    INFO(target.name);
    usize refused = 0;
    for (const std::string& seed : target.seeds()) {
      CHECK(target.accepts(seed));
      for (int round = 0; round < 200; ++round) {
        std::string input = seed;
        input.replace(random() % input.size(), random() % 4, random() % 3, seed[random() % seed.size()]);
        INFO(ir::quote(input));
        refused += target.accepts(input) ? 0 : 1;
      }
    }
    CHECK(refused > 0);
  }
}

}  // namespace ruda::test
