//go:build !linux

package harness

import "net/http"

func (e *Env) serveThreeEndpoints(http.Handler) {
	e.T.Fatalf("a rack with three endpoints takes Linux")
}
