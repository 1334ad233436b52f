#!/bin/sh
# The GPU bundle's `run`: builds the addon against Python's PyTorch, then runs the GPU tests and benchmark.
# PYTHON chooses the interpreter. TEST_DEVICE=privateuseone rehearses it all on a machine without a GPU.
set -eu
PYTHON=$(command -v "${PYTHON:-python3}") || { echo 'No Python was found. Set PYTHON.' >&2; exit 1; }
case $PYTHON in /*) ;; *) PYTHON=$PWD/$PYTHON ;; esac
cd "$(dirname "$0")"
LIBTORCH=$("$PYTHON" -c 'import os, torch; print(os.path.dirname(torch.__file__))')
export PYTHON LIBTORCH PATH="$PWD/bin:$PATH" LIBTORCH_NODE_BUILD=build

started=$(date +%s)
announce() { echo "== $1, after $(($(date +%s) - started)) s"; }

if [ "${TEST_DEVICE:-cuda}" = cuda ]; then
  project=cuda stand_in=OFF
else
  project=unit stand_in=ON
  export BENCH_DEVICE=cpu BENCH_NETWORKS=mlp
fi

announce "Building against $LIBTORCH"
cmake -S . -B build --log-level=WARNING -DCMAKE_BUILD_TYPE=Release \
  -DLIBTORCH_ROOT="$LIBTORCH" -DLIBTORCH_NODE_TESTS=$stand_in -DCMAKE_LIBRARY_OUTPUT_DIRECTORY="$PWD/build/Release" \
  -DCMAKE_JS_INC="$PWD/node_modules/node-api-headers/include;$PWD/node_modules/node-addon-api"
cmake --build build --parallel "$(nproc)"

# Time on such a machine is scarce, so a failed test does not cost the benchmark its turn.
status=0
announce Testing
node node_modules/vitest/vitest.mjs run --project $project test/gpu/ || status=1
# The kernels are chosen by the processor, and such a machine's is seldom the same as a developer's.
announce "Testing the CPU's kernels and planned calls"
node node_modules/vitest/vitest.mjs run --project unit test/native/ test/fuzz/layers test/fuzz/planned-calls || status=1
announce Benchmarking
node --import tsx bench/suites/gpu.ts || status=1
announce "Finished with status $status"
exit $status
