# Builds the shipped Dockerfile and the backend's image into archives, with no registry or network.
source=$1 out=$2 ccm_image=$3 backend_image=$4 agent_image=$5 kubernetes_archive=${6:-}
cd "$source"
mkdir -p "$out"
scratch=$(mktemp -d)

buildah() {
  command buildah --root "$scratch/storage" --runroot "$scratch/run" --storage-driver overlay "$@" </dev/null
}

# The stand-in for the golang image has a shell and CA roots. The host's Go is mounted into it.
builder=$(buildah from scratch)
root=$(buildah mount "$builder")
for file in /bin/sh $(ldd /bin/sh "$(go env GOROOT)/bin/go" 2>/dev/null | grep -o '[[:space:]]/[^ ]*') \
  /etc/ssl/certs/ca-certificates.crt; do
  install -D "$file" "$root$file"
done
mkdir -m 1777 "$root/tmp"
buildah config --env PATH=/usr/local/go/bin:/bin --env GOTOOLCHAIN=local "$builder"
buildah commit --quiet --rm "$builder" localhost/builder

# build ARCHIVE IMAGE [FLAG...]
build() {
  buildah build --pull-never --isolation chroot --tag "$2" "${@:3}" \
    --build-arg BUILDER_IMAGE=localhost/builder --volume "$(go env GOROOT):/usr/local/go:ro" \
    --build-arg GOMODCACHE=/host/mod --volume "$(go env GOMODCACHE):/host/mod:ro" \
    --build-arg GOCACHE=/host/build --volume "$(go env GOCACHE):/host/build" \
    --build-arg GOPROXY=off .
  buildah push --quiet "$2" "docker-archive:$out/$1.tar:$2"
}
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
