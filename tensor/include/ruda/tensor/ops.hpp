#pragma once

// `Tensor` and all its ops.

#include <ruda/tensor/arrange.hpp>
#include <ruda/tensor/autodiff.hpp>
#include <ruda/tensor/csr.hpp>
#include <ruda/tensor/einsum.hpp>
#include <ruda/tensor/fourier.hpp>
#include <ruda/tensor/fusion.hpp>
#include <ruda/tensor/indexing.hpp>
#include <ruda/tensor/linalg.hpp>
#include <ruda/tensor/math.hpp>
#include <ruda/tensor/matmul.hpp>
#include <ruda/tensor/printing.hpp>
#include <ruda/tensor/quantised.hpp>
#include <ruda/tensor/random.hpp>
#include <ruda/tensor/reductions.hpp>
#include <ruda/tensor/scans.hpp>
#include <ruda/tensor/softmax.hpp>
#include <ruda/tensor/sorting.hpp>
#include <ruda/tensor/tensor.hpp>
