package server

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// auditPolicy records the requests of service accounts, which is how decom runs.
const auditPolicy = `apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived, ResponseStarted]
rules:
  - level: Metadata
    userGroups: ["system:serviceaccounts"]
`

// auditFlags writes the policy, and returns the API server's flags for it.
func (s Workspace) auditFlags() ([]string, error) {
	policy := filepath.Join(s.DataDir, "audit-policy.yaml")
	mkdirErr := os.MkdirAll(s.DataDir, 0o700)
	writeErr := os.WriteFile(policy, []byte(auditPolicy), 0o600)
	return []string{"--audit-policy-file=" + policy, "--audit-log-path=" + filepath.Join(s.LogDir, s.Name+".audit.jsonl")}, errors.Join(mkdirErr, writeErr)
}

// Refusal is a request that RBAC did not allow.
type Refusal struct{ User, Verb, URI string }

func (r Refusal) String() string { return fmt.Sprintf("%s may not %s %s", r.User, r.Verb, r.URI) }

// ReadRefusals searches the audit logs of all API servers that have logged to dir.
func ReadRefusals(dir string) ([]Refusal, error) {
	// A rotated log has the time in its name.
	paths, err := filepath.Glob(filepath.Join(dir, "*.audit*.jsonl"))
	var all []Refusal
	for _, path := range paths {
		refusals, readErr := readRefusals(path)
		all = append(all, refusals...)
		err = errors.Join(err, readErr)
	}
	return all, err
}

func readRefusals(path string) ([]Refusal, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	var refusals []Refusal
	lines := bufio.NewScanner(file)
	for lines.Scan() {
		if !bytes.Contains(lines.Bytes(), []byte(`"authorization.k8s.io/decision":"forbid"`)) {
			continue
		}
		var event struct {
			User             struct{ Username string }
			Verb, RequestURI string
		}
		if err := json.Unmarshal(lines.Bytes(), &event); err != nil {
			return nil, fmt.Errorf("read %s: %w", path, err)
		}
		uri, _, _ := strings.Cut(event.RequestURI, "?")
		refusals = append(refusals, Refusal{User: event.User.Username, Verb: event.Verb, URI: uri})
	}
	return refusals, lines.Err()
}
