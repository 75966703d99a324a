# The packages that both modules share.
leanseg_add_python_directory(LeanSegLogic)
