CFLAGS ?= -O2

all: build/multiply build/sort build/transpose

build/%: %.c common.h
	@mkdir -p build
	$(CC) $(CFLAGS) -pthread $< -o $@
