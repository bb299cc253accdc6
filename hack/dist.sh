#!/usr/bin/env bash
# Packs dist/clusterset-VERSION-OS-ARCH.tar.gz, for the platform that GOOS and GOARCH name. Usage: hack/dist.sh VERSION
set -euo pipefail
cd "$(dirname "$0")/.."
name=clusterset-$1-$(go env GOOS)-$(go env GOARCH)
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT

# Static unless the environment says otherwise.
CGO_ENABLED=${CGO_ENABLED:-0} go build -ldflags '-s -w' -o "$stage/$name/" ./plugin/...
cp -R LICENSE README.md CHANGELOG.md Corefile.example examples docs deploy "$stage/$name"
mkdir -p dist
tar -C "$stage" -czf "dist/$name.tar.gz" "$name"
echo "dist/$name.tar.gz"
