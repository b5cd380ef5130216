#pragma once

// All of ruBLAS, in the namespace `ruda::blas`.

#include <ruda/dsl/dsl.hpp>
#include <ruda/rublas/epilogue.hpp>
#include <ruda/rublas/matmul.hpp>
#include <ruda/rublas/triangular.hpp>
#include <ruda/rublas/vector.hpp>
