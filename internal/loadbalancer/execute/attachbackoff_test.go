package execute

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestEachRefusalIsRememberedLonger(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newAttachBackoff()
		expectTerm := func(want time.Duration) {
			t.Helper()
			start := time.Now()
			// Several addresses refused together are one refusal.
			s.extend("a")
			for s.extend("a"); s.active("a"); {
				time.Sleep(time.Second)
			}
			if got := time.Since(start); got != want {
				t.Errorf("backed off for %v, want %v", got, want)
			}
		}
		expectTerm(20 * time.Second)
		expectTerm(40 * time.Second)
		time.Sleep(time.Minute)
		expectTerm(20 * time.Second)
		s.reset("a")
		expectTerm(20 * time.Second)
	})
}
