#pragma once

// All of ruFFT, in the namespace `ruda::fft`.

#include <ruda/dsl/dsl.hpp>
#include <ruda/rufft/transform.hpp>
