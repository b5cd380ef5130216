// Our declarations of NCCL against its own header.
#include "../../tensor/src/distributed/nccl_api.hpp"

#include "support/skip.hpp"

#if __has_include(<nccl.h>) && __has_include(<cuda_runtime.h>)
#include <nccl.h>

namespace {

namespace ours = ruda::distributed::nccl;

template <class T>
struct Ours : std::conditional<std::is_enum_v<T>, int, T> {};

// clang-format off
template <> struct Ours<ncclComm> : std::type_identity<void> {};
template <> struct Ours<ncclUniqueId> : std::type_identity<ours::UniqueId> {};
template <class T> struct Ours<T*> : std::type_identity<typename Ours<T>::type*> {};
// clang-format on

template <class R, class... P>
struct Ours<R(P...)> : std::type_identity<typename Ours<R>::type(typename Ours<P>::type...)> {};

}  // namespace

TEST_CASE("our declarations of NCCL agree with nccl.h", "[distributed]") {
#define CHECK_CONSTANT(name, theirs, value) CHECK(ours::name == static_cast<int>(theirs));
  RUDA_NCCL_CONSTANTS(CHECK_CONSTANT)
#define CHECK_FUNCTION(name, symbol, ...) \
  CHECK(std::is_same_v<decltype(ours::Api::name), Ours<decltype(&symbol)>::type>);
  RUDA_NCCL_FUNCTIONS(CHECK_FUNCTION)
  CHECK(sizeof(ours::UniqueId) == sizeof(ncclUniqueId));
}

#else

TEST_CASE("our declarations of NCCL agree with nccl.h", "[distributed]") {
  ruda::test::skip("nccl.h was not found when the tests were built");
}

#endif
