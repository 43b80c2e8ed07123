// Package check finds out whether an installation could serve a deletion now. It changes nothing.
package check

import (
	"errors"
	"slices"
	"strings"

	"github.com/decom/decom/internal/cloud"
	"github.com/decom/decom/internal/teardown"
)

// Result is how one check came out.
type Result string

// Only Failed fails the command. Unproven is for what no read can show.
const (
	Passed   Result = "ok"
	Skipped  Result = "skipped"
	Unproven Result = "unproven"
	Warning  Result = "warning"
	Failed   Result = "failed"
)

// Name says what was checked.
type Name string

// Scripts select findings by these names, so they must not change.
const (
	Temporal         Name = "temporal"
	Workers          Name = "workers"
	Retention        Name = "retention"
	CustomSteps      Name = "custom-steps"
	Notifications    Name = "notifications"
	SearchAttributes Name = "search-attributes"
	Management       Name = "management-api"
	RBAC             Name = "rbac"
	StopSwitch       Name = "stop-switch"
	SystemNamespace  Name = "system-namespace"
	OrphanedPauses   Name = "orphaned-pauses"
	Mode             Name = "mode"
	Claim            Name = "claim"
	Move             Name = "move"
	HealthChecks     Name = "health-checks"
	FailOpen         Name = "fail-open"
	WorkloadAPI      Name = "workload-api"
	Etcd             Name = "etcd"
	StopAPIServer    Name = "stop-apiserver"
	Cloud            Name = "cloud"
	Balancer         Name = "load-balancer"
)

// Finding is one line of `decom check`. Its JSON form must stay compatible.
type Finding struct {
	// Cluster is namespace/name, or empty for the installation itself.
	Cluster string `json:"cluster,omitempty"`
	Check   Name   `json:"check"`
	Result  Result `json:"result"`
	Detail  string `json:"detail"`
	Fix     string `json:"fix,omitempty"`
}

// Count returns how many findings have the result.
func Count(findings []Finding, result Result) int {
	return len(slices.DeleteFunc(slices.Clone(findings), func(f Finding) bool { return f.Result != result }))
}

// Pass is the finding of a check that passed.
func Pass(name Name, detail string) Finding {
	return Finding{Check: name, Result: Passed, Detail: detail}
}

// Fail is the finding for an error. It takes the fix from a blocker, or from a message that ends with one.
func Fail(name Name, err error) Finding {
	if blocker, ok := errors.AsType[*teardown.Blocker](err); ok {
		return Finding{Check: name, Result: Failed, Detail: blocker.What, Fix: blocker.Fix}
	}
	detail, fix, found := strings.Cut(err.Error(), ". Fix: ")
	if !found {
		fix = "check that system's health and the route to it, and try again"
	}
	return Finding{Check: name, Result: Failed, Detail: detail, Fix: fix}
}

func skip(name Name, why string) Finding { return Finding{Check: name, Result: Skipped, Detail: why} }

func flawed(name Name, result Result, flaws ...cloud.Flaw) []Finding {
	var findings []Finding
	for _, flaw := range flaws {
		if flaw != (cloud.Flaw{}) {
			findings = append(findings, Finding{Check: name, Result: result, Detail: flaw.What, Fix: flaw.Fix})
		}
	}
	return findings
}
