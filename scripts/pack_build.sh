#!/bin/sh
# Packs the built programs and the libraries that they need, for a GPU host with no build tools:
# `pack_build.sh ARCHIVE`. docs/testing.md says how to use it there.
set -eu
archive=$(realpath -m "$1")
cd "$(dirname "$0")/.."
staged=$(mktemp -d)
trap 'rm -rf "$staged"' EXIT

find build/netrun build/lib build/tests build/bench -maxdepth 1 -type f -executable \
  -exec cp --parents -t "$staged" {} +
cp --parents --recursive --dereference build/python/netrun "$staged"
.env/bin/python python/wheel/bundle.py "$staged/build" .env
mkdir -p "$(dirname "$archive")"
tar --create --use-compress-program "xz -3 --threads=0" --file "$archive" --directory "$staged" build
