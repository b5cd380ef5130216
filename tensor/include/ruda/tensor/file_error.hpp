#pragma once

#include <ruda/ir/error.hpp>

namespace ruda {

/// A file cannot be read or written, or does not hold what it should. The message starts with its path.
class FileError : public Error {
 public:
  using Error::Error;
};

}  // namespace ruda
