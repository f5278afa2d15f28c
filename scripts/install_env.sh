#!/bin/sh
# Installs environment.yml and requirements-test.txt into .env/, unless that has been done.
set -eu
cd "$(dirname "$0")/.."

# The stamp is empty while an install runs, and then holds what was installed. So an interrupted or
# outdated install is redone, and an environment that somebody else made, which has no stamp, is left alone.
stamp=.env.stamp
wanted() { cat environment.yml requirements-test.txt; }
if [ -d .env/conda-meta ] && { [ ! -e $stamp ] || wanted | cmp -s - $stamp; }; then
  exit 0
fi
if [ -e .env ] && [ ! -e $stamp ]; then
  echo "error: .env exists but is not a conda environment; move it away" >&2
  exit 1
fi
: >$stamp
rm -rf .env

if installer=$(command -v micromamba || command -v mamba || command -v conda); then
  "$installer" env create --yes --prefix "$PWD/.env" --file environment.yml
else
  packages=$(mktemp -d)
  trap 'rm -rf "$packages"' EXIT
  python3 -m pip install --quiet --target "$packages" 'py-rattler>=0.30,<0.31' pyyaml
  PYTHONPATH=$packages python3 scripts/install_with_rattler.py environment.yml "$PWD/.env"
fi
.env/bin/python -m pip install --quiet --no-compile --requirement requirements-test.txt
wanted >$stamp
