#!/bin/sh
# Builds a wheel of Kompute (kp), which has none, for an interpreter: build-kompute.sh PYTHON FOLDER
# It needs cmake, make, g++, libvulkan-dev, libfmt-dev and Python's headers.
# Install the wheel with --no-deps: it asks for NumPy 1, and built this way it works with NumPy 2 as well.
set -eu

[ $# = 2 ] || { echo "Usage: $0 PYTHON FOLDER, such as $0 .venv/bin/python dist" >&2; exit 2; }
KOMPUTE_PYTHON=$("$1" -c 'import sys; print(sys.executable)')
CMAKE_TOOLCHAIN_FILE=$(cd "$(dirname "$0")" && pwd)/kompute.cmake
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# Debian 12's pybind11 is older than NumPy 2, and misreads its arrays.
"$1" -m pip install --quiet --target "$scratch" "pybind11>=2.12,<3"
export KOMPUTE_PYTHON CMAKE_TOOLCHAIN_FILE CMAKE_PREFIX_PATH="$scratch/pybind11"
export CXXFLAGS="-w -DFMT_HEADER_ONLY" LDFLAGS="-Wl,--as-needed" KOMPUTE_PYTHON_NUM_PARALLEL_THREADS=4
"$1" -m pip wheel --quiet --no-deps --wheel-dir "$2" kp==0.9.0
