"""Fitted models as frozen data, with the kernels that score them and the file that stores them."""
