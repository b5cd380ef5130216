ruda_add_library(rurand)
