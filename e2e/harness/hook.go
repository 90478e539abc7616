package harness

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
)

// HookCall is one question to an init hook.
type HookCall struct {
	APIVersion string      `json:"apiVersion"`
	Gate       string      `json:"gate"`
	Reason     string      `json:"reason"`
	Node       corev1.Node `json:"node"`
	// Instance has some of the fields that Oxide gives.
	Instance struct {
		ID       string `json:"id"`
		Name     string `json:"name"`
		RunState string `json:"run_state"`
	} `json:"instance"`

	Request *http.Request `json:"-"`
	Body    []byte        `json:"-"`
	// Attempt counts the calls about this Node object, from 1.
	Attempt int `json:"-"`
}

// HookFunc answers a call. It runs concurrently, and may block until the request's context ends.
type HookFunc func(w http.ResponseWriter, call HookCall)

// HookReply writes a well-formed answer.
func HookReply(w http.ResponseWriter, ready bool, message string) {
	w.Header().Set("Content-Type", "application/json")
	// The CCM may have given up on the call.
	_ = json.NewEncoder(w).Encode(struct {
		Ready   bool   `json:"ready"`
		Message string `json:"message,omitempty"`
	}{ready, message})
}

// Hook is an init hook that records its calls.
type Hook struct {
	URL string
	// CAFile is the private authority of a hook from [Env.StartTLSHook].
	CAFile string

	mu    sync.Mutex
	calls map[string][]HookCall
}

// StartHook serves an init hook over HTTP.
func (e *Env) StartHook(answer HookFunc) *Hook {
	h := &Hook{calls: map[string][]HookCall{}}
	h.URL = serve(e.T, h.handler(e.T, answer), false).URL
	return h
}

// StartTLSHook serves an init hook over HTTPS.
func (e *Env) StartTLSHook(answer HookFunc) *Hook {
	e.T.Helper()
	h := &Hook{calls: map[string][]HookCall{}}
	server := serve(e.T, h.handler(e.T, answer), true)
	h.URL, h.CAFile = server.URL, e.WriteFile("hook-ca.pem", string(CAOf(server)))
	return h
}

func (h *Hook) handler(t T, answer HookFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			return // The CCM hung up.
		}
		call := HookCall{Request: r, Body: body, Attempt: 1}
		if err := json.Unmarshal(body, &call); err != nil {
			t.Errorf("the hook cannot read %s %s: %v", r.Method, r.URL, err)
			return
		}
		h.mu.Lock()
		earlier := h.calls[call.Node.Name]
		if last := len(earlier) - 1; last >= 0 && earlier[last].Node.UID == call.Node.UID {
			call.Attempt = earlier[last].Attempt + 1
		}
		h.calls[call.Node.Name] = append(earlier, call)
		h.mu.Unlock()
		answer(w, call)
	}
}

// Calls returns the calls about Nodes of that name, answered or not.
func (h *Hook) Calls(node string) []HookCall {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.calls[node])
}

// StartExampleHook runs cmd/oxide-example-hook on 127.0.0.1, where it waits for the label, and returns its URL.
func (e *Env) StartExampleHook(label string, flags ...string) string {
	e.T.Helper()
	port, err := FreePort()
	Must(e.T, err)
	address := fmt.Sprintf("127.0.0.1:%d", port)
	e.StartExampleHookAt(address, append(flags, "-label", label)...)
	return "http://" + address
}

// StartExampleHookAt runs cmd/oxide-example-hook at a loopback address.
func (e *Env) StartExampleHookAt(address string, flags ...string) *Process {
	e.T.Helper()
	process := StartProcess(e.T, nil, Binary(e.T, "oxide-example-hook"), append(flags, "-listen", address)...)
	process.WaitLog(address)
	return process
}
