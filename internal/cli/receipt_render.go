package cli

import (
	"fmt"
	"slices"
	"time"

	"github.com/decom/decom/internal/runs"
	"github.com/decom/decom/internal/teardown"
)

// namedResource is a resource with the word for its kind.
type namedResource struct {
	kind string
	teardown.Resource
}

// resourcesOf returns what a run has removed, or what an observed deletion has.
func resourcesOf(run runs.Run) (all []namedResource) {
	var resources teardown.Resources
	if run.Receipt != nil {
		resources = run.Receipt.Resources
	} else if run.Aftermath != nil {
		resources = run.Aftermath.Resources
	}
	if vm := resources.VM; vm != nil {
		all = append(all, namedResource{"VM", *vm})
	}
	for _, disk := range resources.Disks {
		all = append(all, namedResource{map[bool]string{true: "root disk", false: "disk"}[disk.Root], disk})
	}
	for _, nic := range resources.NICs {
		all = append(all, namedResource{"NIC", nic})
	}
	if member := resources.EtcdMember; member != nil {
		all = append(all, namedResource{"etcd member", *member})
	}
	return all
}

// resourceRows is a table of its own, which begins with an empty line.
func resourceRows(run runs.Run) (rows [][]string) {
	for _, r := range resourcesOf(run) {
		seen := ""
		if !r.SeenGone.IsZero() {
			seen = clock(r.SeenGone)
		}
		if r.WithVM && seen != "" {
			seen += ", with the VM"
		}
		rows = append(rows, []string{r.kind, r.ID, string(r.State), string(r.RemovedBy), seen})
	}
	if len(rows) == 0 {
		return nil
	}
	return slices.Concat([][]string{{}, {"RESOURCE", "ID", "STATE", "BY", "SEEN GONE"}}, rows)
}

// resourceMoments puts each resource on a timeline, at the given time unless it was seen gone.
func resourceMoments(run runs.Run, at time.Time) (moments []moment) {
	for _, r := range resourcesOf(run) {
		text := r.kind + " " + r.ID
		if r.RemovedBy != "" {
			text += fmt.Sprintf(" (removed by: %s)", r.RemovedBy)
		}
		moments = append(moments, moment{at: endOr(r.SeenGone, at), state: string(r.State), text: text})
	}
	return moments
}

// aftermathRows say, as a label and a text each, what an observed deletion has left.
func aftermathRows(after *teardown.Aftermath) (rows [][]string) {
	if after == nil {
		return nil
	}
	switch {
	case len(after.Leftovers) > 0:
		rows = append(rows, []string{"Left behind:", teardown.Some(after.Leftovers)})
	case !after.Read.IsZero():
		rows = append(rows, []string{"Left behind:", "nothing that decom could see"})
	}
	order := map[teardown.Order]string{
		teardown.MemberFirst:   "its member left etcd while the load balancer still sent it requests",
		teardown.BalancerFirst: "it left the load balancer before its member left etcd",
		teardown.OrderNotSeen:  "not seen whether it left etcd or the load balancer first",
	}[after.Order]
	if order != "" {
		rows = append(rows, []string{"Order:", order})
	}
	for _, why := range after.NotSeen {
		rows = append(rows, []string{"Not seen:", why})
	}
	return rows
}
