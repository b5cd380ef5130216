#include "support/pytorch.hpp"

#include "support/format.hpp"
#include "support/matrices.hpp"
#include "support/paths.hpp"
#include "support/process.hpp"
#include "support/skip.hpp"

namespace ruda::test {

bool PyTorchComparison::is_there_or_skip() {
  static const bool is_there = find_tool("python3") && run({"python3", "-c", "import torch"}).ok();
  if (!is_there) skip("python3 cannot import torch; install PyTorch, or put it on PYTHONPATH");
  return is_there;
}

void PyTorchComparison::add(const std::string& expression, const std::vector<Named>& inputs,
                            const DeviceTensor& result) {
  for (const auto& [name, tensor] : inputs) write("input", name, tensor);
  write("case", expression, result);
}

void PyTorchComparison::add_gradients(const DeviceTensor& output_gradient, const std::vector<Named>& gradients) {
  write("given", "", output_gradient);
  for (const auto& [name, tensor] : gradients) write("gradient", name, tensor);
}

void PyTorchComparison::add_result(const std::string& expression, const DeviceTensor& result) {
  write("result", expression, result);
}

void PyTorchComparison::check() const {
  const TempFolder folder;
  write_file(folder / "lines", lines_);
  write_file(folder / "numbers", numbers_);
  const RunResult result = run({"python3", source_root() / "tests/support/programs/compare.py", folder.path()});
  INFO(result.describe());
  CHECK(result.ok());
}

void PyTorchComparison::write(std::string_view kind, const std::string& text, const DeviceTensor& tensor) {
  lines_ += detail::format("{}\t{}\t{}\t{}\n", kind, text, name_of(tensor.dtype()), to_string(tensor.shape()));
  const std::vector<f64> values = values_of(client_, tensor);
  numbers_.append(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(f64));
}

}  // namespace ruda::test
