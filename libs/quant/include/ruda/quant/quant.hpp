#pragma once

// Quantised tensors, and all their ops.

#include <ruda/quant/arrange.hpp>
#include <ruda/quant/convert.hpp>
#include <ruda/quant/matmul.hpp>
#include <ruda/quant/scheme.hpp>
