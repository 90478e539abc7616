# Gives the script that follows it a way to build the shipped Dockerfile into an archive, with no registry or network.
source=$1 out=$2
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
# Debian's buildah looks for the builder under the target's architecture, so a cross build labels it so. Its programs are still the host's.
buildah config --arch "${cross_arch:-$(go env GOHOSTARCH)}" "$builder"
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
