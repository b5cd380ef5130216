ruda_add_library(rublas)
