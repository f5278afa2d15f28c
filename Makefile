ENV := $(realpath .env)
export PATH := $(ENV)/bin:$(PATH)
export CCACHE_BASEDIR := $(CURDIR)
TARGET ?= all

.PHONY: build
build: build/build.ninja
	cmake --build build -j 2 --target $(TARGET)

build/build.ninja:
	cmake -S . -B build -G Ninja -DCMAKE_BUILD_TYPE=Release -DCMAKE_CXX_FLAGS_RELEASE=-O2 \
	  -DCMAKE_CXX_COMPILER=$(ENV)/bin/x86_64-conda-linux-gnu-g++ -DCMAKE_CXX_COMPILER_LAUNCHER=ccache \
	  -DCMAKE_PREFIX_PATH=$(ENV)
