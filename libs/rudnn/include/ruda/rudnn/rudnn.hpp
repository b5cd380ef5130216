#pragma once

// All of ruDNN, in the namespace `ruda::dnn`.

#include <ruda/ruda.hpp>
#include <ruda/rudnn/attention.hpp>
#include <ruda/rudnn/convolution.hpp>
