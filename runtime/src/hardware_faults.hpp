#pragma once

#include <string>

#include "program_state.hpp"

namespace ruda::detail {

/// What a unit waits for that is stuck at `op`.
std::string_view awaited(ir::Op op);

/// What went wrong at an instruction of `ir::Rule::hardware`.
std::string describe_hardware_fault(const ProgramState& program, const ir::Inst& inst, const abi::Failure& failure);

}  // namespace ruda::detail
