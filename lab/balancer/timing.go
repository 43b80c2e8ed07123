package balancer

import "fmt"

// HealthCheck describes the timing of the probes, on which the count of failed requests depends.
func HealthCheck() string {
	return fmt.Sprintf("probes /readyz every %s with a timeout of %s, and drops a backend that has failed for %s", steadyInterval, probeTimeout, deadAfter)
}
