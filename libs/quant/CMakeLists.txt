ruda_add_library(quant ruda_rublas ruda_ruprim)
