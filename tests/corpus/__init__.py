"""One set of kernels, built and run under every compiler, target and sanitizer at hand."""
