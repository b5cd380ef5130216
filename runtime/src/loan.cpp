#include "loan.hpp"

#include <algorithm>
#include <list>

#include <ruda/ir/error.hpp>

#include "access.hpp"

namespace ruda::detail {
namespace {

struct Ended {
  std::shared_ptr<const void> owner;
  std::vector<std::shared_ptr<DeviceEvent>> last_uses;

  bool is_finished() const {
    try {
      return std::ranges::all_of(last_uses, [](const auto& event) { return event->is_done(); });
    } catch (const DeviceError&) {
      return true;  // a device that has failed runs nothing more
    }
  }
};

struct Waiting {
  void add(Ended ended) {
    const std::scoped_lock lock(mutex);
    loans.push_back(std::move(ended));
    any = true;
  }

  std::mutex mutex;
  std::list<Ended> loans;
  std::atomic<bool> any = false;  // so that a sync seldom takes the lock
};

/// Never destroyed: while the process exits, the code behind an owner may have shut down.
Waiting& waiting() {
  static Waiting* const instance = std::make_unique<Waiting>().release();
  return *instance;
}

class Loan final : public Allocation {
 public:
  Loan(std::shared_ptr<DeviceState> device, MemoryKind kind, std::shared_ptr<const void> owner)
      : Allocation(*device->device(), 0), state_(std::move(device)), kind_(kind), owner_(std::move(owner)) {}

  ~Loan() override {
    if (owner_.use_count() == 0) return;
    Ended ended{std::move(owner_), {}};
    try {
      for (Stream* stream : users_) {
        if (auto event = stream->event_after(stream->ticket())) ended.last_uses.push_back(std::move(event));
      }
    } catch (const DeviceError&) {
      return;
    }
    if (!ended.last_uses.empty()) waiting().add(std::move(ended));
  }

  bool is_pinned() const override { return kind_ == MemoryKind::pinned; }

 private:
  void share(Stream& stream) override {
    const std::scoped_lock lock(mutex_);
    if (std::ranges::count(users_, &stream) == 0) users_.push_back(&stream);
  }

  std::shared_ptr<DeviceState> state_;
  MemoryKind kind_;
  std::shared_ptr<const void> owner_;
  std::mutex mutex_;
  std::vector<Stream*> users_;
};

}  // namespace

RawBuffer borrow(std::shared_ptr<DeviceState> device, u64 address, usize size, MemoryKind kind,
                 std::shared_ptr<const void> owner) {
  release_finished_loans();  // a program that never syncs must not pile them up
  return Access::make_buffer(std::make_shared<Loan>(std::move(device), kind, std::move(owner)), address, size);
}

void release_later(std::shared_ptr<const void> owner) { waiting().add({std::move(owner), {}}); }

void release_finished_loans() noexcept {
  Waiting& all = waiting();
  if (!all.any) return;
  std::list<Ended> finished;  // goes after the lock, because an owner may hold another loan
  const std::scoped_lock lock(all.mutex);
  for (auto at = all.loans.begin(); at != all.loans.end();) {
    if (const auto loan = at++; loan->is_finished()) finished.splice(finished.end(), all.loans, loan);
  }
  all.any = !all.loans.empty();
}

}  // namespace ruda::detail
