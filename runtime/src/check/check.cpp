#include "check/check.hpp"

#include <cstring>

#include "check/scheduler.hpp"
#include "check/settings.hpp"
#include "cpu/executable.hpp"

namespace ruda::detail::check {
namespace {

u64 word_at(const std::byte* arguments, usize offset) {
  u64 word = 0;
  std::memcpy(&word, arguments + offset, sizeof word);
  return word;
}

/// By parameter.
Buffers find_buffers(const std::vector<ParamUse>& params, const std::byte* arguments) {
  Buffers buffers;
  for (const ParamUse& param : params) {
    buffers.push_back(param.type.is_global() ? find_buffer(word_at(arguments, param.offset)) : nullptr);
  }
  return buffers;
}

class CheckedExecutable final : public cpu::CpuExecutable {
 public:
  CheckedExecutable(const std::string& object_code, const ProgramState& program, const codegen::Variant& variant)
      : CpuExecutable(object_code, program.function, program.footprint), kernel_(program, variant) {}

  Task task(cpu::Workers&, const Grid& grid, std::vector<std::byte> arguments) const override {
    Buffers buffers = find_buffers(kernel_.program.footprint.params, arguments.data());
    return [this, grid, buffers = std::move(buffers), bytes = std::move(arguments)] {
      note_checked(kernel_.program.name);
      Launch launch(kernel_, modelled(), unmerged(grid, bytes.data()), bytes.data(), entry(), stack_bytes());
      launch.buffers = buffers;
      run_checked(launch);
    };
  }

 private:
  Grid unmerged(Grid grid, const std::byte* arguments) const {
    if (kernel_.variant.merged_groups > 1) {
      const u64 tag_and_count = word_at(arguments, kernel_.program.footprint.status_offset + sizeof(u64));
      const std::array counts{&grid.groups.x, &grid.groups.y, &grid.groups.z};
      *counts.at(kernel_.variant.merged_axis) = static_cast<u32>(tag_and_count >> 32);
    }
    return grid;
  }

  CheckedKernel kernel_;
};

/// A kernel that runs as usual. Nobody sees what it writes, so every buffer that it may write counts as written.
class TrustedExecutable final : public cpu::CpuExecutable {
 public:
  TrustedExecutable(const std::string& object_code, const ProgramState& program)
      : CpuExecutable(object_code, program.function, program.footprint), params_(program.footprint.params) {}

  Task task(cpu::Workers& workers, const Grid& grid, std::vector<std::byte> arguments) const override {
    Buffers buffers = find_buffers(params_, arguments.data());
    return [this, buffers = std::move(buffers), plain = CpuExecutable::task(workers, grid, std::move(arguments))] {
      for (usize i = 0; i < buffers.size(); ++i) {
        if (buffers[i] && params_[i].written) buffers[i]->written.mark_all();
      }
      plain();
    };
  }

 private:
  std::vector<ParamUse> params_;
};

}  // namespace

bool watches(const Device& device) { return settings().enabled && !device.info().is_gpu(); }

void adjust(codegen::Options& options, const ProgramState& program) {
  if (!settings().selects(program.name)) return;
  options.probes = settings().nans ? codegen::Probes::nans : codegen::Probes::memory;
  options.variant.checked = true;
  options.variant.merged_groups = 1;
  options.variant.merged_axis = 0;
}

std::shared_ptr<Executable> load(const std::string& object_code, const ProgramState& program,
                                 const codegen::Variant& variant) {
  if (!settings().selects(program.name)) return std::make_shared<TrustedExecutable>(object_code, program);
  return std::make_shared<CheckedExecutable>(object_code, program, variant);
}

}  // namespace ruda::detail::check
