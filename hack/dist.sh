#!/usr/bin/env bash
# Builds all that a release publishes into dist/, and prints each file's path. Usage: hack/dist.sh VERSION
# PLATFORMS are those of the kubectl plugin. ARCHES are those of the image, which needs buildah; set it empty to leave the image out.
# DOWNLOADS is the URL that the krew manifest gives for the files, and REPOSITORY the one that the chart gives for the image.
set -euo pipefail
cd "$(dirname "$0")/.."
version=$1
homepage=https://$(go list -m)
platforms=${PLATFORMS:-linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64}
arches=${ARCHES-amd64 arm64}
downloads=${DOWNLOADS:-$homepage/releases/download/v$version}
# The programs are static unless the environment says otherwise.
export CGO_ENABLED=${CGO_ENABLED:-0}
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT

# write_sbom FILE PLATFORM lists the Go modules that a program is made of, as its binary records them.
write_sbom() {
  local program
  program=$(basename "$1" .exe)
  SYFT_CHECK_FOR_APP_UPDATE=false .tools/bin/syft scan "file:$1" --quiet --source-name "$program" --source-version "$version" \
    --output "spdx-json=dist/$program-$version-$2.spdx.json"
}

# Packs all three programs for the platform that GOOS and GOARCH name, with the example, the chart and the docs.
pack_programs() {
  local platform name
  platform=$(go env GOOS)-$(go env GOARCH)
  name=clusterset-$version-$platform
  go build -trimpath -ldflags '-s -w' -o "$stage/$name/" ./plugin/...
  for program in "$stage/$name"/*; do
    write_sbom "$program" "$platform"
  done
  cp -R LICENSE README.md SECURITY.md CHANGELOG.md Corefile.example examples docs deploy "$stage/$name"
  tar -C "$stage" -czf "dist/$name.tar.gz" "$name"
}

pack_kubectl_plugin() {
  local os=${1%/*} arch=${1#*/}
  local name=kubectl-clusterset-$version-$os-$arch
  GOOS=$os GOARCH=$arch go build -trimpath -ldflags '-s -w' -o "$stage/$name/" ./plugin/kubectl-clusterset
  local program
  program=$(ls "$stage/$name")
  write_sbom "$stage/$name/$program" "$os-$arch"
  cp LICENSE "$stage/$name"
  tar -C "$stage/$name" -czf "dist/$name.tar.gz" "$program" LICENSE
  cat >>dist/clusterset.yaml <<EOF
    - selector:
        matchLabels: {os: $os, arch: $arch}
      uri: $downloads/$name.tar.gz
      sha256: "$(sha256sum <"dist/$name.tar.gz" | cut -d ' ' -f 1)"
      bin: $program
EOF
}

start_krew_manifest() {
  cat >dist/clusterset.yaml <<EOF
apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: clusterset
spec:
  version: v$version
  homepage: $homepage
  shortDescription: Operate multi-cluster services and their DNS
  description: Joins clusters to a clusterset, drains them, and explains why a clusterset.local name does not resolve.
  platforms:
EOF
}

pack_chart() {
  cp -R deploy/chart "$stage/chart"
  sed "s|localhost/clusterset|${REPOSITORY:-localhost/clusterset}|" deploy/chart/values.yaml >"$stage/chart/values.yaml"
  .tools/bin/helm package "$stage/chart" --destination dist
}

pack_image() {
  local image=localhost/clusterset-dist:$version list
  ENGINE=buildah ARCHES=$arches hack/image.sh "$image"
  list=$(buildah manifest create "$image-list-$$")
  for arch in $arches; do
    buildah manifest add "$list" "containers-storage:$image-$arch"
  done
  buildah manifest push --all "$list" "oci-archive:dist/clusterset-image-$version.tar"
  buildah manifest rm "$list"
}

if [ -n "$arches" ] && ! command -v buildah >/dev/null; then
  echo "the image needs buildah: install it, or leave the image out with ARCHES=" >&2
  exit 1
fi
rm -rf dist
mkdir dist
pack_programs
start_krew_manifest
for platform in $platforms; do
  pack_kubectl_plugin "$platform"
done
pack_chart >&2
if [ -n "$arches" ]; then
  pack_image >&2
fi
(cd dist && sha256sum -- * >"$stage/checksums.txt" && mv "$stage/checksums.txt" .)
ls dist/*
