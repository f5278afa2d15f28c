#!/bin/sh
# Installs environment.yml and requirements-test.txt into .env/, unless that has been done.
# With NETRUN_BUILD_TOOLS_ONLY, the part that a build needs is enough.
set -eu
cd "$(dirname "$0")/.."

# The stamp is empty while an install runs, and then holds what was installed. So an interrupted or
# outdated install is redone, and an environment that somebody else made, which has no stamp, is left alone.
stamp=.env.stamp
everything() { cat environment.yml requirements-test.txt; }
build_tools() { sed '/# Not needed to build/,$d' environment.yml; }
wanted=everything
[ -z "${NETRUN_BUILD_TOOLS_ONLY-}" ] || wanted=build_tools
has() { $1 | cmp -s - $stamp; }
if [ -d .env/conda-meta ] && { [ ! -e $stamp ] || has everything || has $wanted; }; then
  exit 0
fi
if [ -e .env ] && [ ! -e $stamp ]; then
  echo "error: .env exists but is not a conda environment; move it away" >&2
  exit 1
fi
: >$stamp
rm -rf .env

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
file=environment.yml
if [ $wanted = build_tools ]; then
  file=$scratch/environment.yml
  build_tools >"$file"
fi
if installer=$(command -v micromamba || command -v mamba || command -v conda); then
  "$installer" env create --yes --prefix "$PWD/.env" --file "$file"
else
  python3 -m pip install --quiet --target "$scratch/packages" 'py-rattler>=0.30,<0.31' pyyaml
  PYTHONPATH=$scratch/packages python3 scripts/install_with_rattler.py "$file" "$PWD/.env"
fi
if [ $wanted = everything ]; then
  .env/bin/python -m pip install --quiet --no-compile --requirement requirements-test.txt
fi
$wanted >$stamp
