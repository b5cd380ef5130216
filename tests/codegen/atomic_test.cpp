#include <ruda/ruda.hpp>

#include "support/column_kernel.hpp"
#include "support/devices.hpp"
#include "support/format.hpp"

namespace ruda::test {
namespace {

using ir::AtomicOp;
using ir::Op;
using ir::Order;

constexpr u32 units = 64;

Number flush_f32(Number x) {
  if (x.dtype != DType::f32 || std::fpclassify(static_cast<f32>(x.real())) != FP_SUBNORMAL) return x;
  return Number::nearest(DType::f32, std::copysign(0.0L, x.real()));
}

/// What a cell holds after `op`. A compare-exchange expects `operand` and stores `desired`.
Number after(AtomicOp op, Number before, Number operand, Number desired) {
  switch (op) {
    case AtomicOp::load: return before;
    case AtomicOp::store:
    case AtomicOp::exchange: return operand;
    case AtomicOp::compare_exchange: return before.bits == operand.bits ? desired : before;
    case AtomicOp::add: return flush_f32(evaluate(Op::add, flush_f32(before), flush_f32(operand)));
    case AtomicOp::min: return evaluate(Op::min, before, operand);
    case AtomicOp::max: return evaluate(Op::max, before, operand);
    case AtomicOp::bit_and: return evaluate(Op::bit_and, before, operand);
    case AtomicOp::bit_or: return evaluate(Op::bit_or, before, operand);
    default: return evaluate(Op::bit_xor, before, operand);
  }
}

bool allows(AtomicOp op, Order order) {
  if (op == AtomicOp::load) return order != Order::release && order != Order::acq_rel;
  return op != AtomicOp::store || (order != Order::acquire && order != Order::acq_rel);
}

/// Runs every operation in every order, each unit on a cell of its own. `turn` varies which scope meets which order.
void check_atomics(const ComputeClient& client, DType dtype, ir::Kind memory, u64 turn) {
  struct Trial {
    AtomicOp op;
    std::string name;
    ColumnKernel::Column returned;
    ColumnKernel::Column cell;
  };
  const bool is_shared = memory == ir::Kind::shared;
  const std::vector<Numbers> columns = operand_columns({dtype, dtype, dtype});
  ColumnKernel kernel(columns[0].size(), 1, units, is_shared ? ir::Kind::array : memory);
  const ir::Type type = kernel.type(dtype);
  const ir::Id initial = kernel.input(columns[0]);
  const ir::Id operand = kernel.input(columns[1]);
  const ir::Id desired = kernel.input(columns[2]);
  const ir::Id shared =
      kernel.emit(Op::shared, {.kind = ir::Kind::shared, .dtype = dtype, .writable = true}, {}, {units});
  const ir::Id unit =
      kernel.emit(Op::cast, kernel.type(DType::u64), {kernel.emit(Op::unit_pos, kernel.type(DType::u32))});

  const u64 scopes = client.device().is_gpu() && client.device().target.sm < 90 ? 3 : 4;
  std::vector<Trial> trials;
  for (u64 op = 0; op <= static_cast<u64>(is_float(dtype) ? AtomicOp::max : AtomicOp::bit_xor); ++op) {
    for (u64 order = 0; order <= static_cast<u64>(Order::seq_cst); ++order) {
      const u64 scope = (order + turn) % scopes;
      Trial trial{static_cast<AtomicOp>(op),
                  detail::format("{} {} {}", ir::info(ir::Attr::atomic).choices[op],
                                 ir::info(ir::Attr::order).choices[order], ir::info(ir::Attr::scope).choices[scope]),
                  {},
                  kernel.column(columns[0])};
      if (!allows(trial.op, static_cast<Order>(order))) continue;
      if (is_shared) kernel.emit(Op::store, {}, {shared, unit, initial});
      std::vector<ir::Id> operands = is_shared ? std::vector{shared, unit} : kernel.address(trial.cell);
      if (trial.op != AtomicOp::load) operands.push_back(operand);
      if (trial.op == AtomicOp::compare_exchange) operands.push_back(desired);
      const bool returns = trial.op != AtomicOp::store;
      const ir::Id old = kernel.emit(Op::atomic, returns ? type : ir::Type{}, operands, {op, order, scope});
      trial.returned = kernel.output(returns ? old : initial);
      if (is_shared) trial.cell = kernel.output(kernel.emit(Op::load, type, {shared, unit}));
      trials.push_back(trial);
    }
  }
  kernel.run(client);

  Mismatches mismatches;
  for (const Trial& trial : trials) {
    for (usize row = 0; row < columns[0].size(); ++row) {
      const std::array inputs{columns[0][row], columns[1][row], columns[2][row]};
      const Number want = after(trial.op, inputs[0], inputs[1], inputs[2]);
      const Number cell = kernel.result(trial.cell, row);
      const Number returned = kernel.result(trial.returned, row);
      if (!cell.matches(want)) mismatches.add(trial.name, to_string(inputs), cell, want);
      if (!returned.matches(inputs[0])) mismatches.add(trial.name + " returns", to_string(inputs), returned, inputs[0]);
    }
  }
  INFO("in " << to_string(ir::Type{.kind = memory, .dtype = dtype, .writable = true}));
  mismatches.check();
}

}  // namespace

TEST_CASE("every atomic operation works on every type, order and kind of memory", "[codegen][atomic][lower_targets]") {
  const ComputeClient client = each_device();
  u64 first_turn = 0;
  for (const DType dtype :
       {DType::i32, DType::u32, DType::i64, DType::u64, DType::f16, DType::bf16, DType::f32, DType::f64}) {
    u64 turn = first_turn++;
    for (const ir::Kind memory : {ir::Kind::array, ir::Kind::view, ir::Kind::shared}) {
      check_atomics(client, dtype, memory, turn++);
    }
  }
}

TEMPLATE_TEST_CASE("contended atomics lose no update", "[codegen][atomic]", i32, u64, f32, f64) {
  using T = TestType;
  const ComputeClient client = each_device();
  const Kernel contend{"contend", [](Array<Atomic<T>>& cells, Array<T>& tickets) {
    Shared<Atomic<T>> subtotal(1);
    if_(UNIT_POS == 0, [&] { subtotal[0].store(0); });
    sync_group();
    const Val<T> ticket = cells[0].fetch_add(1);
    tickets[ABSOLUTE_POS] = ticket;
    cells[1].fetch_min(ticket + 5);
    cells[2].fetch_max(ticket);
    subtotal[0].fetch_add(2, {MemoryOrder::relaxed, MemoryScope::group});
    sync_group();
    if_(UNIT_POS == 0, [&] { cells[3].fetch_sub(subtotal[0].load()); });
  }};
  constexpr int count = 61 * 100;
  const Buffer<T> cells = client.upload(std::vector<T>{0, 1000, 0, 2 * count + 3});
  const Buffer<T> tickets = client.empty<T>(count);
  contend.launch(client, Grid{.groups = 61, .units = 100}, cells, tickets);
  CHECK(client.read(cells) == std::vector<T>{count, 5, count - 1, 3});
  std::vector<bool> taken(count);
  for (const T ticket : client.read(tickets)) taken.at(static_cast<usize>(ticket)) = true;
  CHECK(std::ranges::count(taken, true) == count);
}

TEST_CASE("denormals in atomics", "[codegen][atomic][faults]") {
  const ComputeClient client = each_device();
  const Kernel add{"add", [](Val<f32> tiny, Array<Atomic<f32>>& global, Array<f32>& out) {
    Shared<Atomic<f32>> shared(1);
    shared[0].store(0);
    shared[0].fetch_add(tiny);
    global[0].fetch_add(tiny);
    out[0] = shared[0].load();
    out[1] = global[0].load();
    out[2] = out[2] + tiny;
  }};
  const Buffer<f32> out = client.zeros<f32>(3);
  add.launch(client, Grid{}, 1e-40F, client.zeros<f32>(1), out);
  CHECK(client.read(out) == std::vector<f32>{0, 0, 1e-40F});
}

TEST_CASE("a spin lock among the units of a group terminates and excludes", "[codegen][atomic]") {
  const ComputeClient client = each_device();
  const Kernel count{"count", [](Array<Atomic<u32>>& locks, Array<u32>& totals) {
    const auto is_held = [&] { return locks[GROUP_POS].compare_exchange(0, 1, MemoryOrder::acquire) != 0; };
    while_(is_held, [] {});
    totals[GROUP_POS] += UNIT_POS;
    locks[GROUP_POS].store(0, MemoryOrder::release);
  }};
  const Buffer<u32> totals = client.zeros<u32>(3);
  count.launch(client, Grid{.groups = 3, .units = 70}, client.zeros<u32>(3), totals);
  CHECK(client.read(totals) == std::vector<u32>(3, 69 * 70 / 2));
}

TEST_CASE("a unit can wait for a later unit of its group", "[codegen][atomic]") {
  const ComputeClient client = each_device();
  const Kernel relay{"relay", [](Array<Atomic<u32>>& done, Array<u32>& log) {
    const Val<u32> turn = GROUP_DIM - 1 - UNIT_POS;
    while_([&] { return done[0].load(MemoryOrder::acquire) != turn; }, [] {});
    log[turn + 1] = log[turn] + UNIT_POS;
    done[0].store(turn + 1, MemoryOrder::release);
  }};
  const Buffer<u32> log = client.zeros<u32>(41);
  relay.launch(client, Grid{.units = 40}, client.zeros<u32>(1), log);
  CHECK(client.read(log).back() == 39 * 40 / 2);
}

}  // namespace ruda::test
