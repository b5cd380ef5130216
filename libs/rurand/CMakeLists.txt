ruda_add_library(rurand ruda_ruprim)
