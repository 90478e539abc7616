//go:build deploy

package e2e

import (
	"cmp"
	"os"
	"strings"
	"testing"

	"github.com/oxideccm/oxide-ccm/e2e/harness"
)

func deployHelm(t *testing.T, env *harness.Env, args ...string) string {
	t.Helper()
	out, err := deployRun(t, env, cmp.Or(os.Getenv("HELM"), "helm"), append(args, "--namespace=kube-system")...)
	harness.Must(t, err)
	return out
}

func TestHelmInstallsUpgradesAndLeavesNothing(t *testing.T) {
	t.Parallel()
	env := deployEmptyCluster(t)
	helm := func(command string) {
		t.Helper()
		deployHelm(t, env, strings.Fields(command)...)
	}
	installed := func(kinds string) string {
		return deployKubectl(t, env, "get "+kinds+" --all-namespaces -l app.kubernetes.io/name=oxide-ccm -o name")
	}

	helm("install oxide-ccm deploy/chart")
	if got := installed("daemonsets,deployments"); got != "daemonset.apps/oxide-ccm" {
		t.Errorf("installed %q", got)
	}

	// This cluster lacks the Prometheus Operator's resource types.
	helm("upgrade oxide-ccm deploy/chart --values deploy/testdata/all-values.yaml" +
		" --set monitoring.podMonitor.enabled=false,monitoring.prometheusRule.enabled=false")
	if got := installed("daemonsets,deployments"); got != "deployment.apps/oxide-ccm" {
		t.Errorf("upgraded to %q", got)
	}
	if installed("validatingadmissionpolicybindings") == "" {
		t.Error("the admission policy is not bound")
	}
	deployWantAccess(t, env, "monitoring:prometheus", map[string]string{"get /metrics": "yes"})

	helm("uninstall oxide-ccm")
	if left := installed("deployments,configmaps,serviceaccounts,roles,rolebindings,clusterroles,clusterrolebindings," +
		"validatingadmissionpolicies,validatingadmissionpolicybindings"); left != "" {
		t.Errorf("left behind:\n%s", left)
	}
}

func TestHelmInstallsOnThePlaygroundsCluster(t *testing.T) {
	t.Parallel()
	env := harness.NewWith(t, harness.Options{Dedicated: true})
	deployHelm(t, env, "install", "oxide-ccm", "deploy/chart")
	// The CCM that runs there keeps its service account.
	env.StartCCM(harness.CCMOptions{})
	env.WaitInitialized(env.Join("worker").Name)
}

func TestHelmNotesGiveDoctorThePodRange(t *testing.T) {
	t.Parallel()
	env := deployEmptyCluster(t)
	for values, want := range map[string]string{
		"clusterCIDR=":              "cloud.yaml",
		"config.nodeInit.selector=": "is not in quotes.",
		`config.routes.router=pods,clusterCIDR=10.244.0.0/16\, fd00::/56`: "cloud.yaml --cluster-cidr=10.244.0.0/16,fd00::/56",
	} {
		out := deployHelm(t, env, "install", "oxide-ccm", "deploy/chart", "--dry-run=server", "--set="+values)
		if _, notes, _ := strings.Cut(out, "NOTES:"); !strings.HasSuffix(notes, want) {
			t.Errorf("with %s, the notes do not end in %q:%s", values, want, notes)
		}
	}
}
