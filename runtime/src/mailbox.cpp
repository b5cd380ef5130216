#include "mailbox.hpp"

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstring>
#include <utility>

#include <ruda/ir/error.hpp>
#include <ruda/ir/text.hpp>

#include "device_state.hpp"
#include "hardware_faults.hpp"
#include "log.hpp"
#include "support/format.hpp"

namespace ruda::detail {
namespace {

using ir::Op;

std::string message_text(const ir::Function& function, const ir::Inst& message, std::span<const u64> words) {
  std::vector<ir::ScalarBits> values;
  for (usize i = 0; i < message.operands.size(); ++i)
    values.push_back({function[message.operands[i]].type.dtype, words[i]});
  return ir::format_message(message.text, values);
}

}  // namespace

std::string describe_bad_access(const ProgramState& program, const ir::Inst& access, const abi::Failure& failure) {
  if (ir::info(access.op).rule == ir::Rule::hardware) return describe_hardware_fault(program, access, failure);
  const ir::Function& function = program.function;
  const ir::Id root = function.root_of(access.operands[0]);
  const ir::Type memory = function[root].type;
  // A negative index has wrapped, and no real one is that large.
  const auto index = static_cast<i64>(failure.values[0]);
  const auto [_, length, third] = failure.values;
  const bool is_slice = ir::find_derivation(function, access.operands[0], Op::slice) != nullptr;
  const std::string name = (is_slice ? "a slice of " : "") + program.describe(root);
  if (access.op == Op::slice) {
    return format("slice({}, {}) of {}, but its length is {}", index, static_cast<i64>(third), name, length);
  }
  const std::string_view verb =
      access.op == Op::load ? "read of" : (access.op == Op::store ? "write to" : "atomic access to");
  if (memory.kind == ir::Kind::view) {
    return format("{} {} at index {} of axis {}, but its length is {}", verb, name, index, third, length);
  }
  const usize count = function.access_type(access).bytes() / memory.bytes();
  const std::string elements = count > 1 ? format("{} elements of ", count) : "";
  const bool is_named = !function[root].text.empty() && !is_slice;
  return format("{} {}{}, but its length is {}", verb, elements,
                is_named ? format("{}[{}]", name, index) : format("{} at index {}", name, index), length);
}

namespace {

std::exception_ptr explain(const ProgramState* program, const abi::Failure& failure) {
  if (program == nullptr || (failure.site >= program->function.insts.size() && failure.site != deadlock_site)) {
    return std::make_exception_ptr(KernelError("a kernel failed, and a stray write has damaged its report"));
  }
  const std::string kernel = "kernel " + ir::quote(program->name);
  if (failure.site == deadlock_site) {
    return std::make_exception_ptr(KernelError(
        format("{}: deadlock: some units wait at sync_group for others that wait in a plane operation (group {})",
               kernel, failure.group)));
  }
  const ir::Inst& site = program->function[failure.site];
  const std::string line = program->function.describe(site.location);
  const auto with_place = [&](const std::string& what) {
    return format("{}{}: {} (group {}, unit {})", kernel, line.empty() ? "" : " (" + line + ")", what, failure.group,
                  failure.unit);
  };
  if (ir::info(site.op).rule == ir::Rule::hardware &&
      abi::FaultCode::unpack(failure.values[2]).fault > abi::Fault::bad_group) {
    return std::make_exception_ptr(KernelError(with_place(describe_hardware_fault(*program, site, failure))));
  }
  if (site.op != Op::fail)
    return std::make_exception_ptr(BoundsError(with_place(describe_bad_access(*program, site, failure))));
  const std::string text = message_text(program->function, site, failure.values);
  return std::make_exception_ptr(AssertionError(with_place("assertion failed" + (text.empty() ? "" : ": " + text))));
}

template <class T>
bool is_set(T& word) {
  return std::atomic_ref(word).load(std::memory_order_relaxed) != 0;
}

}  // namespace

Mailbox::Mailbox(DeviceState& device, Stream& stream)
    : device_(device),
      stream_(stream),
      status_(device.allocate(sizeof(abi::Status), stream)),
      mapped_(device.allocate_pinned(sizeof(abi::Mailbox))) {
  Access::use(mapped_, stream);
  std::memset(host_pointer(mapped_), 0, sizeof(abi::Mailbox));
  reset_status();
}

void Mailbox::reset_status() {
  const abi::Status fresh{0, 0, mapped_.address()};
  const RawBuffer staged = device_.stage(std::as_bytes(std::span(&fresh, 1)));
  Access::use(staged, stream_);
  stream_.queue().copy(status_.address(), staged.address(), sizeof fresh);
}

bool Mailbox::has_mail() const { return is_set(mail().failure.tag) || is_set(mail().prints[0]); }

void Mailbox::write_prints(const FindProgram& find) const {
  std::string text;
  for (std::span<const u64> rest = mail().prints; !rest.empty() && rest[0] != 0;) {
    const ProgramState* program = find(static_cast<u32>(rest[0]));
    const u64 site = rest[0] >> 32;
    if (program == nullptr || site >= program->function.insts.size()) break;
    const ir::Inst& print = program->function.insts[site];
    if (print.op != Op::print || print.operands.size() >= rest.size()) break;
    text += message_text(program->function, print, rest.subspan(1)) + '\n';
    rest = rest.subspan(1 + print.operands.size());
  }
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    log(LogLevel::warning, "print_: cannot write to standard output");
  }
  if (mail().prints_dropped != 0) {
    log(LogLevel::warning, "print_: some lines were dropped because the buffer was full; print less between syncs");
  }
}

std::exception_ptr Mailbox::collect(const FindProgram& find) {
  if (mail().prints[0] != 0) {
    write_prints(find);
    mail().prints.fill(0);
    mail().prints_dropped = 0;
  }
  const abi::Failure failure = std::exchange(mail().failure, {});
  reset_status();
  return failure.tag == 0 ? nullptr : explain(find(failure.tag), failure);
}

}  // namespace ruda::detail
