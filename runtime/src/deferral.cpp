#include "deferral.hpp"

#include "client_state.hpp"

namespace ruda::detail {
namespace {

Deferral* installed = nullptr;

}  // namespace

void set_deferral(Deferral& deferral) { installed = &deferral; }

Deferral& deferral() { return *installed; }

std::shared_ptr<Capture> collect_work(const ComputeClient& client, const std::function<void()>& submit) {
  ClientState& state = Access::state(client);
  deferral().before_graph(&state.stream());
  return state.collect([&] { deferral().within_capture(client, submit); });
}

std::atomic<void*>* watcher_of(const RawBuffer& buffer) { return Access::watcher(buffer); }

bool is_only_handle(const RawBuffer& buffer) { return Access::handles(buffer) <= 1; }

const void* stream_of(const ComputeClient& client) { return &Access::state(client).stream(); }

const void* identity_of(const ComputeClient& client) { return &Access::state(client); }

const void* capture_of(const ComputeClient& client) { return Access::state(client).capturing(); }

void before_each_replay(const ComputeClient& client, std::function<void()> prepare) {
  Access::state(client).capturing()->preludes.push_back(std::move(prepare));
}

}  // namespace ruda::detail
