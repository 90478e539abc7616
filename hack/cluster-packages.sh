#!/usr/bin/env bash
# Installs the Debian packages that `make e2e-cluster` and `make e2e-conformance` need, and promtool. Run it as root.
set -euo pipefail

packages=(
  buildah ca-certificates containerd containernetworking-plugins curl
  iproute2 iptables netbase netcat-openbsd nftables procps prometheus runc util-linux wget
)

missing=()
for package in "${packages[@]}"; do
  if [[ "$(dpkg-query --show --showformat='${db:Status-Status}' "$package" 2>/dev/null)" != installed ]]; then
    missing+=("$package")
  fi
done

if ((${#missing[@]} > 0)); then
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends \
    -o DPkg::Lock::Timeout=300 "${missing[@]}"
fi
