# What the libraries share among themselves, as "common/....hpp".
ruda_add_layer(common FLAVOUR library SOURCES common USES ruda_dsl)
target_include_directories(ruda_common PUBLIC . ${RUDA_GENERATED_INCLUDE})

function(ruda_add_library name)
  ruda_add_layer(${name} FLAVOUR library USES ruda_common ${ARGN})
endfunction()

add_subdirectory(rublas)
add_subdirectory(ruprim)
add_subdirectory(rurand)
add_subdirectory(rudnn)
add_subdirectory(rufft)
add_subdirectory(rusparse)
add_subdirectory(quant)
