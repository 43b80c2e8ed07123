package teardown

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/validate/content"
)

// Installation is one decom: its starters and workers, which share a management cluster and a system namespace.
type Installation struct {
	// Cluster is the UID of the management cluster's namespace kube-system.
	Cluster   string `json:"cluster"`
	Namespace string `json:"namespace"`
	// Temporal is the Temporal namespace in which a starter opens its runs. It does not tell installations apart.
	Temporal string `json:"temporal,omitempty"`
}

func (i Installation) String() string {
	return fmt.Sprintf("the decom in namespace %s of management cluster %s", i.Namespace, i.Cluster)
}

// Is reports whether both name the same installation.
func (i Installation) Is(other Installation) bool {
	return i.Cluster == other.Cluster && i.Namespace == other.Namespace
}

// Queue returns the task queue that only this installation's workers poll, beside the configured one.
func (i Installation) Queue(configured string) string {
	sum := sha256.Sum256([]byte(i.Cluster + "/" + i.Namespace))
	return fmt.Sprintf("%s-%x", configured, sum[:5])
}

// Refusal says why no starter could have opened a run with this request and workflow ID, or returns "". Only under its
// Machine's ID is a run sure to be the only one, so any other may not even remove marks.
func (r Request) Refusal(workflowID string) string {
	switch m := r.Machine; {
	case slices.ContainsFunc([]string{m.Namespace, m.Name, m.UID, m.Cluster}, isNoName):
		return refused("the input must give the Machine's namespace, name, uid and cluster")
	case m.API != ClusterAPI && m.API != OpenShift && m.API != Gardener:
		return refused("%q is no machine API", Clip(string(m.API), 40))
	case !r.Trigger.Known():
		return refused("%q is no trigger", Clip(string(r.Trigger), 40))
	case workflowID != m.WorkflowID():
		return refused("a run of this Machine must have the workflow ID %s", m.WorkflowID())
	}
	return ""
}

// WrongCluster is the refusal of a run whose input names another cluster than its Machine does.
func WrongCluster(actual Target) error {
	return &Stop{Why: refused("Machine %s belongs to cluster %s", actual, actual.Cluster)}
}

func refused(format string, args ...any) string {
	return "refused: " + fmt.Sprintf(format, args...) + ". To have a Machine removed, delete it, and the starter opens its run"
}

func isNoName(name string) bool { return len(content.IsDNS1123Subdomain(strings.ToLower(name))) > 0 }

// Authority is what a removal or a remediation has verified while the Machine's objects proved its request. It is kept
// where only decom can write, so it outranks the Machine's record, and it alone authorises a change once those objects
// are gone.
type Authority struct {
	Machine Target
	Record  Record
	// Revision is empty until the authority is stored. A write that is based on an older revision is refused.
	Revision string
}

// ErrNoAuthority means that an installation lacks its system namespace, or the right to write there.
var ErrNoAuthority = errors.New("decom cannot store the authority of its runs")
