//go:build deploy

package deploy

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

func TestPodNeedsNothingThatWaitsForTheCCM(t *testing.T) {
	pod := renderPod(t, "DaemonSet", `{port: 10270, apiServer: {host: "fd00::1", port: 7445}}`).Spec
	container := pod.Containers[0]
	if !pod.HostNetwork || pod.DNSPolicy != corev1.DNSDefault {
		t.Errorf("hostNetwork = %v, dnsPolicy = %s", pod.HostNetwork, pod.DNSPolicy)
	}
	for name, value := range map[string]string{"KUBERNETES_SERVICE_HOST": "fd00::1", "KUBERNETES_SERVICE_PORT": "7445"} {
		if !slices.Contains(container.Env, corev1.EnvVar{Name: name, Value: value}) {
			t.Errorf("no %s=%s in %v", name, value, container.Env)
		}
	}
	port := container.Ports[0]
	if port.HostPort != 10270 || port.ContainerPort != 10270 || !slices.Contains(container.Args, "--secure-port=10270") {
		t.Errorf("port = %+v, args = %v; want 10270 in both", port, container.Args)
	}
	for _, probe := range []*corev1.Probe{container.StartupProbe, container.LivenessProbe, container.ReadinessProbe} {
		if get := probe.HTTPGet; get.Host != "127.0.0.1" || get.Port.String() != port.Name {
			t.Errorf("a probe asks %q on port %s", get.Host, get.Port.String())
		}
	}
}

func TestOnlyReadinessDependsOnOxide(t *testing.T) {
	c := renderPod(t, "DaemonSet", "").Spec.Containers[0]
	if got := c.StartupProbe.HTTPGet.Path + c.LivenessProbe.HTTPGet.Path + c.ReadinessProbe.HTTPGet.Path; got != "/healthz/healthz/readyz" {
		t.Errorf("the probes ask %s", got)
	}
}

func TestPodIsHardened(t *testing.T) {
	pod := renderPod(t, "DaemonSet", "").Spec
	container := pod.Containers[0].SecurityContext
	for property, holds := range map[string]bool{
		"non-root":        ptr.Deref(pod.SecurityContext.RunAsNonRoot, false),
		"seccomp":         pod.SecurityContext.SeccompProfile.Type == corev1.SeccompProfileTypeRuntimeDefault,
		"read-only root":  ptr.Deref(container.ReadOnlyRootFilesystem, false),
		"no escalation":   !ptr.Deref(container.AllowPrivilegeEscalation, true),
		"no capabilities": slices.Contains(container.Capabilities.Drop, "ALL") && len(container.Capabilities.Add) == 0,
	} {
		if !holds {
			t.Errorf("the pod lacks: %s", property)
		}
	}
}

func TestOnlyAConfigChangeRollsThePods(t *testing.T) {
	checksum := func(values string) string { return renderPod(t, "DaemonSet", values).Annotations["checksum/config"] }
	base := checksum(`config: {clusterID: a, firewall: {manage: true}}`)
	if checksum(`config: {clusterID: b, firewall: {manage: true}}`) == base {
		t.Error("a changed config has the same checksum")
	}
	if checksum(`{config: {firewall: {manage: true}, clusterID: a}, monitoring: {dashboard: {enabled: true}}}`) != base {
		t.Error("the same config has another checksum")
	}
}

func TestPodLabelsCannotBreakTheSelector(t *testing.T) {
	labels := renderPod(t, "DaemonSet", `podLabels: {app.kubernetes.io/name: other, team: infra}`).Labels
	if labels["app.kubernetes.io/name"] != "oxide-ccm" || labels["team"] != "infra" {
		t.Errorf("labels = %v", labels)
	}
}

func TestImageReference(t *testing.T) {
	digest := "sha256:" + strings.Repeat("ab", 32)
	for values, want := range map[string]string{
		`image: {repository: "registry.example.com:5000/ccm", tag: v2}`: "registry.example.com:5000/ccm:v2",
		`image: {tag: v2, digest: "` + digest + `"}`:                    "oxide-ccm@" + digest,
	} {
		if got := renderPod(t, "DaemonSet", values).Spec.Containers[0].Image; got != want {
			t.Errorf("with %s, image = %s, want %s", values, got, want)
		}
	}
}

func TestClusterCIDRBecomesAFlag(t *testing.T) {
	args := renderPod(t, "DaemonSet", `{clusterCIDR: "10.244.0.0/16, fd00::/56", config: {routes: {router: pods}}}`).Spec.Containers[0].Args
	if !slices.Contains(args, "--cluster-cidr=10.244.0.0/16,fd00::/56") {
		t.Errorf("args = %v", args)
	}
}
