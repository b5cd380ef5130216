#include <cstring>

#include "cpu/model/model.hpp"
#include "cpu/model/numbers.hpp"
#include "mapped_view.hpp"

namespace ruda::detail::cpu {

using ir::Op;

/// The bytes of a bulk copy, in pieces that are contiguous on both sides.
struct Model::Transfer {
  struct Piece {
    i64 near;        ///< From the start of the place in shared memory.
    std::byte* far;  ///< Null outside the tensor.
    usize bytes;
  };

  std::vector<Piece> pieces;
  usize bytes = 0;
};

Model::Transfer Model::transfer_of(const Call& call) const {
  const bool stores = call.inst.op == Op::bulk_store;
  const ir::Place& far = call.places[stores ? 0 : 1];
  const ir::Place& near = call.places[stores ? 1 : 0];
  const ir::Inst& memory = kernel_->function[call.inst.operands[far.operand]];
  const usize element = memory.type.bytes();
  if (memory.op != Op::tensor_map) {
    const usize bytes = call.words[far.count_operand.value_or(0)] * element;
    return {{{0, call.pointer(far.operand), bytes}}, bytes};
  }

  const auto map = TensorMapUse::of(kernel_->function, memory);
  const MappedView view(kernel_->footprint.params[map.param], static_cast<const std::byte*>(group_->arguments));
  const u64 start = call.words[near.operand];
  Transfer transfer{{}, near.elements * element};
  for (u64 flat = 0; flat < near.elements; ++flat) {
    u64 address = view.address;
    bool is_inside = true;
    u64 rest = flat;
    for (usize axis = map.box.size(); axis-- > 0; rest /= map.box[axis]) {
      const auto index = static_cast<u64>(static_cast<i32>(call.words[far.operand + 1 + axis])) + rest % map.box[axis];
      is_inside = is_inside && index < view.extents[axis];
      address += index * view.strides[axis] * element;
    }
    const Transfer::Piece piece{static_cast<i64>(ir::swizzled(start + flat * element, map.swizzle) - start),
                                is_inside ? static_cast<std::byte*>(to_pointer(address)) : nullptr, element};
    if (Transfer::Piece* last = transfer.pieces.empty() ? nullptr : &transfer.pieces.back();
        last != nullptr && last->near + static_cast<i64>(last->bytes) == piece.near &&
        (last->far == nullptr ? nullptr : last->far + last->bytes) == piece.far) {
      last->bytes += element;
    } else {
      transfer.pieces.push_back(piece);
    }
  }
  return transfer;
}

/// Outside its tensor, a load still writes zeros, but a store reads nothing.
void Model::tell_of(const Call& call, const Transfer& transfer, const std::byte* near, Ticket reads,
                    Ticket writes) const {
  if (observer_ == nullptr) return;
  const bool stores = call.inst.op == Op::bulk_store;
  for (const Transfer::Piece& piece : transfer.pieces) {
    const std::byte* from = stores ? near + piece.near : piece.far;
    const std::byte* to = stores ? piece.far : near + piece.near;
    if (piece.far != nullptr) observer_->on_touch(call.site, {from, piece.bytes}, false, reads);
    if (to != nullptr) observer_->on_touch(call.site, {to, piece.bytes}, true, writes);
  }
}

void Model::copy_async(const Call& call) {
  const usize element = type_of(call, 0).bytes();
  const std::span to(call.pointer(0), call.places[0].elements * element);
  const std::span from(call.pointer(call.places[1].operand), call.last() * element);
  std::memset(to.data(), 0xff, to.size());
  unit().copies.add([to, from] {
    std::memset(to.data(), 0, to.size());
    if (!from.empty()) std::memcpy(to.data(), from.data(), from.size());
  });
  const Ticket ticket{Queue::copies, group_->running(), unit().copies.added()};
  tell(&Observer::on_touch, call.site, from, false, ticket);
  tell(&Observer::on_touch, call.site, to, true, ticket);
}

void Model::bulk_load(const Call& call, bool is_dropped) {
  const auto transfer = std::make_shared<Transfer>(transfer_of(call));
  if (is_dropped) transfer->pieces.clear();
  const auto send = [&](i64 offset) {
    std::byte* to = call.pointer(0) + offset;
    Barrier& barrier = barrier_at(call.site, call.pointer(call.places[2].operand) + offset);
    for (const Transfer::Piece& piece : transfer->pieces) std::memset(to + piece.near, 0xff, piece.bytes);
    ++barrier.loads.number;
    tell_of(call, *transfer, to, barrier.loads, barrier.loads);
    tell(&Observer::on_promise, &barrier, barrier.loads);
    barrier.landings.emplace_back([this, site = call.site, &barrier, to, transfer] {
      for (const auto& [near, far, bytes] : transfer->pieces) {
        far != nullptr ? std::memcpy(to + near, far, bytes) : std::memset(to + near, 0, bytes);
      }
      tell(&Observer::on_land, &barrier);
      count_at(site, barrier, 0, -static_cast<i64>(transfer->bytes));
    });
  };
  if (ir::is_zero(kernel_->function, call.inst.operands.back())) send(0);
  for (usize peer = 0; peer < cluster().size(); ++peer) {
    if ((call.last() >> peer & 1) != 0) send(group_->peer_offsets.at(peer));
  }
  gang_->wake();
}

void Model::bulk_store(const Call& call) {
  Transfer whole = transfer_of(call);
  const std::byte* from = call.pointer(call.places[1].operand);
  const usize number = unit().stores.added() + 1;
  tell_of(call, whole, from, {Queue::sources, group_->running(), number}, {Queue::stores, group_->running(), number});
  unit().stores.add([transfer = std::move(whole), from, dtype = type_of(call, 0).dtype,
                     reduce = call.inst.attr<ir::Reduce>(ir::Attr::reduce)] {
    for (const auto& [near, far, bytes] : transfer.pieces) {
      if (far == nullptr) continue;
      if (reduce == ir::Reduce::none) std::memcpy(far, from + near, bytes);
      for (usize i = 0; reduce != ir::Reduce::none && i < bytes; i += size_of(dtype)) {
        reduce_into(far + i, from + near + i, dtype, reduce);
      }
    }
  });
}

}  // namespace ruda::detail::cpu
