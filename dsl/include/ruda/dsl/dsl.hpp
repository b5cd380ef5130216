#pragma once

// Kernels and the runtime, without the tensor layer.

#include <ruda/dsl/array.hpp>
#include <ruda/dsl/async_copy.hpp>
#include <ruda/dsl/atomic.hpp>
#include <ruda/dsl/barrier.hpp>
#include <ruda/dsl/bits.hpp>
#include <ruda/dsl/complex.hpp>
#include <ruda/dsl/control.hpp>
#include <ruda/dsl/convert.hpp>
#include <ruda/dsl/debug.hpp>
#include <ruda/dsl/inline_ptx.hpp>
#include <ruda/dsl/kernel.hpp>
#include <ruda/dsl/logic.hpp>
#include <ruda/dsl/math.hpp>
#include <ruda/dsl/nibbles.hpp>
#include <ruda/dsl/operators.hpp>
#include <ruda/dsl/output.hpp>
#include <ruda/dsl/plane.hpp>
#include <ruda/dsl/position.hpp>
#include <ruda/dsl/ptx_function.hpp>
#include <ruda/dsl/sync.hpp>
#include <ruda/dsl/target.hpp>
#include <ruda/dsl/tensor_cores.hpp>
#include <ruda/dsl/tile/pipeline.hpp>
#include <ruda/dsl/tile/register_tile.hpp>
#include <ruda/dsl/tile/shared_tile.hpp>
#include <ruda/dsl/val.hpp>
#include <ruda/dsl/var.hpp>
#include <ruda/dsl/vector.hpp>
#include <ruda/dsl/view.hpp>
#include <ruda/ir/error.hpp>
#include <ruda/runtime/cache.hpp>
#include <ruda/runtime/client.hpp>
#include <ruda/version.hpp>
