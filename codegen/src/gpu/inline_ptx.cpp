#include "hardware.hpp"
#include "support/format.hpp"

namespace ruda::codegen::gpu {

Value* emit_inline_ptx(const Workspace& work, const HardwareCall& call) {
  llvm::IRBuilder<>& builder = work.builder;
  Assembly code(builder);
  std::vector<std::string> names;
  for (unsigned lane = 0; call.result != nullptr && lane < call.inst.type.lanes; ++lane) {
    names.push_back(code.out(call.result->getScalarType()));
  }
  for (Value* operand : call.operands) names.push_back(code.in(operand));

  std::string text;
  for (const auto& [literal, operand] : ir::split_ptx(call.inst.text)) {
    for (const char c : literal) text.append(c == '$' ? 2 : 1, c);
    if (operand) text += detail::format("${{{}}}", names.at(*operand).substr(1));
  }
  // The braces keep the text's own registers and labels apart from those of another copy.
  const std::vector<Value*> lanes = code.emit("{\n\t" + text + "\n\t}");
  if (lanes.size() <= 1) return lanes.empty() ? nullptr : lanes[0];
  Value* vector = llvm::PoisonValue::get(call.result);
  for (usize lane = 0; lane < lanes.size(); ++lane) vector = builder.CreateInsertElement(vector, lanes[lane], lane);
  return vector;
}

Value* emit_ptx_module(const Workspace& work, const HardwareCall& call) {
  // Each call of a function brings its declarations.
  if (work.module.getModuleInlineAsm().find(call.inst.text) == std::string::npos)
    work.module.appendModuleInlineAsm(call.inst.text);
  return nullptr;
}

}  // namespace ruda::codegen::gpu
