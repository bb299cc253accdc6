#!/usr/bin/env bash
# Renders the chart's common settings as plain manifests. Usage: hack/manifests.sh FOLDER
set -euo pipefail
folder=$(cd "$1" && pwd)
cd "$(dirname "$0")/.."

render() {
  local name=$1
  shift
  {
    echo "# Rendered from deploy/chart by \`make manifests\`, with: ${*:-its defaults}"
    # Helm's versions differ in their blank lines.
    .tools/bin/helm template clusterset deploy/chart --namespace clusterset --skip-tests "$@" | grep -v -e '^# Source:' -e '^ *$'
  } >"$folder/$name.yaml"
}

render read-only
render service --set allocate.mode=service
render pool --set allocate.mode=pool --set 'allocate.cidrs={243.0.0.0/16}'
render controller --set allocate.mode=service --set controller.enabled=true --set clusterID=east
render in-coredns --set shape=coredns
