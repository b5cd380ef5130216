#pragma once

#include <ruda/runtime/deferral.hpp>

#include "access.hpp"

namespace ruda::detail {

Deferral& deferral();

inline void announce_write(const RawBuffer& buffer, bool is_certain = true) {
  const std::atomic<void*>* watcher = Access::watcher(buffer);
  if (watcher != nullptr && watcher->load(std::memory_order_acquire) != nullptr)
    deferral().before_write(buffer, is_certain);
}

}  // namespace ruda::detail
