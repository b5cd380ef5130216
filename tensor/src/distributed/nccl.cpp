// NCCL is loaded at run time, so that only those who use several GPUs need it.
#include "distributed/nccl.hpp"

#include <dlfcn.h>

#include <ruda/ir/error.hpp>

#include "distributed/nccl_api.hpp"
#include "support/format.hpp"

namespace ruda::distributed {
namespace {

struct Library {
  Library() {
    const char* given = std::getenv("RUDA_NCCL");
    void* handle = dlopen(given != nullptr && *given != '\0' ? given : "libnccl.so.2", RTLD_NOW | RTLD_LOCAL);
    if (handle == nullptr) {
      problem = detail::format("{}; install it, as with `pip install nvidia-nccl-cu13`, and name its file in RUDA_NCCL",
                               dlerror());
      return;
    }
    const auto bind = [&]<class F>(F& function, const char* symbol) {
      function = reinterpret_cast<F>(dlsym(handle, symbol));
      if (function == nullptr) problem = detail::format("it lacks {}; ruda needs NCCL 2.13 or later", symbol);
    };
#define RUDA_BIND(name, symbol, ...) bind(api.name, #symbol);
    RUDA_NCCL_FUNCTIONS(RUDA_BIND)
#undef RUDA_BIND
  }

  nccl::Api api{};
  std::string problem;
};

/// Never destroyed, because a communicator may end while the process exits.
const Library& library() {
  static const Library* const instance = std::make_unique<Library>().release();
  return *instance;
}

const nccl::Api& api() { return library().api; }

void check(int status) {
  if (status != 0)
    detail::fail<DeviceError>("NCCL failed: {}. {}", api().error_text(status), api().last_error(nullptr));
}

int type_of(DType dtype) {
  switch (dtype) {
    case DType::i32: return nccl::int32;
    case DType::i64: return nccl::int64;
    case DType::f16: return nccl::float16;
    case DType::bf16: return nccl::bfloat16;
    case DType::f32: return nccl::float32;
    case DType::f64: return nccl::float64;
    default: throw InternalError("NCCL cannot add this type");
  }
}

void* pointer(const DeviceTensor& tensor) {
  return reinterpret_cast<void*>(tensor.address());  // NOLINT(performance-no-int-to-ptr)
}

}  // namespace

const std::string& why_no_nccl() { return library().problem; }

Nccl::Nccl(const ComputeClient& client, Transport& transport) {
  nccl::UniqueId id{};
  if (transport.rank() == 0) check(api().unique_id(&id));
  transport.broadcast(std::as_writable_bytes(std::span(id.bytes)), 0);
  // It joins with whichever GPU is current, as the client's is in there.
  work_.submit(client, {}, {}, [&](const RudaLaunch&) {
    void* made = nullptr;
    check(api().join(&made, static_cast<int>(transport.ranks()), id, static_cast<int>(transport.rank())));
    communicator_.reset(made, api().destroy);
    return 0;
  });
}

void Nccl::submit_group(const ComputeClient& client, const Uses& uses, usize count,
                        std::function<int(usize, void*, CUstream_st*)> call) const {
  work_.submit(client, {}, uses, [count, call = std::move(call), held = communicator_](const RudaLaunch& launch) {
    check(api().group_start());
    int status = 0;
    for (usize i = 0; i < count && status == 0; ++i) status = call(i, held.get(), launch.stream);
    const int ended = api().group_end();
    check(status != 0 ? status : ended);
    return 0;
  });
}

void Nccl::reduce(const ComputeClient& client, const std::vector<DeviceTensor>& from,
                  const std::vector<DeviceTensor>& to, bool averages) const {
  Uses uses;
  for (const DeviceTensor& tensor : from) uses.push_back({tensor.storage(), false});
  for (const DeviceTensor& tensor : to) uses.push_back({tensor.storage(), true});
  submit_group(client, uses, from.size(), [=](usize i, void* communicator, CUstream_st* stream) {
    return api().all_reduce(pointer(from[i]), pointer(to[i]), from[i].element_count(), type_of(from[i].dtype()),
                            averages ? nccl::average : nccl::sum, communicator, stream);
  });
}

void Nccl::broadcast(const ComputeClient& client, const DeviceTensor& tensor, usize root) const {
  submit_group(client, {{tensor.storage(), true}}, 1, [=](usize, void* communicator, CUstream_st* stream) {
    return api().broadcast(pointer(tensor), pointer(tensor), tensor.element_count() * size_of(tensor.dtype()),
                           nccl::uint8, static_cast<int>(root), communicator, stream);
  });
}

}  // namespace ruda::distributed
