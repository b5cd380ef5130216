#pragma once

#include <string>

#include "kernels/compilation.hpp"
#include "system/process.hpp"

// One function for each subcommand. Each returns the exit status. An `ArgumentError` that it throws becomes
// `exit_usage`, and any other exception `exit_failure`.
namespace ruda::cli {

inline constexpr int exit_success = 0;
inline constexpr int exit_failure = 1;
inline constexpr int exit_usage = 2;

/// The built-in kernels and ops if the origin is empty, and else that origin's kernels.
int list(const Selection& selection, bool json);

/// These write to the file `output`, or if that is empty to standard output.
int show_ir(const Selection& selection, bool locations, const std::string& output);
int show_llvm(const CompileRequest& request, bool optimized, const std::string& output);
int show_ptx(const CompileRequest& request, const std::string& output);
int show_sass(const CompileRequest& request, const std::string& output);

struct ExportRequest {
  std::string folder = ".";
  std::string name;  ///< Empty means the kernel's own.
  bool cubins = false;
};

int export_kernel(CompileRequest request, const ExportRequest& wanted);

int stats(const CompileRequest& request, bool json);
int pipeline(const CompileRequest& request, bool summary_only, bool json);
int dump(const Command& program, const std::string& folder);

/// Also keeps the timeline in the file `timeline`, unless that is empty.
int profile(const Command& program, const std::string& timeline, bool json);

struct CheckRequest {
  std::vector<std::string> kernels;  ///< Empty means all.
  bool nans = false;
};

int check(const Command& program, const CheckRequest& request);

int show_tensors(const std::string& path, bool json);

int show_cache(bool json);
int clear_cache(bool json);
int devices(bool json);
int doctor(bool json);

}  // namespace ruda::cli
