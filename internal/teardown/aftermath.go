package teardown

import (
	"slices"
	"time"
)

// ReadBack is the activity that follows an observed deletion, and AftermathMemo is the memo key under which its workflow
// keeps the result.
const (
	ReadBack      = "read-back"
	AftermathMemo = "aftermath"
)

// AftermathID returns the ID of the workflow that follows the deletion of an observed run. It does not begin like that
// of a Machine's run, so that no list of runs has it.
func AftermathID(observedID string) string { return "aftermath:" + observedID }

// Aftermath is what a deletion that decom only watched has left behind. Nothing in it is decom's work.
type Aftermath struct {
	// Read is when decom looked, after the Machine had gone. It is zero if decom never did.
	Read time.Time `json:"read,omitzero"`
	Resources
	// Leftovers are the IDs of all that was seen to remain. They also name the Node, and load balancers that still had the machine.
	Leftovers []string `json:"leftovers,omitempty"`
	// Order is set for a control plane that had a member and a load balancer.
	Order Order `json:"order,omitempty"`
	// NotSeen says what could not be read, and why.
	NotSeen []string `json:"notSeen,omitempty"`
}

// Order says which a control plane left first: etcd, or its load balancers.
type Order string

// Each of the first two is proven by two readings in a row, one of etcd and one of the cloud.
const (
	// MemberFirst means that the load balancer sent requests to an API server that could no longer answer them.
	MemberFirst   Order = "member-first"
	BalancerFirst Order = "balancer-first"
	// OrderNotSeen means that no reading fell between the two.
	OrderNotSeen Order = "not-seen"
)

// Watch is what the activity ReadBack has gathered while the Machine is still there.
type Watch struct {
	Inventory Inventory `json:"inventory,omitzero"`
	Order     Order     `json:"order,omitempty"`
	// GoneAt is when the Machine was first found gone.
	GoneAt time.Time `json:"goneAt,omitzero"`
}

// Sighted is one reading of what remains of a machine. A list counts only if its flag is set.
type Sighted struct {
	// VM is empty if the cloud was not read.
	VM                                Power
	Disks, NICs                       []string
	DisksRead, NICsRead               bool
	MemberRead, MemberListed, HasNode bool
	// Balancers are those that still have the machine. They are read before etcd.
	Balancers     []string
	BalancersRead bool
	NotSeen       []string
}

// Aftermath judges the last reading.
func (w Watch) Aftermath(target Target, last Sighted, now time.Time) Aftermath {
	after, instance := Aftermath{Read: now.UTC(), Order: w.Order, NotSeen: last.NotSeen}, w.Inventory.Instance
	judge := func(id string, read, remains bool) Resource {
		switch {
		case !read:
			return Resource{ID: id, State: Unverified}
		case remains:
			after.Leftovers = append(after.Leftovers, id)
			return Resource{ID: id, State: Remains}
		}
		return Resource{ID: id, State: Gone, RemovedBy: Native, SeenGone: after.Read}
	}
	if id := w.Inventory.Describe(target).VMID; id != "" {
		after.VM = new(instance.vmIn(judge(id, last.VM != "" && last.VM != PowerUnlisted, !last.VM.Removed()), last.VM))
		if after.VM.State == Destroyed {
			after.Leftovers = append(after.Leftovers, id)
		}
		instance.Observed.Disks = union(instance.Observed.Disks, last.Disks)
		after.Disks = instance.Observed.disks(*after.VM, func(id string) Resource { return judge(id, last.DisksRead, slices.Contains(last.Disks, id)) })
		for _, id := range union(instance.Observed.NICs, last.NICs) {
			after.NICs = append(after.NICs, judge(id, last.NICsRead, slices.Contains(last.NICs, id)))
		}
	}
	if id := w.Inventory.EtcdMember; id != "" {
		after.EtcdMember = new(judge(id, last.MemberRead, last.MemberListed))
		if after.Order == "" && len(instance.Balancers) > 0 {
			after.Order = OrderNotSeen
			if last.BalancersRead && len(last.Balancers) == 0 && after.EtcdMember.State == Remains {
				after.Order = BalancerFirst
			}
		}
	}
	for _, balancer := range last.Balancers {
		after.Leftovers = append(after.Leftovers, balancer+"/"+instance.ID)
	}
	if last.HasNode {
		after.Leftovers = append(after.Leftovers, "node/"+w.Inventory.NodeName)
	}
	return after
}

func union(some, others []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(some, others))))
}
