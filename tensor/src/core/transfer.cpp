// Copies of a tensor: with another type or layout, on another client, or on the host.
#include <algorithm>

#include <ruda/runtime/detail/deferral.hpp>

#include "ops/elementwise.hpp"

namespace ruda {

using namespace tensors;

namespace {

RawBuffer elements_of(const Tensor& tensor) {
  const DeviceTensor contiguous = tensor.contiguous().device_tensor();
  return contiguous.storage().slice(contiguous.reach().begin, contiguous.reach().end, size_of(contiguous.dtype()));
}

Tensor moved(const Tensor& tensor, const ComputeClient& to) {
  const NoGrad no_history;
  const ComputeClient& from = tensor.client();
  const RawBuffer source = elements_of(tensor);
  Tensor result = Tensor::empty(to, tensor.shape(), tensor.dtype());
  const RawBuffer target = elements_of(result);
  if (from.device().id == to.device().id) {
    // The second wait keeps the source as it is until the copy has read it.
    to.wait(from.record());
    to.copy_bytes(source, target);
    from.wait(to.record());
  } else {
    std::vector<std::byte> bytes(source.size_bytes());
    from.read_bytes(source, bytes);
    to.write_bytes(target, bytes);
  }
  return result;
}

}  // namespace

Tensor Tensor::to(DType dtype) const {
  return dtype == this->dtype() ? *this : copied("to", *this, dtype, layout_of(*this).order());
}

Tensor Tensor::to(const ComputeClient& client) const {
  if (detail::stream_of(client) == detail::stream_of(this->client())) return *this;
  return with_gradient("to", moved(*this, client), {*this}, {}, [from = this->client()](const Backward& backward) {
    return std::vector{backward.gradient().to(from)};
  });
}

Tensor Tensor::contiguous() const {
  return is_contiguous() ? *this : copied("contiguous", *this, dtype(), Layout::row_major(shape()).order());
}

Tensor Tensor::clone() const { return copied("clone", *this, dtype(), layout_of(*this).order()); }

DeviceTensor Tensor::readable(DType dtype) const {
  const NoGrad no_history;
  return to(dtype).contiguous().device_tensor();
}

void Tensor::require_one_element() const {
  if (element_count() != 1) refuse("item", format("{} has {} elements, not one", describe(*this), element_count()));
}

std::vector<PinnedBuffer<u8>> detail::read_tensors(const std::vector<Tensor>& tensors, DType dtype) {
  const NoGrad no_history;
  std::vector<Tensor> plain;
  plain.reserve(tensors.size());
  for (const Tensor& tensor : tensors) plain.push_back(tensor.to(dtype).contiguous());
  ruda::evaluate(plain);

  std::vector<PinnedBuffer<u8>> copies;
  std::vector<const ComputeClient*> clients;
  for (const Tensor& tensor : plain) {
    const ComputeClient& client = tensor.client();
    const RawBuffer bytes = elements_of(tensor);
    client.copy_bytes(bytes, copies.emplace_back(client.pinned<u8>(bytes.size_bytes())).raw());
    const auto is_same = [&](const ComputeClient* known) { return identity_of(*known) == identity_of(client); };
    if (std::ranges::none_of(clients, is_same)) clients.push_back(&client);
  }
  for (const ComputeClient* client : clients) client->sync();
  return copies;
}

}  // namespace ruda
