#!/bin/sh
# Trains the capsules that `bcn shapes --align` uses, and puts them in the package.
# Run it from the repository's root.
set -eu
run=runs/shapes-varied
package=bcn/systems/shapes/pretrained

python -m bcn shapes --preset scans --out "$run"
cp "$run/run.json" "$package/"
for stage in parts objects; do
    cp "$run/$stage/checkpoints/best.npz" "$package/$stage.npz"
done
