# Builds every image that the nodes have. It follows builder.sh.
ccm_image=$3 backend_image=$4 agent_image=$5 kubernetes_archive=${6:-}

build ccm "$ccm_image"
build agent "$agent_image" --target example-hook

backend=$(buildah from scratch)
CGO_ENABLED=0 go build -trimpath -buildvcs=false -tags cluster -o "$(buildah mount "$backend")/backend" ./e2e/cluster/backend
buildah config --entrypoint '["/backend"]' "$backend"
buildah commit --quiet --rm "$backend" "docker-archive:$out/backend.tar:$backend_image"

# One image stands in for all that kubeadm would pull.
if [[ -n $kubernetes_archive ]]; then
  kubernetes=$(buildah from scratch)
  root=$(buildah mount "$kubernetes")
  for program in etcd kube-{apiserver,controller-manager,proxy,scheduler} nft; do
    install -D "$(command -v "$program")" "$root/usr/local/bin/$program"
  done
  # Without the protocols' names, a kube-proxy that restarts takes its own rules for stale ones.
  for file in $(ldd "$(command -v nft)" | grep -o '[[:space:]]/[^ ]*') /etc/protocols; do
    install -D "$file" "$root$file"
  done
  buildah config --env PATH=/usr/local/bin "$kubernetes"
  buildah commit --quiet --rm "$kubernetes" "docker-archive:$kubernetes_archive:localhost/kubernetes:e2e"
fi

# Kubernetes's own specs run agnhost, and a few tools beside it. Busybox's nc and wget will not do.
if [[ -n $AGNHOST ]]; then
  agnhost=$(buildah from scratch)
  root=$(buildah mount "$agnhost")
  install -D "$AGNHOST" "$root/agnhost"
  for program in sh curl nc wget; do
    install -D "$(command -v "$program")" "$root/bin/$program"
    for file in $(ldd "$(command -v "$program")" | grep -o '[[:space:]]/[^ ]*'); do
      install -D "$file" "$root$file"
    done
  done
  # GNU wget would try twenty times, where the specs expect one.
  install -D /dev/stdin "$root/etc/wgetrc" <<<'tries = 1'
  buildah config --env PATH=/bin --entrypoint '["/agnhost"]' --cmd pause "$agnhost"
  buildah commit --quiet --rm "$agnhost" "docker-archive:$out/agnhost.tar:localhost/agnhost:2.56"
fi
