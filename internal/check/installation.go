package check

import (
	"cmp"
	"context"
	"fmt"

	"github.com/decom/decom/internal/installation"
	"github.com/decom/decom/internal/machines"
	"github.com/decom/decom/internal/release"
	"github.com/decom/decom/internal/teardown"
)

// OwnNamespace only warns of a system namespace that is missing, since runs go on without it.
func OwnNamespace(ctx context.Context, own *installation.Installation, name string) Finding {
	switch exists, err := own.HasNamespace(ctx); {
	case err != nil:
		return Fail(SystemNamespace, err)
	case !exists:
		return Finding{
			Check: SystemNamespace, Result: Warning,
			Detail: fmt.Sprintf("there is no namespace %s, so no run stores its authority, and one whose Machine is gone only reports what is left", name),
			Fix:    fmt.Sprintf("run `kubectl create namespace %s`, or give decom's own namespace with --system-namespace", name),
		}
	}
	return Pass(SystemNamespace, name+" exists")
}

// Orphans looks for InfraMachines that have decom's pause and no Machine.
type Orphans struct {
	API          machines.API
	Installation *installation.Installation
	// Namespace and Cluster, if set, are the only ones looked at.
	Namespace, Cluster string
}

// Check returns a finding for each orphaned pause, or one that says that there is none.
func (o Orphans) Check(ctx context.Context) []Finding {
	orphans, err := machines.OrphanedPauses(ctx, o.API, o.Namespace)
	if err != nil {
		return []Finding{Fail(OrphanedPauses, err)}
	}
	var findings []Finding
	for _, infra := range orphans {
		if infra.Owner.Cluster == cmp.Or(o.Cluster, infra.Owner.Cluster) {
			findings = append(findings, o.judge(ctx, infra))
		}
	}
	if len(findings) == 0 {
		return []Finding{Pass(OrphanedPauses, "no pause of decom's has outlived its Machine")}
	}
	return findings
}

func (o Orphans) judge(ctx context.Context, infra teardown.Infra) Finding {
	what := fmt.Sprintf("%s has decom's pause, and its Machine is gone", infra.Ref)
	rival, err := o.Installation.Rival(ctx, infra.Owner, "")
	if err != nil {
		return Fail(OrphanedPauses, err)
	}
	if rival != nil {
		return Finding{Check: OrphanedPauses, Result: Warning, Detail: fmt.Sprintf("%s; %s", what, rival), Fix: rival.Fix()}
	}
	authority, err := o.Installation.ReadAuthority(ctx, infra.Owner)
	if err != nil {
		return Fail(OrphanedPauses, err)
	}
	lift := fmt.Sprintf("lift the pause with `%s`: %s", o.liftCommand(ctx, infra), release.Cost(infra))
	if authority != nil {
		// An authority also outlives a run that was terminated, so it does not show that one is open.
		return Finding{Check: OrphanedPauses, Result: Warning, Detail: what + ", but a run may still finish its removal",
			Fix: fmt.Sprintf("keep a starter and a worker up, which take up a lost run too, and follow it with `%s`; or %s", infra.Owner.Command("status"), lift)}
	}
	return Finding{Check: OrphanedPauses, Result: Failed, Detail: what + ", so its provider never destroys the VM", Fix: lift}
}

// liftCommand avoids a name that a later Machine has taken, since `decom release` would hand that Machine back.
func (o Orphans) liftCommand(ctx context.Context, infra teardown.Infra) string {
	ref := infra.Ref
	for _, name := range []string{cmp.Or(infra.Owner.Name, ref.Name), ref.Name} {
		if m, err := o.API.Find(ctx, ref.Namespace, name); err == nil && m.Gone {
			return m.Target.Command("release")
		}
	}
	return fmt.Sprintf("kubectl annotate %s.%s -n %s %s cluster.x-k8s.io/paused-", ref.Kind, ref.Group, ref.Namespace, ref.Name)
}
