"""An open compiler, checker and simulator for NKI kernels."""
