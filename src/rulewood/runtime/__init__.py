"""What every layer needs: errors, compiled kernels, threads, progress and output files."""
