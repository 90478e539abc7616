package leader

import (
	"errors"
	"net/http"
	"sync"
)

var errNotLeading = errors.New("not sent: this process is not the leader")

// writeGuard lets writes through only while this process leads, and until it shuts down.
type writeGuard struct {
	// leading catches a Lease that ran out while the process was paused or cut off.
	leading func() bool
	// mu is held for reading by each write under way.
	mu     sync.RWMutex
	closed bool
}

// close refuses further writes, and returns once those under way have been answered.
func (g *writeGuard) close() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.closed = true
}

type guardedTransport struct {
	writeGuard *writeGuard
	next       http.RoundTripper
}

func (t guardedTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.Method == http.MethodGet {
		return t.next.RoundTrip(req)
	}
	t.writeGuard.mu.RLock()
	defer t.writeGuard.mu.RUnlock()
	if t.writeGuard.closed || !t.writeGuard.leading() {
		if req.Body != nil {
			_ = req.Body.Close()
		}
		return nil, errNotLeading
	}
	return t.next.RoundTrip(req)
}

// WrappedRoundTripper lets client-go reach the transport's idle connections.
func (t guardedTransport) WrappedRoundTripper() http.RoundTripper { return t.next }
