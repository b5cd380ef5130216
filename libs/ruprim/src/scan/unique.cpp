#include <ruda/ruprim/select.hpp>
#include <ruda/ruprim/sort.hpp>

#include "scan/functions.hpp"
#include "scan/operands.hpp"

namespace ruda::prim {
namespace {

using namespace scanning;

DeviceTensor sorted_elements(const ComputeClient& client, const DeviceTensor& x) {
  require_reals(client, "unique", "x", x);
  return sort(client, flat(client, x).words());
}

}  // namespace

DeviceTensor unique(const ComputeClient& client, const DeviceTensor& x) {
  return unique_consecutive(client, sorted_elements(client, x), built_in(Test::equal_or_nans, x.dtype()));
}

Runs<DeviceTensor> unique_counts(const ComputeClient& client, const DeviceTensor& x) {
  return run_length_encode(client, sorted_elements(client, x), built_in(Test::equal_or_nans, x.dtype()));
}

}  // namespace ruda::prim
