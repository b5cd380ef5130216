#pragma once

#include <string>
#include <vector>

#include <ruda/runtime/client.hpp>

namespace ruda::test {

/// Holds results against PyTorch's, which it computes on the CPU in `f64` from the same inputs. Give a test case that
/// uses it the tag `[.pytorch]`.
class PyTorchComparison {
 public:
  struct Named {
    std::string name;
    DeviceTensor tensor;
  };

  explicit PyTorchComparison(const ComputeClient& client) : client_(client) {}

  /// Whether `python3` has PyTorch. If not, the test case counts as skipped and should return.
  static bool is_there_or_skip();

  /// Starts a case, in which the Python `expression` of `inputs` should be `result`. It can use `torch`, `F` for
  /// `torch.nn.functional`, and the functions of programs/compare.py. The narrowest float sets the tolerance.
  void add(const std::string& expression, const std::vector<Named>& inputs, const DeviceTensor& result);

  /// Adds to the last case the gradients of some of its inputs, given that of its result.
  void add_gradients(const DeviceTensor& output_gradient, const std::vector<Named>& gradients);

  /// Adds to the last case another expression, which is evaluated after it.
  void add_result(const std::string& expression, const DeviceTensor& result);

  /// Runs all the cases, and fails the test with each that differs.
  void check() const;

 private:
  void write(std::string_view kind, const std::string& text, const DeviceTensor& tensor);

  ComputeClient client_;
  std::string lines_;
  std::string numbers_;
};

}  // namespace ruda::test
