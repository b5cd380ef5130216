#include <ruda/runtime/program.hpp>

#include <atomic>

#include <ruda/codegen/compile.hpp>
#include <ruda/ir/canonical.hpp>
#include <ruda/ir/error.hpp>
#include <ruda/ir/text.hpp>
#include <ruda/ir/verify.hpp>

#include "access.hpp"
#include "binding.hpp"
#include "client_state.hpp"
#include "support/format.hpp"

namespace ruda {
namespace {

using detail::ProgramState;

std::atomic<void (*)(const Program&)> program_observer = nullptr;

void announce(const Program& program) {
  if (const auto observer = program_observer.load()) observer(program);
}

}  // namespace

u32 detail::next_program_tag() {
  static std::atomic<u32> count = 0;
  const u32 tag = ++count;
  return tag != 0 ? tag : ++count;
}

void detail::observe_programs(void (*observer)(const Program&)) { program_observer = observer; }

std::string ProgramState::describe(ir::Id declaration) const {
  const ir::Inst& inst = function[declaration];
  if (!inst.text.empty()) return inst.text;
  if (inst.op == ir::Op::param) return format("argument {}", declaration);
  const std::string line = function.describe(inst.location);
  return format("the {} array{}", inst.type.kind == ir::Kind::shared ? "Shared" : "Local",
                line.empty() ? "" : " from " + line);
}

Program::Program(const ir::Function& function, bool line_info) {
  ir::verify(function);
  auto state = std::make_shared<ProgramState>();
  state->name = function.name;
  state->function = ir::canonicalize(function);
  state->hash = ir::hash(state->function);
  state->line_info = line_info;
  state->tag = detail::next_program_tag();
  try {
    state->footprint = detail::Footprint(state->function);
  } catch (const CompileError&) {
    state->error = std::current_exception();
  }
  state_ = std::move(state);
  announce(*this);
}

Program::Program(std::string name, std::exception_ptr error) {
  if (!error) throw ArgumentError("Program: the error is null");
  auto state = std::make_shared<ProgramState>();
  state->name = std::move(name);
  state->error = std::move(error);
  state_ = std::move(state);
  announce(*this);
}

const ProgramState& Program::usable() const {
  if (state_->error) std::rethrow_exception(state_->error);
  return *state_;
}

const std::string& Program::name() const { return state_->name; }

const ir::Function& Program::function() const { return usable().function; }

ir::Hash Program::hash() const { return usable().hash; }

std::string Program::ir() const { return ir::print(function()); }

std::string Program::ptx(std::string_view architecture, const codegen::Variant& variant) const {
  const codegen::Target target = codegen::Target::parse(architecture);
  if (!target.is_gpu()) throw ArgumentError("ptx: the CPU has no PTX; name a GPU architecture such as sm_90");
  return codegen::compile(function(), {target, variant, state_->line_info}).code;
}

void Program::launch(const ComputeClient& client, const Grid& grid, std::span<const Argument> arguments,
                     Checks checks) const {
  detail::ClientState& state = detail::Access::state(client);
  const detail::Binding binding(usable(), state.device(), grid, arguments, checks, state.status_address());
  if (state_->footprint.syncs_grid) {
    if (const u64 most = state.resident_groups(state_, binding); grid.groups.count() > most) {
      detail::fail<ArgumentError>(
          "kernel {}: it calls sync_grid, so its {} groups must all be resident, but {} holds {}; ask resident_groups",
          ir::quote(name()), grid.groups.count(), state.device().info().id, most);
    }
  }
  if (grid.groups.count() != 0) state.launch(state_, binding, arguments);
}

codegen::Variant Program::variant_for(const ComputeClient& client, const Grid& grid,
                                      std::span<const Argument> arguments, Checks checks) const {
  return detail::Binding(usable(), detail::Access::state(client).device(), grid, arguments, checks, 0).variant();
}

u64 Program::resident_groups(const ComputeClient& client, const Grid& grid, std::span<const Argument> arguments,
                             Checks checks) const {
  detail::ClientState& state = detail::Access::state(client);
  return state.resident_groups(state_, {usable(), state.device(), grid, arguments, checks, state.status_address()});
}

void Program::prepare(const ComputeClient& client, const Grid& grid, std::span<const Argument> arguments,
                      Checks checks) const {
  detail::ClientState& state = detail::Access::state(client);
  const detail::Binding binding(usable(), state.device(), grid, arguments, checks, state.status_address());
  state.prepare(state_, binding.variant());
}

}  // namespace ruda
