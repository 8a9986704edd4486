# These take minutes, so they run only when their files are named, as `make test-corpus` does.
collect_ignore_glob = ["*"]
