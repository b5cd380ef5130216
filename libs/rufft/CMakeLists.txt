ruda_add_library(rufft)
