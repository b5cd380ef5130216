// Our declarations of the CUDA driver against its own header.
#include "cuda/api.hpp"
#include "support/skip.hpp"

#if __has_include(<cuda.h>)
#include <cuda.h>

namespace {

namespace ours = ruda::detail::cuda;

/// One of the driver's types as we spell it: an enumeration is an `int`, and each handle has a tag of our own.
template <class T>
struct Ours : std::conditional<std::is_enum_v<T> && sizeof(T) == sizeof(int), int, T> {};

// clang-format off
template <> struct Ours<void> : std::type_identity<void> {};
template <> struct Ours<const void> : std::type_identity<const void> {};
template <> struct Ours<CUcontext> : std::type_identity<ours::Context> {};
template <> struct Ours<CUstream> : std::type_identity<ours::Stream> {};
template <> struct Ours<CUevent> : std::type_identity<ours::Event> {};
template <> struct Ours<CUmodule> : std::type_identity<ours::Module> {};
template <> struct Ours<CUfunction> : std::type_identity<ours::Function> {};
template <> struct Ours<CUgraph> : std::type_identity<ours::Graph> {};
template <> struct Ours<CUgraphExec> : std::type_identity<ours::GraphExec> {};
template <> struct Ours<CUlinkState> : std::type_identity<ours::LinkState> {};
#if CUDA_VERSION >= 12040
template <> struct Ours<const CUgraphNode> : std::type_identity<const ours::GraphNode> {};
template <> struct Ours<const CUgraphEdgeData> : std::type_identity<const ours::GraphEdge> {};
template <> struct Ours<CUuserObject> : std::type_identity<ours::UserObject> {};
template <> struct Ours<CUtensorMap> : std::type_identity<ours::TensorMap> {};
template <> struct Ours<const CUlaunchConfig> : std::type_identity<const ours::LaunchConfig> {};
#endif
// clang-format on

template <class T>
struct Ours<T*> : std::type_identity<typename Ours<T>::type*> {};

template <class R, class... P>
struct Ours<R(P...)> : std::type_identity<typename Ours<R>::type(typename Ours<P>::type...)> {};

}  // namespace

#define EXPANDED_NAME(symbol) #symbol

TEST_CASE("our declarations of the driver agree with cuda.h", "[runtime]") {
#define CHECK_CONSTANT(name, theirs, value) CHECK(ours::name == static_cast<int>(theirs));
  RUDA_CUDA_CONSTANTS(CHECK_CONSTANT)

  // cuda.h renames a function that has a newer version. Only drivers from 12.8 on have that of cuEventElapsedTime.
#define CHECK_FUNCTION(name, symbol, ...)                                            \
  {                                                                                  \
    INFO(#symbol);                                                                   \
    CHECK(std::is_same_v<decltype(ours::Api::name), Ours<decltype(&symbol)>::type>); \
    const std::string pinned = #symbol;                                              \
    CHECK((pinned == EXPANDED_NAME(symbol) || pinned == "cuEventElapsedTime"));      \
  }
  RUDA_CUDA_FUNCTIONS(CHECK_FUNCTION)
#if CUDA_VERSION >= 12040
  RUDA_CUDA_NEWER_FUNCTIONS(CHECK_FUNCTION)
  CHECK(sizeof(ours::TensorMap) == sizeof(CUtensorMap));
  CHECK(alignof(ours::TensorMap) >= alignof(CUtensorMap));
  CHECK(sizeof(ours::LaunchAttribute) == sizeof(CUlaunchAttribute));
  CHECK(offsetof(ours::LaunchAttribute, value) == offsetof(CUlaunchAttribute, value));
  CHECK(sizeof(ours::LaunchConfig) == sizeof(CUlaunchConfig));
  CHECK(offsetof(ours::LaunchConfig, stream) == offsetof(CUlaunchConfig, hStream));
  CHECK(offsetof(ours::LaunchConfig, attribute_count) == offsetof(CUlaunchConfig, numAttrs));
#endif
}

#else

TEST_CASE("our declarations of the driver agree with cuda.h", "[runtime]") {
  ruda::test::skip("cuda.h was not found when the tests were built");
}

#endif
