#pragma once

#include <ruda/runtime/detail/deferral.hpp>

#include "access.hpp"

namespace ruda::detail {

struct Capture;

Deferral& deferral();

/// What `submit` gives to the client, with the work that it has put off.
std::shared_ptr<Capture> collect_work(const ComputeClient& client, const std::function<void()>& submit);

inline void announce_write(const RawBuffer& buffer, bool is_certain = true) {
  const std::atomic<void*>* watcher = Access::watcher(buffer);
  if (watcher != nullptr && watcher->load(std::memory_order_acquire) != nullptr)
    deferral().before_write(buffer, is_certain);
}

}  // namespace ruda::detail
