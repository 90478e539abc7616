# A node's PID 1. Killing it ends every pod and drops every mount.
set -euo pipefail
cd "{{ .Dir }}"

mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t tmpfs tmpfs /sys/fs/cgroup
for hierarchy in {{ range $name, $_ := .Cgroup }}{{ $name }} {{ end }}; do
  directory=/sys/fs/cgroup/${hierarchy#name=}
  mkdir "$directory"
  mount -t cgroup -o "${hierarchy/#name=/none,name=}" cgroup "$directory"
  if [[ $hierarchy == *,* ]]; then
    for controller in ${hierarchy//,/ }; do ln -s "$directory" "/sys/fs/cgroup/$controller"; done
  fi
done
mount -t tmpfs tmpfs /run
mkdir -p lib
mount --bind lib /var/lib
mount --bind "{{ .Logs }}" /var/log
echo "{{ .Name }}" >/proc/sys/kernel/hostname

# mask FILE VALUE makes a file of the host read as VALUE on this node only.
mask() {
  local copy
  copy=$(mktemp -p /run)
  echo "$2" >"$copy"
  mount --bind "$copy" "$1"
}
# A kubelet wants these values, and they are machine-wide.
mask /proc/sys/vm/overcommit_memory 1
mask /proc/sys/vm/panic_on_oom 0
mask /proc/sys/kernel/panic 10
mask /proc/sys/kernel/panic_on_oops 1
mask /proc/sys/kernel/keys/root_maxkeys 1000000
mask /proc/sys/kernel/keys/root_maxbytes 25000000
# The kernel's is the host's, which would hide a node's reboot from its kubelet.
mask /proc/sys/kernel/random/boot_id "$(</proc/sys/kernel/random/uuid)"
# Oxide gives a guest its instance ID as the system UUID. Without DMI, a kubelet reads the machine ID.
touch /etc/machine-id
for file in /sys/class/dmi/id/product_uuid /etc/machine-id; do
  if [[ -e $file ]]; then mask "$file" "{{ .Instance.ID }}"; fi
done
{{- if .Kubeadm }}
# kubeadm, and the host paths of its pods, write to these.
mkdir -p etc-kubernetes /etc/kubernetes usr/{upper,work}
mount --bind etc-kubernetes /etc/kubernetes
mount -t overlay overlay -o lowerdir=/usr,upperdir=usr/upper,workdir=usr/work /usr
{{- end }}
mount --make-rshared /

containerd --config containerd.toml &>>/var/log/containerd.log &
until [[ -S /run/containerd/containerd.sock ]]; do sleep 0.1; done
for archive in ../images/*.tar; do
  ctr --namespace k8s.io images import "$archive"
done
{{ if .Kubeadm }}
ctr --namespace k8s.io images import ../kubernetes.tar
kubeadm config images list --config ../images.yaml | xargs ctr --namespace k8s.io images tag localhost/kubernetes:e2e
touch /run/booted

# This does what the systemd unit of kubeadm's packages does.
while sleep 0.2; do
  if [[ -f /var/lib/kubelet/config.yaml ]] && source /var/lib/kubelet/kubeadm-flags.env; then
    kubelet --config /var/lib/kubelet/config.yaml --kubeconfig /etc/kubernetes/kubelet.conf \
      --bootstrap-kubeconfig /etc/kubernetes/bootstrap-kubelet.conf $KUBELET_KUBEADM_ARGS &>>/var/log/kubelet.log || true
  fi
done
{{- else }}
# kube-proxy exits when its Node's addresses change, and counts on being restarted.
while true; do
  kube-proxy --config kube-proxy.yaml &>>/var/log/kube-proxy.log || sleep 1
done &
# No --node-ip: the Node has no address until the CCM gives it one.
kubelet --config kubelet.yaml --kubeconfig kubelet.kubeconfig --cloud-provider external &>>/var/log/kubelet.log
{{- end }}
