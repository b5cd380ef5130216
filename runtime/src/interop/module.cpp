#include "interop/module.hpp"

#include <algorithm>

#include <ruda/ir/error.hpp>
#include <ruda/ir/text.hpp>

#include "cuda/attributes.hpp"
#include "files.hpp"
#include "interop/foreign.hpp"
#include "interop/image.hpp"
#include "loan.hpp"
#include "support/format.hpp"

namespace ruda {
namespace detail {
namespace {

void check_loaded(cuda::Result result, std::string_view origin, std::string_view log = "") {
  if (result == cuda::success) return;
  if (result == cuda::error_out_of_memory || cuda::is_sticky(result)) cuda::throw_error(result, "loading a module");
  fail<CompileError>("{}: the driver rejects it: {}{}{}", origin, cuda::describe(result), log.empty() ? "" : "\n", log);
}

class LoadedImage : public Interface {
 public:
  LoadedImage(std::shared_ptr<cuda::PrimaryContext> context, std::string_view origin, std::string image)
      : context_(std::move(context)), image_(std::move(image)) {
    std::string errors(usize{1} << 16, '\0');
    std::array keys{cuda::jit_error_log, cuda::jit_error_log_size};
    std::array<void*, keys.size()> values{errors.data(), cuda::as_option(errors.size() - 1)};
    const cuda::Result result =
        cuda::Current(*context_)->module_load_with(&handle_, image_.c_str(), keys.size(), keys.data(), values.data());
    check_loaded(result, origin, errors.substr(0, errors.find('\0')));
  }

  ~LoadedImage() override { cuda::Current(*context_)->module_unload(handle_); }

  cuda::Module handle() const { return handle_; }

 private:
  std::shared_ptr<cuda::PrimaryContext> context_;
  std::string image_;  // the driver loads functions lazily, and does not promise to have copied it
  cuda::Module handle_ = nullptr;
};

}  // namespace

ModuleState::ModuleState(const ComputeClient& client, std::string origin, std::string image)
    : origin_(std::move(origin)), hash_(ir::Hash::of(image)) {
  ClientState& state = Access::state(client);
  state.throw_if_pending();
  check_image(origin_, image);
  context_ = gpu_queue(origin_, state).context();
  require_recent_driver(origin_, client.device());
  const auto loaded = std::make_shared<const LoadedImage>(context_, origin_, std::move(image));
  handle_ = loaded->handle();
  loan_ = Buffer<u8>(borrow(state.shared(), 0, 0, MemoryKind::device, loaded));
}

std::vector<std::string> ModuleState::function_names() const {
  constexpr std::string_view doing = "listing a module's functions";
  const cuda::Current driver(*context_);
  unsigned count = 0;
  cuda::check(driver->module_function_count(&count, handle_), doing);
  std::vector<cuda::Function> functions(count);
  if (count != 0) cuda::check(driver->module_functions(functions.data(), count, handle_), doing);
  std::vector<std::string> names;
  for (const cuda::Function function : functions) {
    const char* name = nullptr;
    cuda::check(driver->function_name(&name, function), doing);
    names.emplace_back(name);
  }
  std::ranges::sort(names);
  return names;
}

std::shared_ptr<const FunctionState> ModuleState::function(const std::string& name) {
  const std::scoped_lock lock(mutex_);
  if (const auto found = functions_.find(name); found != functions_.end()) return found->second;
  return functions_.emplace(name, load_function(name)).first->second;
}

std::shared_ptr<const FunctionState> ModuleState::load_function(const std::string& name) const {
  const cuda::Current driver(*context_);
  cuda::Function handle = nullptr;
  const bool is_name = !name.empty() && name.find('\0') == std::string::npos;
  const cuda::Result found = is_name ? driver->module_function(&handle, handle_, name.c_str()) : cuda::error_not_found;
  if (found == cuda::error_not_found) {
    constexpr usize max_listed = 20;
    std::vector<std::string> names = function_names();
    if (names.size() > max_listed) names.insert(names.erase(names.begin() + max_listed, names.end()), "and more");
    fail<ArgumentError>("{} has no kernel {}; it has {}", origin_, ir::quote(name),
                        names.empty() ? "none" : join(names));
  }
  check_loaded(found, origin_);

  // The driver does not say how many parameters there are, except by refusing the one after the last.
  std::vector<usize> sizes;
  for (usize offset = 0, size = 0;; sizes.push_back(size)) {
    const cuda::Result result = driver->function_parameter(handle, sizes.size(), &offset, &size);
    if (result == cuda::error_invalid_value) break;
    cuda::check(result, "reading a kernel's parameters");
  }

  auto stand_in = std::make_shared<ProgramState>();
  stand_in->name = name;
  stand_in->hash = ir::Hash::of(hash_.hex() + name);
  stand_in->tag = next_program_tag();
  stand_in->function.bounds.max_units = cuda::read_attribute(*context_, handle, cuda::function_max_threads);
  return std::make_shared<FunctionState>(FunctionState{context_, loan_, std::move(stand_in), handle, std::move(sizes)});
}

}  // namespace detail

CudaModule CudaModule::load(const ComputeClient& client, std::span<const std::byte> image) {
  std::string bytes(reinterpret_cast<const char*>(image.data()), image.size());
  return CudaModule(std::make_shared<detail::ModuleState>(client, "the module", std::move(bytes)));
}

CudaModule CudaModule::load_file(const ComputeClient& client, const std::string& path) {
  const std::string origin = "the module " + ir::quote(path);
  std::optional<std::string> bytes = path.find('\0') == std::string::npos ? detail::read_file(path) : std::nullopt;
  if (!bytes) detail::fail<FileError>("{}: there is no readable file of that name and of at most 1 GiB", origin);
  return CudaModule(std::make_shared<detail::ModuleState>(client, origin, std::move(*bytes)));
}

std::vector<std::string> CudaModule::function_names() const { return state_->function_names(); }

CudaFunction CudaModule::function(const std::string& name) const { return CudaFunction(state_->function(name)); }

}  // namespace ruda
