#pragma once

// What nearly every file of the project parses.

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cmath>
#include <cstring>
#include <functional>
#include <limits>
#include <map>
#include <memory>
#include <mutex>
#include <numeric>
#include <optional>
#include <set>
#include <source_location>
#include <span>
#include <string>
#include <tuple>
#include <unordered_map>
#include <variant>
#include <vector>

#include <fmt/core.h>
#include <boost/hana/accessors.hpp>
#include <boost/hana/adapt_struct.hpp>
#include <boost/hana/define_struct.hpp>
#include <boost/hana/second.hpp>
#include <boost/hana/unpack.hpp>

// GCC recognises a `#pragma once` header by its time stamp, which a precompiled header from ccache has wrong. So only
// Clang, whose tools gain the most, gets ruda's headers here.
#if defined(__clang__) && __has_include(<ruda/version.hpp>)
#include <ruda/dsl/dsl.hpp>
#endif
