#pragma once

#include <exception>
#include <optional>

#include <ruda/codegen/variant.hpp>

#include "backend.hpp"

namespace ruda::detail {

struct ProgramState {
  std::string name;
  std::exception_ptr error;  ///< If set, the rest is empty.
  ir::Function function;
  ir::Hash hash;
  Footprint footprint{function};
  bool line_info = false;
  u32 tag = 0;  ///< Names this program in what its launches report. Equal code may come from different lines.

  /// How errors speak of a parameter or an allocation.
  std::string describe(ir::Id declaration) const;
};

/// A `ProgramState::tag` that no other program has.
u32 next_program_tag();

/// The code for one variant of a program, from the device's memory cache, else the disk cache, else the compiler.
std::shared_ptr<Executable> load_program(Device& device, const ProgramState& program, const codegen::Variant& variant);

}  // namespace ruda::detail
