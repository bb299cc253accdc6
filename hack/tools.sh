#!/usr/bin/env bash
# Puts the programs that the tests need in .tools/bin. Usage: hack/tools.sh GROUP...
#   test    etcd, kube-apiserver, kubectl, helm
#   node    kube-controller-manager, kube-scheduler, kube-proxy, kubelet, kubeadm
#   ingress traefik
#   alerts  promtool
#   lint    golangci-lint
#   sbom    syft
set -euo pipefail
cd "$(dirname "$0")/.."
tools=$PWD/.tools
kubernetes=1.34.3
mkdir -p "$tools/bin"

have() { for name; do [ -x "$tools/bin/$name" ] || return 1; done; }

# link FOLDER NAME... takes those of the programs that the folder has.
link() {
  local folder
  folder=$(cd "$1" && pwd)
  shift
  for name; do
    if [ -x "$folder/$name" ]; then ln -sf "$folder/$name" "$tools/bin/$name"; fi
  done
}

# conda FOLDER PACKAGE... fails where there is no micromamba.
conda() {
  command -v micromamba >/dev/null || return 1
  local prefix=$tools/$1
  shift
  [ -d "$prefix/bin" ] || micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$@"
}

conda_kubernetes() { conda kubernetes "kubernetes-server=$kubernetes" "kubernetes-client=$kubernetes"; }

from_path() { command -v "$1" >/dev/null && link "$(dirname "$(command -v "$1")")" "$1"; }

group_test() {
  if [ -n "${KUBEBUILDER_ASSETS:-}" ]; then
    link "$KUBEBUILDER_ASSETS" etcd kube-apiserver kubectl
  elif have kube-apiserver; then
    :
  elif conda_kubernetes; then
    link "$tools/kubernetes/bin" kube-apiserver kubectl
  else
    link "$(go run sigs.k8s.io/controller-runtime/tools/setup-envtest@v0.25.3 use 1.34.x --bin-dir "$tools/envtest" -p path)" etcd kube-apiserver kubectl
  fi
  # Streaming lists need etcd 3.5 or later, which conda-forge lacks.
  have etcd || CGO_ENABLED=0 go build -C test/etcd -race=false -trimpath -ldflags '-s -w' -o "$tools/bin/etcd" go.etcd.io/etcd/server/v3
  have kubectl || from_path kubectl || { conda_kubernetes && link "$tools/kubernetes/bin" kubectl; }
  have helm || from_path helm || { conda helm kubernetes-helm && link "$tools/helm/bin" helm; } ||
    GOBIN=$tools/bin go install helm.sh/helm/v3/cmd/helm@v3.19.0
}

group_node() {
  local programs=(kube-controller-manager kube-scheduler kube-proxy kubelet kubeadm)
  have "${programs[@]}" && return
  if ! conda_kubernetes; then
    echo "Install micromamba, or put these from Kubernetes $kubernetes in $tools/bin: ${programs[*]}" >&2
    return 1
  fi
  link "$tools/kubernetes/bin" "${programs[@]}"
}

group_ingress() {
  have traefik || from_path traefik || { conda traefik traefik && link "$tools/traefik/bin" traefik; } || {
    echo "Install micromamba, or put traefik, from a Traefik 3 release, on the PATH." >&2
    return 1
  }
}

# Unpacking Debian's package, rather than installing it, starts no Prometheus server.
group_alerts() {
  have promtool || from_path promtool && return
  if ! command -v apt-get >/dev/null; then
    echo "Put promtool, from a Prometheus release, on the PATH." >&2
    return 1
  fi
  mkdir -p "$tools/prometheus"
  (cd "$tools/prometheus" && apt-get download -qq prometheus && dpkg -x prometheus_*.deb .)
  link "$tools/prometheus/usr/bin" promtool
}

group_lint() {
  have golangci-lint || { conda lint golangci-lint=2.12.2 && link "$tools/lint/bin" golangci-lint; } ||
    GOBIN=$tools/bin go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.12.2
}

group_sbom() {
  have syft || from_path syft || { conda sbom syft=1.44.0 && link "$tools/sbom/bin" syft; } ||
    GOBIN=$tools/bin go install github.com/anchore/syft/cmd/syft@v1.44.0
}

for group; do "group_$group"; done
