ENV := $(or $(realpath .env),$(CURDIR)/.env)
BIN := $(ENV)/bin
COMPILER := $(BIN)/x86_64-conda-linux-gnu-g++
export PATH := $(BIN):$(PATH)
export CCACHE_BASEDIR := $(CURDIR)
# Without these, ccache keeps nothing that uses a precompiled header.
export CCACHE_SLOPPINESS := pch_defines,time_macros,include_file_mtime,include_file_ctime

TARGET ?= all
JOBS ?= $(shell nproc)
PHOTO ?= $(ENV)/lib/python3.12/site-packages/matplotlib/mpl-data/sample_data/grace_hopper.jpg
SOURCES = $(shell find api backend cli cmake frontend io ir kernels tests \
                       -name '*.cpp' -o -name '*.h' -o -name '*.cuh')

.PHONY: build run test-programs test test-gpu bench lint format env

build: build/build.ninja
	$(BIN)/cmake --build build -j $(JOBS) --target $(TARGET)

run: build
	build/netrun examples/classify.net --input "photo=$(PHOTO)" $(ARGS)

test-programs: build
	$(BIN)/cmake --build build -j $(JOBS) --target test_programs

test: test-programs
	$(BIN)/ctest --test-dir build -j $(JOBS) --output-on-failure --no-tests=error
	$(BIN)/pytest -n $(JOBS) $(ARGS)

test-gpu: test-programs
	for program in build/tests/*_test; do $$program --test-suite=gpu || exit; done
	$(BIN)/pytest -m gpu $(ARGS)

bench: build
	$(BIN)/python bench/networks.py $(ARGS)

# clang-tidy needs the generated parser's headers. It comes without `stddef.h` and the like, so it uses GCC's.
lint: build
	@$(BIN)/clang-format --dry-run --Werror $(SOURCES)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	@echo $(filter %.cpp,$(SOURCES)) | xargs -n 1 -P $(JOBS) $(BIN)/clang-tidy -p build --quiet \
	  --extra-arg=-Wno-ignored-gch --extra-arg=-idirafter$$($(COMPILER) -print-file-name=include)

format: env
	@$(BIN)/clang-format -i $(SOURCES)
	$(BIN)/ruff format

env:
	@scripts/install_env.sh

build/build.ninja: | env
	$(BIN)/cmake -S . -B build -G Ninja -DCMAKE_BUILD_TYPE=Release -DCMAKE_CXX_FLAGS_RELEASE=-O1 \
	  -DCMAKE_CXX_COMPILER=$(COMPILER) -DCMAKE_CXX_COMPILER_LAUNCHER=ccache \
	  -DCMAKE_PREFIX_PATH=$(ENV)
