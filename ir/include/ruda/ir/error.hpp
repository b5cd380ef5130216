#pragma once

#include <stdexcept>

namespace ruda {

/// The base of everything that ruda throws.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A kernel's lambda broke a rule of the DSL, or threw.
class TraceError : public Error {
 public:
  using Error::Error;
};

/// IR, built by hand or read from text, is malformed or past a limit.
class IrError : public Error {
 public:
  using Error::Error;
};

/// Valid IR could not be turned into code for a target.
class CompileError : public Error {
 public:
  using Error::Error;
};

/// A call was given something that it cannot use. Nothing was changed or launched.
class ArgumentError : public Error {
 public:
  using Error::Error;
};

/// A file cannot be read or written, or does not hold what it should. The message names it.
class FileError : public Error {
 public:
  using Error::Error;
};

/// A device is missing, or it or its driver failed.
class DeviceError : public Error {
 public:
  using Error::Error;
};

/// An allocation did not fit. The client stays usable.
class OutOfMemoryError : public DeviceError {
 public:
  using DeviceError::DeviceError;
};

/// A running kernel went wrong. Thrown by the next call that waits for it; the client stays usable.
class KernelError : public Error {
 public:
  using Error::Error;
};

/// A checked access was out of bounds.
class BoundsError : public KernelError {
 public:
  using KernelError::KernelError;
};

/// An `assert_` did not hold.
class AssertionError : public KernelError {
 public:
  using KernelError::KernelError;
};

/// A fault in ruda itself, never in the calling program.
class InternalError : public Error {
 public:
  using Error::Error;
};

}  // namespace ruda
