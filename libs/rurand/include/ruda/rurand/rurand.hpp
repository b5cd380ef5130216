#pragma once

// All of ruRAND, in the namespace `ruda::prng`.

#include <ruda/dsl/dsl.hpp>
#include <ruda/rurand/choices.hpp>
#include <ruda/rurand/distributions.hpp>
#include <ruda/rurand/philox.hpp>
#include <ruda/rurand/state.hpp>
