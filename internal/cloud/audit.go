package cloud

import "context"

// Auditor is a Session that can tell `decom check` what a run would meet.
type Auditor interface {
	// Audit makes the reads that Inspect, Pools and Restarts do not, and changes nothing.
	Audit(ctx context.Context) (Audit, error)
}

// Audit is what a cloud shows of a session's rights and of its load balancers.
type Audit struct {
	// Denied are needed rights that the cloud says are missing.
	Denied []Flaw
	// Limits let a run end, but less well.
	Limits []Flaw
	// Unproven names the rights that only their use would show. It is empty if there are none.
	Unproven Flaw
	// TCPOnly are the load balancers whose health check passes as soon as the API server's port is open.
	TCPOnly []Flaw
}

// Flaw is a finding, with what to do about it.
type Flaw struct{ What, Fix string }

// TCPOnly words the finding about such a load balancer.
func TCPOnly(balancer, fix string) Flaw {
	return Flaw{What: "load balancer " + balancer + " checks only that the port is open, so it sends requests to an API server that is not ready", Fix: fix}
}
