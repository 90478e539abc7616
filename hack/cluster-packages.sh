#!/usr/bin/env bash
# Installs the Debian packages that `make e2e-cluster` needs, and promtool. Run it as root.
set -euo pipefail

packages=(
  buildah ca-certificates containerd containernetworking-plugins
  iproute2 iptables netbase nftables procps prometheus runc util-linux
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
