#pragma once

// All of ruPRIM, in the namespace `ruda::prim`.

#include <ruda/dsl/dsl.hpp>
#include <ruda/ruprim/arrange.hpp>
#include <ruda/ruprim/collectives.hpp>
#include <ruda/ruprim/copy.hpp>
#include <ruda/ruprim/group_sort.hpp>
#include <ruda/ruprim/histogram.hpp>
#include <ruda/ruprim/index.hpp>
#include <ruda/ruprim/map.hpp>
#include <ruda/ruprim/reduce.hpp>
#include <ruda/ruprim/scan.hpp>
#include <ruda/ruprim/search.hpp>
#include <ruda/ruprim/select.hpp>
#include <ruda/ruprim/sort.hpp>
