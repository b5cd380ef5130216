#pragma once

#include <string>
#include <vector>

#include <ruda/codegen/compile.hpp>

namespace ruda::cli {

/// A kernel's code for one target, as PTX or as a cubin.
struct ExportedImage {
  codegen::Target target;
  bool is_ptx = true;
  std::string general{};
  std::string typical{};  ///< Empty if there is only the general code.
};

/// `text` with all that a C identifier cannot have replaced.
std::string c_identifier(std::string_view text);

/// A C header that holds the images, and defines `NAME_load` and `NAME_launch`. `variant` is what all of them assume.
std::string export_header(const std::string& name, const ir::Function& function, const codegen::Variant& variant,
                          std::vector<ExportedImage> images);

}  // namespace ruda::cli
