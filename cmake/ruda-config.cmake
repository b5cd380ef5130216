# What find_package(ruda) reads.

if(NOT TARGET ruda::ruda)
  include(${CMAKE_CURRENT_LIST_DIR}/ruda-targets.cmake)
  # Only programs that describe structs or modules need Boost.Hana.
  find_package(Boost CONFIG QUIET)
  if(TARGET Boost::headers)
    set_property(TARGET ruda::ruda APPEND PROPERTY INTERFACE_LINK_LIBRARIES Boost::headers)
  endif()
endif()
include(${CMAKE_CURRENT_LIST_DIR}/ruda-launchers.cmake)
