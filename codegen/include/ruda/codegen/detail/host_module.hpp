#pragma once

#include <memory>
#include <string_view>

#include <ruda/codegen/detail/abi.hpp>

namespace ruda::detail {

/// Host code from `compile`, linked into this process for as long as the object lives.
class HostModule {
 public:
  explicit HostModule(std::string_view object_code);

  abi::HostEntry entry() const { return entry_; }

 private:
  std::shared_ptr<void> code_;
  abi::HostEntry entry_ = nullptr;
};

}  // namespace ruda::detail
