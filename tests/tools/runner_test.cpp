#include "support/errors.hpp"
#include "support/paths.hpp"
#include "support/process.hpp"
#include "support/skip.hpp"

namespace ruda::test {
namespace {

TEST_CASE("an example that passes, with a comma and [brackets] in its name", "[.runner-example]") { SUCCEED(); }
TEST_CASE("an example that fails", "[.runner-example]") { FAIL("as it should"); }
TEST_CASE("an example that ends its process", "[.runner-example]") { std::_Exit(0); }
TEST_CASE("an example that is skipped", "[.runner-example]") { skip("it is meant to be"); }

TEST_CASE("tests shared among processes are each counted, however they end", "[runner]") {
  const RunResult result = run({test_binary(), "--jobs", "2", "[runner-example]"});
  CHECK(result.status == 1);
  CHECK_THAT(result.out, (Mentions{"as it should", "\"an example that ends its process\" ended its process",
                                   "it is meant to be", "1 passed, 2 failed, 1 skipped"}));
}

}  // namespace
}  // namespace ruda::test
