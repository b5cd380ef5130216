#pragma once

#include <array>

#include <ruda/runtime/program.hpp>

#include "program_state.hpp"

namespace ruda::detail {

/// A launch's arguments, checked and laid out as the kernel reads them, and the variant that they prove. Making one
/// allocates nothing, because every launch does.
class Binding {
 public:
  /// Throws `ArgumentError` if the grid or an argument does not suit the program or the device.
  Binding(const ProgramState& program, const Device& device, const Grid& grid, std::span<const Argument> arguments,
          Checks checks, u64 status_address);

  const codegen::Variant& variant() const { return variant_; }

  /// What the device runs, which has fewer groups than the user's grid if the variant merges them.
  const Grid& grid() const { return grid_; }

  std::span<const std::byte> bytes() const { return {bytes_.data(), program_.footprint.argument_bytes}; }

 private:
  struct Span {
    u64 begin;
    u64 end;
    bool written;
  };

  void bind_shared(usize dynamic_bytes);
  void bind_grid(const Grid& grid);
  u32 merge_groups();
  void bind_value(usize index, const Argument& argument);
  void bind_memory(usize index, const Argument& argument);
  void bind_array(usize index, u64 address, usize size);
  void bind_view(usize index, const DeviceTensor& tensor);
  void note_span(usize index, u64 begin, u64 end);
  void put(usize offset, u64 word);

  [[noreturn]] void refuse(std::string_view problem) const;
  [[noreturn]] void refuse(usize index, std::string_view problem) const;

  const ProgramState& program_;
  const Device& device_;
  Grid grid_;
  codegen::Variant variant_;
  usize span_count_ = 0;
  std::array<Span, max_argument_bytes / sizeof(u64)> spans_;
  alignas(sizeof(u64)) std::array<std::byte, max_argument_bytes> bytes_;
};

}  // namespace ruda::detail
