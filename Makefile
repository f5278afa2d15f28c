ENV := $(or $(realpath .env),$(CURDIR)/.env)
BIN := $(ENV)/bin
COMPILER := $(BIN)/x86_64-conda-linux-gnu-g++
export PATH := $(BIN):$(PATH)
export CCACHE_BASEDIR := $(CURDIR)
# Without these, ccache keeps nothing that uses a precompiled header.
export CCACHE_SLOPPINESS := pch_defines,time_macros,include_file_mtime,include_file_ctime

TARGET ?= all
PREFIX ?= $(HOME)/.local
DIST ?= dist
JOBS ?= $(shell nproc)
PHOTO ?= $(ENV)/lib/python3.12/site-packages/matplotlib/mpl-data/sample_data/grace_hopper.jpg
SOURCES = $(shell find api backend bench cli cmake examples frontend io ir kernels python tests \
                       -name '*.cpp' -o -name '*.h' -o -name '*.cuh')
CONFIGURE = $(BIN)/cmake -S . -G Ninja -DCMAKE_BUILD_TYPE=Release -DCMAKE_CXX_FLAGS_RELEASE=-O1 \
              -DCMAKE_CXX_COMPILER=$(COMPILER) -DCMAKE_CXX_COMPILER_LAUNCHER=ccache -DCMAKE_PREFIX_PATH=$(ENV)

.PHONY: build run test-programs test test-gpu test-fetch test-git test-threads sanitized test-sanitized fuzz \
        install wheel pack bench lint format env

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

# These three rebuild much of the project, so `make test` leaves them out. The first two test what is committed.
test-fetch: build
	NETRUN_TEST_FETCH=1 $(BIN)/pytest tests/python/test_package.py -k fetched

test-git: | env
	NETRUN_TEST_GIT=1 $(BIN)/pytest tests/python/test_wheel.py

# OpenMP's own library is not instrumented, so it gets no threads to race with.
test-threads: | env
	$(CONFIGURE) -B build-threads "-DNETRUN_THREAD_SANITIZER=ir;backend;cpu;runtime"
	$(BIN)/cmake --build build-threads -j $(JOBS) --target embedding_test
	OMP_NUM_THREADS=1 setarch -R build-threads/tests/embedding_test --test-case='threads:*' --test-suite-exclude=gpu

sanitized: build-sanitized/build.ninja
	$(BIN)/cmake --build build-sanitized -j $(JOBS) --target $(if $(filter all,$(TARGET)),unit_tests fuzzers,$(TARGET))

# Tests ask for more memory than there is, and expect a refusal.
test-sanitized: export ASAN_OPTIONS = allocator_may_return_null=1:allow_addr2line=1
test-sanitized: export UBSAN_OPTIONS = print_stacktrace=1:allow_addr2line=1
test-sanitized: sanitized
	$(BIN)/ctest --test-dir build-sanitized -j $(JOBS) --output-on-failure --no-tests=error

# The command makes some of the seeds.
fuzz: build
	$(MAKE) sanitized TARGET=fuzzers
	$(BIN)/python tests/fuzz/fuzz.py --jobs $(JOBS) $(ARGS)

install: build
	$(BIN)/cmake --install build --prefix "$(PREFIX)"

wheel: build
	$(BIN)/python -m pip wheel . --no-build-isolation --no-deps --wheel-dir "$(DIST)"

pack: test-programs
	scripts/pack_build.sh "$(DIST)/build.tar.xz"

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
	$(CONFIGURE) -B build

build-sanitized/build.ninja: | env
	$(CONFIGURE) -B build-sanitized -DCMAKE_CXX_COMPILER=$(BIN)/clang++-23 -DNETRUN_SANITIZE=ON
