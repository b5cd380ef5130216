#include <ruda/distributed/world.hpp>

#include <ruda/ir/hash.hpp>
#include <ruda/runtime/detail/deferral.hpp>

#include "core/state.hpp"
#include "distributed/nccl.hpp"
#include "ops/types.hpp"

namespace ruda::distributed {

using namespace tensors;

namespace {

class Alone final : public Transport {
 public:
  usize rank() const override { return 0; }
  usize ranks() const override { return 1; }
  usize local_rank() const override { return 0; }
  void broadcast(std::span<std::byte>, usize) override {}
  void sum(std::span<std::byte>, DType) override {}
};

ComputeClient device_of_rank(const Transport* transport) {
  const char* named = std::getenv("RUDA_DEVICE");
  if (transport == nullptr || (named != nullptr && *named != '\0') || !list_devices().front().is_gpu())
    return ComputeClient::open();
  return ComputeClient::open(format("cuda:{}", transport->local_rank()));
}

/// Throws on every rank unless all have the same `call` and none has a `problem`. Gives the sums of `counts`.
template <class Exception = ArgumentError>
std::vector<i64> agree(Transport& transport, std::string_view op, const std::string& call, const std::string& problem,
                       std::vector<i64> counts = {}) {
  const ir::Hash own = ir::Hash::of(format("{} {}", op, call));
  ir::Hash first = own;
  transport.broadcast(std::as_writable_bytes(std::span(&first, 1)), 0);
  std::array<i64, 2> faults{problem.empty() ? 0 : 1, own == first ? 0 : 1};
  transport.sum(std::as_writable_bytes(std::span(faults)), DType::i64);
  if (!problem.empty()) detail::fail<Exception>("{}: {}", op, problem);
  if (faults[0] != 0) detail::fail<Exception>("{}: it failed on {} other ranks, which say why", op, faults[0]);
  if (faults[1] != 0) {
    constexpr usize max_shown = 200;
    refuse(op, format("{} of {} ranks make another call than rank 0; rank {} has {}{}", faults[1], transport.ranks(),
                      transport.rank(), call.substr(0, max_shown), call.size() > max_shown ? "..." : ""));
  }
  transport.sum(std::as_writable_bytes(std::span(counts)), DType::i64);
  return counts;
}

bool can_average(DType dtype) {
  return dtype == DType::f16 || dtype == DType::bf16 || dtype == DType::f32 || dtype == DType::f64;
}

bool can_sum(DType dtype) { return can_average(dtype) || dtype == DType::i32 || dtype == DType::i64; }

}  // namespace

struct World::State {
  /// Has all ranks check a call on `tensors`.
  std::vector<i64> begin(std::string_view op, const NamedTensors& tensors, bool (*suits)(DType), std::string call = "",
                         std::string problem = "", std::vector<i64> counts = {}) const {
    if (!nccl && detail::capture_of(submitter(client)) != nullptr)
      problem = "on the CPU device, a graph cannot hold it";
    for (const auto& [name, tensor] : tensors) {
      if (!tensor.is_defined()) {
        problem = format("{} is undefined", name);
        continue;
      }
      call += format("{}{} {}", call.empty() ? "" : ", ", name, describe(tensor));
      if (!suits(tensor.dtype())) problem = format("{} is {}, a type that it does not take", name, describe(tensor));
      if (detail::stream_of(tensor.client()) != detail::stream_of(client))
        problem = format("{} is of another device or stream than the world's client", name);
    }
    return agree(*transport, op, call, problem, std::move(counts));
  }

  /// Changes a contiguous tensor of the CPU device.
  void on_host(const Tensor& tensor, const std::function<void(std::span<std::byte>)>& change) const {
    const DeviceTensor elements = tensor.device_tensor();
    if (elements.element_count() == 0) return;
    const RawBuffer memory =
        elements.storage().slice(elements.reach().begin, elements.reach().end, size_of(tensor.dtype()));
    std::vector<std::byte> bytes(memory.size_bytes());
    client.read_bytes(memory, bytes);
    change(bytes);
    client.write_bytes(memory, bytes);
  }

  std::vector<Tensor> reduce(const std::vector<Tensor>& parts, bool averages) const {
    const NoGrad no_history;
    std::vector<Tensor> totals;
    std::vector<DeviceTensor> from;
    std::vector<DeviceTensor> to;
    for (const Tensor& part : parts) {
      if (nccl) {
        from.push_back(part.contiguous().device_tensor());
        to.push_back(totals.emplace_back(Tensor::empty(client, part.shape(), part.dtype())).device_tensor());
        continue;
      }
      const Tensor wide =
          Tensor::empty(client, part.shape(), is_float(part.dtype()) ? widened(part.dtype()) : DType::i64);
      on_host(wide.copy_from(part), [&](std::span<std::byte> bytes) { transport->sum(bytes, wide.dtype()); });
      totals.push_back((averages ? wide / transport->ranks() : wide).to(part.dtype()));
    }
    if (nccl) nccl->reduce(submitter(client), from, to, averages);
    return totals;
  }

  ComputeClient client;
  std::shared_ptr<Transport> transport;
  std::optional<Nccl> nccl;
};

World::World(const std::shared_ptr<Transport>& transport) : World(device_of_rank(transport.get()), transport) {}

World::World(const ComputeClient& client, std::shared_ptr<Transport> transport) {
  if (!transport) transport = std::make_shared<Alone>();
  if (detail::capture_of(client) != nullptr) refuse("World", "construct it before the capture");
  const bool is_gpu = client.device().is_gpu();
  agree<DeviceError>(*transport, "World", is_gpu ? "a GPU" : "the CPU device",
                     is_gpu && !why_no_nccl().empty() ? "cannot load NCCL: " + why_no_nccl() : "");
  const auto state = std::make_shared<State>(State{client, transport, {}});
  if (is_gpu) state->nccl.emplace(client, *transport);
  state_ = state;
}

const ComputeClient& World::client() const { return state_->client; }
usize World::rank() const { return state_->transport->rank(); }
usize World::ranks() const { return state_->transport->ranks(); }

void World::broadcast(const NamedTensors& tensors, usize root) const {
  const State& state = *state_;
  state.begin("broadcast", tensors, [](DType) { return true; }, format("root {}", root),
              root < ranks() ? "" : format("the root is {}, but there are {} ranks", root, ranks()));
  const NoGrad no_history;
  for (const auto& [name, tensor] : tensors) {
    const Tensor dense = tensor.contiguous();
    if (state.nccl) {
      state.nccl->broadcast(submitter(state.client), dense.device_tensor(), root);
    } else {
      state.on_host(dense, [&](std::span<std::byte> bytes) { state.transport->broadcast(bytes, root); });
    }
    if (!tensor.is_contiguous()) tensor.copy_from(dense);
  }
}

Tensor World::sum(const Tensor& x) const {
  state_->begin("sum", {{"x", x}}, can_sum);
  return state_->reduce({x}, false)[0];
}

Tensor World::mean(const Tensor& x) const {
  state_->begin("mean", {{"x", x}}, can_average);
  return state_->reduce({x}, true)[0];
}

void World::average_gradients(const NamedTensors& parameters) const {
  std::vector<i64> holders;
  for (const auto& [name, parameter] : parameters)
    holders.push_back(parameter.is_defined() && parameter.grad().is_defined() ? 1 : 0);
  holders = state_->begin("average_gradients", parameters, can_average, "", "", holders);
  std::vector<Tensor> owners;
  std::vector<Tensor> gradients;
  for (usize i = 0; i < parameters.size(); ++i) {
    if (holders[i] == 0) continue;
    const Tensor& owner = owners.emplace_back(parameters[i].tensor);
    gradients.push_back(owner.grad().is_defined() ? owner.grad()
                                                  : Tensor::zeros(client(), owner.shape(), owner.dtype()));
  }
  const std::vector<Tensor> means = state_->reduce(gradients, true);
  for (usize i = 0; i < owners.size(); ++i) owners[i].set_grad(means[i]);
}

void World::barrier() const {
  client().sync();
  agree(*state_->transport, "barrier", "a barrier", "");
}

}  // namespace ruda::distributed
