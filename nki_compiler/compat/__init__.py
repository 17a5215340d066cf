"""Packages that kernels import by the names that the vendor gave them. This folder is on the path."""
