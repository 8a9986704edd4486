PYTHON ?= python3
CFLAGS = -O2 -std=c99 -pedantic -Wall -Wextra -Werror

.PHONY: run
run: main
	./main

main: main.c kernels/to_planar.c
	$(CC) $(CFLAGS) -Ikernels $^ -o $@

# Only this step needs Python. Check its two files in, and the build needs none.
kernels/to_planar.c:
	$(PYTHON) -m codegen emit transpose --perm 2,0,1 --shape n,n,3 --dtype uint8 \
		--target portable --name to_planar -o kernels
