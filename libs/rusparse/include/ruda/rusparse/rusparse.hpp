#pragma once

// All of ruSPARSE, in the namespace `ruda::sparse`.

#include <ruda/dsl/dsl.hpp>
#include <ruda/rusparse/combine.hpp>
#include <ruda/rusparse/convert.hpp>
#include <ruda/rusparse/matrix.hpp>
#include <ruda/rusparse/matrix_market.hpp>
#include <ruda/rusparse/product.hpp>
