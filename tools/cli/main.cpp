// The command line's grammar. What each subcommand does is in commands/.

#include <algorithm>
#include <functional>
#include <iostream>

#include <CLI/CLI.hpp>

#include <ruda/version.hpp>

#include "commands/commands.hpp"
#include "kernels/builtin.hpp"
#include "output/terminal.hpp"
#include "support/format.hpp"
#include "system/text.hpp"

namespace ruda::cli {
namespace {

constexpr const char* examples = R"(Examples:
  ruda ptx add --arch sm_90            a built-in kernel
  ruda stats blas.matmul --dtype f16   the kernel that a library picks
  ruda ptx blur.cpp --kernel blur      a kernel in your own file
  ruda stats blur.ir --unchecked       a kernel saved as IR text
  ruda dump -- ./program               every kernel that a program compiles
  ruda check -- ./program              races and other faults in its kernels
  ruda profile -- ./program            the time of each of its kernels

`ruda COMMAND --help` lists a command's options.)";

class CommandLine {
 public:
  CommandLine() {
    app_.set_version_flag("-V,--version", detail::format("ruda {} (LLVM {})", library_version, codegen::llvm_version()),
                          "Print the version and exit");
    app_.add_option_function<std::string>("--color", set_color, "auto, always or never")->type_name("WHEN");
    app_.require_subcommand(0, 1)->fallthrough();
    app_.get_formatter()->column_width(28);
    add_kernel_commands();
    add_file_commands();
    add_machine_commands();
    app_.footer(examples);
  }

  int run(std::vector<std::string> words) {
    // What follows `--` belongs to another program: the C++ compiler, or the one that a command runs.
    if (const auto mark = std::ranges::find(words, "--"); mark != words.end()) {
      passed_on_.assign(mark + 1, words.end());
      words.erase(mark, words.end());
    }
    request_.kernel.source.compiler_flags = passed_on_;
    check_command_name(words);

    try {
      std::ranges::reverse(words);
      app_.parse(words);
    } catch (const CLI::Success& help_or_version) {
      return app_.exit(help_or_version);
    } catch (const CLI::ParseError& error) {
      const std::string command = app_.get_subcommands().empty() ? "" : app_.get_subcommands()[0]->get_name() + ' ';
      detail::fail<ArgumentError>("{}\nRun `ruda {}--help` for usage.", error.what(), command);
    }
    if (app_.get_subcommands().empty()) {
      std::cerr << app_.help();
      return exit_usage;
    }
    return actions_.at(app_.get_subcommands()[0])();
  }

 private:
  static void set_color(const std::string& when) {
    if (when != "auto" && when != "always" && when != "never") {
      detail::fail<ArgumentError>("--color takes auto, always or never, not {}", printable(when));
    }
    set_color_mode(when == "auto" ? ColorMode::automatic : when == "always" ? ColorMode::always : ColorMode::never);
  }

  void check_command_name(const std::vector<std::string>& words) const {
    if (words.empty() || words[0].starts_with('-')) return;
    std::vector<std::string> names;
    for (const CLI::App* known : app_.get_subcommands([](const CLI::App*) { return true; })) {
      if (known->get_name() == words[0]) return;
      names.push_back(known->get_name());
    }
    detail::fail<ArgumentError>("{} is not a command; the commands are {}", printable(words[0]), detail::join(names));
  }

  CLI::App& command(const char* group, const char* name, const char* summary, std::function<int()> action) {
    CLI::App* added = app_.add_subcommand(name, summary)->group(group);
    actions_[added] = std::move(action);
    return *added;
  }

  static CLI::Option* add_sizes(CLI::App& to, const char* name, std::vector<u32>& sizes, const char* help) {
    const auto parse = [name, &sizes](const std::string& text) { sizes = parse_sizes(name, text); };
    return to.add_option_function<std::string>(name, parse, help);
  }

  void add_json(CLI::App& to) { to.add_flag("--json", json_, "Write JSON"); }

  void add_output(CLI::App& to) {
    to.add_option("-o,--output", output_, "Write to a file instead of standard output")->type_name("FILE");
  }

  void add_source_options(CLI::App& to) {
    SourceOptions& source = request_.kernel.source;
    const auto repeatable = [&](const char* name, std::vector<std::string>& values, const char* value,
                                const char* help) {
      return to.add_option(name, values, help)->allow_extra_args(false)->type_name(value)->group("C++ files");
    };
    repeatable("-I", source.include_folders, "FOLDER", "Look for headers there too");
    repeatable("-D", source.definitions, "NAME[=VALUE]", "Define a macro");
    CLI::Option* run_main =
        to.add_flag("--run", source.run_main, "Run main too, to find kernels that are not global")->group("C++ files");
    repeatable("--arg", source.main_arguments, "TEXT", "One argument for main")->needs(run_main);
    to.footer("A C++ file is compiled with $CXX or c++, which also gets whatever follows `--`. Its globals are run.");
  }

  void add_builtin_options(CLI::App& to) {
    Selection& kernel = request_.kernel;
    to.add_option("-a,--arch", kernel.architecture, "sm_75 to sm_120, or cpu (default: the first GPU's, else Hopper)")
        ->type_name("TARGET");
    for (CLI::Option* option : {
             to.add_option("--dtype", kernel.dtype, "The element type")->type_name("TYPE"),
             to.add_option("--shape", kernel.shape, "The sizes, by name or all in order")->type_name("M=64,..."),
             to.add_option("--transposed", kernel.transposed, "An op's matrices that are stored by columns")
                 ->allow_extra_args(false)
                 ->delimiter(',')
                 ->type_name("NAME,..."),
         }) {
      option->group("Built-in kernels and library ops");
    }
  }

  CLI::App& selecting(CLI::App& to) {
    Selection& kernel = request_.kernel;
    to.add_option("KERNEL", kernel.origin,
                  "A built-in kernel, an op, a C++ file, an IR file, or - for IR on standard input")
        ->required()
        ->type_name("");
    to.add_option("-k,--kernel", kernel.label, "Which of a file's or an op's kernels")->type_name("NAME");
    add_builtin_options(to);
    add_source_options(to);
    return to;
  }

  CLI::App& compiling(CLI::App& to) {
    selecting(to);
    for (CLI::Option* option : {
             to.add_flag("--unchecked", request_.unchecked, "Leave out bounds checks, as launch_unchecked does"),
             add_sizes(to, "--units", request_.units, "Specialise for one group size")->type_name("X[,Y,Z]"),
             to.add_flag("--flat-grid", request_.flat_grid, "Assume one group along y and z"),
             to.add_flag("--general", request_.general, "Do not assume aligned, disjoint arguments of ordinary size"),
             to.add_flag("--line-info", request_.line_info, "Map the code to source lines"),
         }) {
      option->group("Compilation");
    }
    return to;
  }

  void add_kernel_commands() {
    constexpr const char* group = "Look at kernels (no GPU needed)";

    CLI::App& listing = command(group, "list", "List the built-in kernels and ops, or the kernels of one op or file",
                                [this] { return list(request_.kernel, json_); });
    listing.add_option("FILE", request_.kernel.origin, "A C++ or IR file, or an op")->type_name("");
    add_builtin_options(listing);
    add_json(listing);
    add_source_options(listing);

    CLI::App& ir = selecting(command(group, "ir", "Show a kernel's IR",
                                     [this] { return show_ir(request_.kernel, !no_locations_, output_); }));
    ir.add_flag("--no-locations", no_locations_, "Leave out files and lines");
    add_output(ir);

    CLI::App& llvm = compiling(command(group, "llvm", "Show its LLVM IR, optimised",
                                       [this] { return show_llvm(request_, !unoptimized_, output_); }));
    llvm.add_flag("--unoptimized", unoptimized_, "Show it as it is first lowered");
    add_output(llvm);

    add_output(compiling(command(group, "ptx", "Show its PTX, or with --arch cpu its host assembly",
                                 [this] { return show_ptx(request_, output_); })));
    add_output(compiling(command(group, "sass", "Show its GPU machine code (needs ptxas and nvdisasm)",
                                 [this] { return show_sass(request_, output_); })));
    add_json(compiling(command(group, "stats", "Show its registers, spills and shared memory",
                               [this] { return stats(request_, json_); })));

    CLI::App& stages = compiling(command(group, "pipeline", "Show every stage, with its time",
                                         [this] { return pipeline(request_, summary_, json_); }));
    stages.add_flag("-s,--summary", summary_, "Show only the times");
    add_json(stages);

    CLI::App& exporting = compiling(command(group, "export", "Write its code, and a C header that needs no ruda",
                                            [this] { return export_kernel(request_, export_); }));
    exporting.get_option("--arch")->description("One or more of sm_75 to sm_120, with commas between them");
    exporting.add_option("-o,--output", export_.folder, "Where the files go (default: here)")->type_name("FOLDER");
    exporting.add_option("--name", export_.name, "The stem of its files and functions")->type_name("NAME");
    exporting.add_flag("--cubin", export_.cubins, "Write machine code in place of PTX (needs ptxas)");

    const auto running = [this](const char* name, const char* summary, const std::function<int()>& action) {
      CLI::App& added = command(group, name, summary, [this, action] {
        program_.insert(program_.end(), passed_on_.begin(), passed_on_.end());
        return action();
      });
      added.add_option("PROGRAM", program_, "The program and its arguments; put -- before it")->type_name("");
      return &added;
    };

    CLI::App& dumping = *running("dump", "Run a program, and write out each kernel that it compiles",
                                 [this] { return dump(program_, dump_folder_); });
    dumping.add_option("-o,--output", dump_folder_, "Where the files go (default: ruda-dump)")->type_name("FOLDER");
    dumping.footer("The exit status is the program's.");

    CLI::App& checking = *running("check", "Run a program on the CPU device, and find races and other faults",
                                  [this] { return check(program_, check_); });
    checking.add_option("-k,--kernel", check_.kernels, "Check only this kernel; may be repeated")
        ->allow_extra_args(false)
        ->type_name("NAME");
    checking.add_flag("--nan", check_.nans, "Report the first NaN too");
    checking.footer("The exit status is 1 after a finding, and else the program's.");

    CLI::App& profiling = *running("profile", "Run a program, and show the time of each kernel",
                                   [this] { return profile(program_, output_, json_); });
    profiling.add_option("-o,--output", output_, "Keep the timeline, which Perfetto opens")->type_name("FILE");
    add_json(profiling);
    profiling.footer("The exit status is the program's. With --json, its output goes to standard error.");
  }

  void add_file_commands() {
    CLI::App& showing = command("Look at files", "show", "List the tensors of a safetensors or .npy file", [this] {
      if (!passed_on_.empty()) throw ArgumentError("show takes nothing after --");
      return show_tensors(tensor_file_, json_);
    });
    showing.add_option("FILE", tensor_file_, "The file, an index of shards, or a model's folder")
        ->required()
        ->type_name("");
    add_json(showing);
  }

  void add_machine_commands() {
    const auto plain = [this](const char* name, const char* summary, const std::function<int(bool)>& action) {
      CLI::App& added = command("Look at this machine", name, summary, [this, name, action] {
        if (!passed_on_.empty()) detail::fail<ArgumentError>("{} takes nothing after --", name);
        return action(json_);
      });
      add_json(added);
      return &added;
    };
    plain("devices", "List the GPUs and the CPU device", devices);
    plain("cache", "Show or clear the disk cache of compiled kernels",
          [this](bool json) { return cache_action_ == "clear" ? clear_cache(json) : show_cache(json); })
        ->add_option("ACTION", cache_action_, "What to do (default: show)")
        ->check(CLI::IsMember({"show", "clear"}))
        ->type_name("");
    plain("doctor", "Check each prerequisite, run a kernel, and say how to fix what fails", doctor);
  }

  CLI::App app_{"ruda shows what becomes of a kernel, from C++ to machine code.", "ruda"};
  std::map<const CLI::App*, std::function<int()>> actions_;

  CompileRequest request_;
  ExportRequest export_;
  CheckRequest check_;
  Command program_;
  Command passed_on_;
  std::string output_;
  std::string dump_folder_ = "ruda-dump";
  std::string tensor_file_;
  std::string cache_action_;
  bool json_ = false;
  bool no_locations_ = false;
  bool unoptimized_ = false;
  bool summary_ = false;
};

int run(const std::vector<std::string>& words) {
  if (!words.empty() && words[0] == loader_command) run_loader({words.begin() + 1, words.end()});
  try {
    const int status = CommandLine().run(words);
    if (!std::cout.flush()) throw Error("cannot write to standard output");
    return status;
  } catch (const ArgumentError& error) {
    print_error(error.what());
    return exit_usage;
  } catch (const StartError& error) {
    print_error(error.what());
    return error.status();
  } catch (const std::exception& error) {
    print_error(error.what());
    return exit_failure;
  }
}

}  // namespace
}  // namespace ruda::cli

int main(int argc, char** argv) { return ruda::cli::run({argv + 1, argv + argc}); }
