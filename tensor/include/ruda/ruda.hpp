#pragma once

// Everything that a program needs to write kernels, run them, and compute with tensors.

#include <ruda/dsl/dsl.hpp>
#include <ruda/tensor/ops.hpp>
