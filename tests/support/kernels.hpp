#pragma once

#include <algorithm>
#include <numeric>
#include <source_location>
#include <string>
#include <vector>

#include <ruda/dsl/dsl.hpp>

#include "support/devices.hpp"
#include "support/errors.hpp"

namespace ruda::test {

inline constexpr Grid one_unit{};

/// What `body(out)` leaves in `count` elements that start as zero.
template <class T, class Body>
std::vector<T> results(const ComputeClient& client, usize count, Body body, const Grid& grid = one_unit) {
  const Buffer<T> out = client.zeros<T>(count);
  Kernel<void(Array<T>&)>{"results", body}.launch(client, grid, out);
  return client.read(out);
}

/// What `body(in, out)` leaves in `count` elements that start as zero.
template <class T, class Body>
std::vector<T> results(const ComputeClient& client, const std::vector<T>& in, usize count, Body body,
                       const Grid& grid = one_unit) {
  const Buffer<T> out = client.zeros<T>(count);
  Kernel<void(const Array<T>&, Array<T>&)>{"results", body}.launch(client, grid, client.upload(in), out);
  return client.read(out);
}

/// The canonical IR of `body(out)`. Throws what tracing it threw.
template <class T = i32, class Body>
ir::Function traced(Body body) {
  return Kernel<void(Array<T>&)>{"traced", body}.function();
}

inline usize count_of(ir::Op op, const ir::Function& function) {
  return static_cast<usize>(std::ranges::count(function.insts, op, &ir::Inst::op));
}

/// `first`, `first + 1` and so on.
template <class T>
std::vector<T> counting(usize count, T first = {}) {
  std::vector<T> values(count);
  std::iota(values.begin(), values.end(), first);
  return values;
}

/// How an error names the line that is `offset` lines from the call.
inline std::string line(int offset = 0, std::source_location here = std::source_location::current()) {
  const std::string file = here.file_name();
  return file.substr(file.rfind('/') + 1) + ":" + std::to_string(static_cast<int>(here.line()) + offset);
}

}  // namespace ruda::test
