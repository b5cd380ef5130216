ruda_add_library(ruprim)
