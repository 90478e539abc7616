//go:build cluster

package conformance

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/oxideccm/oxide-ccm/e2e/cluster/sandbox"
	"github.com/oxideccm/oxide-ccm/e2e/cluster/testbed"
	"github.com/oxideccm/oxide-ccm/e2e/harness"
)

var (
	programsFlag = flag.String("programs", "", "absolute path of the `directory` that has specs.test and agnhost")
	specsFlag    = flag.String("specs", "quick", "quick, long, all, or a part of one spec's name")
	logsFlag     = flag.String("logs", "", "absolute path of a `directory` in which to keep every component's log")
)

// loadBalancerSpecs matches the text of each spec in upstream's file.
const loadBalancerSpecs = `\[sig-network\] LoadBalancers `

func TestMain(m *testing.M) {
	os.Exit(sandbox.Main(m.Run, append([]string{"coredns", "curl", "helm", "nc", "wget"}, testbed.Programs...)))
}

func (s spec) chosen() bool {
	switch *specsFlag {
	case "all":
		return true
	case "quick", "long":
		return s.long == (*specsFlag == "long")
	}
	return strings.Contains(s.name, *specsFlag)
}

func TestConformance(t *testing.T) {
	if !slices.ContainsFunc(specs, spec.chosen) {
		t.Fatalf("no spec's name has %q", *specsFlag)
	}
	c := startCluster(t)
	t.Setenv("KUBE_TEST_REPO_LIST", c.WriteFile(t, "registries.yaml", []byte("promoterE2eRegistry: localhost\n")))
	// The specs mostly wait, so the two types run side by side.
	var runs sync.WaitGroup
	for addressType := range addressTypes {
		runs.Go(func() {
			t.Run(addressType, func(t *testing.T) { expectResults(t, runSpecs(t, c, addressType)) })
		})
	}
	runs.Wait()
}

// result is what Ginkgo's report says of one spec.
type result struct {
	ContainerHierarchyTexts []string
	LeafNodeText, State     string
	RunTime                 time.Duration
	Failure                 struct{ Message string }
	// CapturedGinkgoWriterOutput is its log.
	CapturedGinkgoWriterOutput string
}

// runSpecs runs the chosen specs from outside the rack, and returns the report's entries for all of upstream's file.
func runSpecs(t *testing.T, c *testbed.Cluster, user string) []result {
	reportPath := filepath.Join(t.TempDir(), "report.json")
	command := testbed.Outside(filepath.Join(*programsFlag, "specs.test"), "--kubeconfig="+c.AdminKubeconfig(t, user), "--provider=skeleton",
		fmt.Sprint("--num-nodes=", len(c.Nodes)), "--disable-log-dump", "--ginkgo.json-report="+reportPath, "--ginkgo.focus="+loadBalancerSpecs)
	for _, s := range specs {
		if !s.chosen() {
			command = append(command, "--ginkgo.skip="+regexp.QuoteMeta(s.name))
		}
	}
	// An expected failure fails the program too, so only the report can tell.
	_, runErr := testbed.Output("", command...)
	text, err := os.ReadFile(reportPath)
	if err != nil {
		t.Fatalf("the specs left no report: %v", errors.Join(err, runErr))
	}
	var suites []struct{ SpecReports []result }
	harness.Must(t, json.Unmarshal(text, &suites))
	inFile := regexp.MustCompile(loadBalancerSpecs)
	return slices.DeleteFunc(suites[0].SpecReports, func(r result) bool {
		return !inFile.MatchString(strings.Join(r.ContainerHierarchyTexts, " "))
	})
}

func expectResults(t *testing.T, results []result) {
	if len(results) != len(specs) {
		t.Errorf("upstream has %d specs, and %d are listed", len(results), len(specs))
	}
	for _, s := range specs {
		i := slices.IndexFunc(results, func(r result) bool { return strings.Contains(r.LeafNodeText, s.name) })
		if i < 0 {
			t.Errorf("upstream has no spec %q", s.name)
			continue
		}
		want := "passed"
		if s.failsBecause != "" {
			want = "failed"
		}
		switch r := results[i]; {
		case !s.chosen():
		case r.State != want:
			log := r.CapturedGinkgoWriterOutput
			t.Errorf("%q %s, and should have %s: %s\n%s", s.name, r.State, want, r.Failure.Message, log[max(0, len(log)-8<<10):])
		case s.failsBecause != "":
			t.Logf("failed in %v, since %s: %s (%s)", r.RunTime.Round(time.Second), s.failsBecause, s.name, r.Failure.Message)
		default:
			t.Logf("passed in %v: %s", r.RunTime.Round(time.Second), s.name)
		}
	}
}
