set -eu
kernelmatrix matrix --platform cpu --format github > matrix.json
nox --no-venv -s cpu -- --shard 1/2
kernelmatrix run cpu --shard 2/2 -n 1 --unpinned -- -v
nox -s summary
kernelmatrix durations results
kernelmatrix history add results
kernelmatrix audit --accept results
kernelmatrix impls --platform cpu --op total --json > impls.json
