package interop

import (
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/go-logr/logr"
	"github.com/go-logr/logr/funcr"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/oxideccm/oxide-ccm/e2e/harness"
)

// runManager runs a tool's controllers until the test ends.
func runManager(t *testing.T, tool string, mgr manager.Manager) {
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() {
		if err := mgr.Start(t.Context()); err != nil && t.Context().Err() == nil {
			t.Errorf("%s has stopped: %v", tool, err)
		}
	})
}

// logOnFailure returns a logger whose lines are shown if the test fails. Unlike t.Log, it may outlive the test.
func logOnFailure(t *testing.T, path string) logr.Logger {
	t.Helper()
	file, err := os.Create(path)
	harness.Must(t, err)
	t.Cleanup(func() {
		harness.Must(t, file.Close())
		if t.Failed() {
			text, err := os.ReadFile(path)
			harness.Must(t, err)
			t.Logf("end of %s:\n%s", filepath.Base(path), text[max(0, len(text)-16<<10):])
		}
	})
	return funcr.New(func(_, line string) { _, _ = file.WriteString(line + "\n") }, funcr.Options{LogTimestamp: true})
}
